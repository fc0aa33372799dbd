"""What the tests of the two callbacks share."""

import sys
from pathlib import Path

import mlptools
from compliance import official
from tests.helpers import ROOT, records

EXAMPLES = ROOT / "examples"
LOG = "mlperf_compliance.log"
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}


def values(key, path=LOG):
    return [record.value for record in records(path) if record.key == key]


def metadata(key, name, path=LOG):
    return [record.meta(name) for record in records(path) if record.key == key]


def time_of(key, path=LOG):
    (record,) = (record for record in records(path) if record.key == key)
    return record.time_ms


def timeline(path=LOG):
    """Return the keys from run_start on."""
    keys = [record.key for record in records(path)]
    return keys[keys.index("run_start") :]


def assert_accepted(path=LOG):
    assert official.log_verdict(Path(path), "6.1.0") == "pass", mlptools.check_log(path, "6.1.0").findings
    assert metadata("run_stop", "status", path) == ["success"]
