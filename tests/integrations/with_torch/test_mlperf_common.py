"""Code that is written for mlperf-common's wrapper, with its import changed or one line added."""

import sys
from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import ROOT, TESTS, TORCHRUN, cli, keys, python, python_path, records, run, script, succeeded
from tests.integrations.with_torch.callback_helpers import QUIET
from tests.ranks import outputs

PROGRAMS = TESTS / "integrations/programs"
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
    outputs(2, PROGRAMS / "wrapper_ranks.py", "log_on_ranks_and_groups")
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


@pytest.mark.parametrize(
    ("arguments", "barriers", "logged"),
    [
        ("", 1, 0),
        ("sync=False", 0, 0),
        ("False, False", 0, 1),  # mlperf-common's order: sync, unique, rank
        ("True, True, 1", 1, 1),
        ("False, True, 1", 0, 1),
        ("False", 1, 1),  # and ours: unique, rank, sync
        ("True, 1, False", 0, 1),
    ],
)
def test_run_stop_takes_its_flags_in_either_order(arguments, barriers, logged):
    source = f"""
class Rank1:
    def global_rank(self): return 1
    def barrier(self, sync_group=None): print("barrier")
MLLoggerWrapper(Rank1()).log_run_stop("success", {arguments})
"""
    output = succeeded(python(IMPORT + source)).stdout
    assert (output.count("barrier\n"), output.count(":::MLLOG")) == (barriers, logged) and '"sync"' not in output


@pytest.mark.parametrize("beta", [0.95, 0.999])
def test_one_line_serves_a_job_that_logs_through_its_own_callback(beta):
    pytest.importorskip("lightning", reason="needs Lightning")
    source = f"""
        import mlptools; mlptools.attach(check="strict")
        import lightning, torch
        from mlperf_common.callbacks import LoggingCallback
        from compliance.make_samples import LLAMA_SETTINGS

        class Module(lightning.LightningModule):
            def training_step(self, batch, batch_idx):
                self.log("loss", 3.0)
                return self.weight.sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        names = dict(benchmark="llama31_8b", division="closed", org="Org", platform="box")
        settings = {{f"submission_{{key}}": value for key, value in names.items()}} | LLAMA_SETTINGS
        settings |= dict(cache_clear=True, seed=torch.tensor(7), opt_adamw_beta_2={beta})
        module = Module()
        module.weight = torch.nn.Parameter(torch.ones(1))
        trainer = lightning.Trainer(devices=2, max_steps=1, callbacks=LoggingCallback(settings), **{QUIET})
        trainer.fit(module, torch.utils.data.DataLoader(range(4)))
    """
    done = run(
        *TORCHRUN,
        script(source),
        env=python_path(TESTS / "stand_in/common", ROOT) | {"MLPTOOLS_RULESET": "6.1.0"},
    )
    if beta == 0.95:
        assert "mlptools:" not in succeeded(done).stderr and done.stdout.count(":::MLLOG") == len(records())
        assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass"
        assert {Path(record.metadata["file"]).name for record in records()} == {"callbacks.py"}
    else:
        assert (
            done.returncode and "opt_adamw_beta_2 is 0.999, expected 0.95" in done.stderr and keys()[-1] == "init_stop"
        )
