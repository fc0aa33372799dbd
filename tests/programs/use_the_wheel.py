"""Uses each kind of data file that the wheel must hold, and then asks for the demo."""

import sys

import mlptools
from mlptools.cli import main

assert "installed" in mlptools.__file__
with mlptools.Run("mlptools_demo", check="off"):
    mlptools.ssd_print("opt_name", "sgd")
assert 'expected "adam"' in str(mlptools.check_log("mlperf_compliance.log").findings)
assert main(["report", "mlperf_compliance.log"]) == 0
sys.exit(main(["demo"]))
