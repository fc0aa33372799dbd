"""Code that is written for mlperf-common's wrapper, with only its import changed."""

import sys
from pathlib import Path

import mlptools
from compliance import official
from tests.distributed.test_group import outcomes
from tests.helpers import ROOT, cli, keys, python, records, succeeded

IMPORT = "from mlptools.integrations.mlperf_common import *\n"


def test_the_example_passes_on_two_ranks():
    environment = {"MLPERF_SUBMISSION_ORG": "Org", "MLPERF_SUBMISSION_PLATFORM": "box"}
    succeeded(cli("launch", "--nproc", 2, "--", sys.executable, ROOT / "examples/common_wrapper.py", env=environment))
    by_key = {record.key: record for record in records()}
    assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass"
    assert [finding.rule for finding in mlptools.check_log("mlperf_compliance.log").findings] == ["cache-not-cleared"]
    assert (by_key["submission_org"].value, by_key["submission_platform"].value) == ("Org", "1xbox")
    assert {Path(record.metadata["file"]).name for record in records()} == {"common_wrapper.py"}
    assert (by_key["run_start"].event_type, by_key["run_stop"].event_type) == ("INTERVAL_START", "INTERVAL_END")


def test_its_defaults_ranks_and_groups():
    source = """
        from mlptools.integrations.mlperf_common import *
        log = MLLoggerWrapper(PyTCommunicationHandler(), value=None, namespace="n")
        log.event(key="before_the_group", value=torch.tensor(2))
        setup_dist()
        rank, alone = get_rank(), dist.new_group([1])
        if rank == 1:  # by default nothing waits
            log.event("last", rank, unique_log_rank=1)
            log.event(key="in_a_group", sync=True, sync_group=alone, unique=False)
        log.end(key="everyone", unique=False, sync=True)
        log.log_run_stop(log.constants.ABORTED, epoch_num=3)
    """
    found = outcomes(2, source)
    assert [status for status, _ in found] == [0, 0], found
    assert sorted(keys()) == ["before_the_group", "everyone", "everyone", "in_a_group", "last", "run_stop"]
    by_key = {record.key: record for record in records()}
    assert (by_key["before_the_group"].value, by_key["last"].value, by_key["last"].namespace) == (2, 1, "n")
    assert (by_key["run_stop"].meta("status"), by_key["run_stop"].meta("epoch_num")) == ("aborted", 3)


def test_a_doomed_run_is_warned_of_unasked():
    source = "mllogger.mlperf_submission_log('llama31_8b'); mllogger.event('opt_name', 'sgd'); mllogger.log_init_stop_run_start()"
    assert 'opt_name is "sgd"' in succeeded(python(IMPORT + source)).stderr and keys()[-1] == "run_start"


def test_a_handler_and_a_logger_of_the_scripts_own():
    source = """
import torch
from mlperf_logging.mllog.mllog import MLLogger
class Handler:
    def global_rank(self): return 0
    def barrier(self, sync_group=None): print("barrier")
def helper(log):
    log.event(key="deep", value=torch.tensor(1), stack_offset=4, sync=True)
helper(MLLoggerWrapper(Handler()))
helper(MLLoggerWrapper(Handler(), MLLogger()))
"""
    lines = succeeded(python(IMPORT + source, env={"RANK": "1", "WORLD_SIZE": "2"})).stdout.splitlines()
    assert lines.count("barrier") == 2 and '"value": 1' in lines[-1]
    assert '"lineno": 10}' in lines[1] and '"lineno": 11}' in lines[-1]
