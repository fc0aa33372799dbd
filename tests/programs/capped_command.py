"""Runs a command of mlptools with 150 MB of memory."""

import resource
import sys

from mlptools.cli import main

resource.setrlimit(resource.RLIMIT_DATA, (150 * 2**20,) * 2)
sys.exit(main(sys.argv[1:]))
