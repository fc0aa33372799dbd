"""What the tests of the two callbacks share."""

from pathlib import Path

import mlptools
from compliance import official
from tests.helpers import LOG, metadata, records

EVALUATION = ["block_start", "block_stop", "eval_start", "eval_accuracy", "eval_stop"]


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
