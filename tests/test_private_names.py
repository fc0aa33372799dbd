"""Each private name of Python's, mllog's and submitit's that mlptools uses. A test here fails when one goes."""

import os

import pytest
from mlperf_logging.mllog.mllog import MLLogger


def test_mllog_logs_through_its_helper():
    logger, calls = MLLogger(), []
    logger._log_helper = lambda *arguments, **_: calls.append(arguments[:2])
    for method in (logger.start, logger.event, logger.end):
        method("key")
    assert calls == [(kind, "key") for kind in ("INTERVAL_START", "POINT_IN_TIME", "INTERVAL_END")]


def test_the_environment_keeps_its_variables_in_a_dict(monkeypatch):
    monkeypatch.setenv("RANK", "3")
    assert os.environ._data[b"RANK"] == b"3"


def test_submitit_makes_its_batch_script(monkeypatch):
    slurm = pytest.importorskip("submitit.slurm.slurm")
    assert "#SBATCH --nodes=3" in slurm._make_sbatch_string("true", "folder", nodes=3)
    monkeypatch.setattr(slurm.SlurmExecutor, "affinity", lambda _: 2)  # as if Slurm were installed
    assert "my-command" in slurm.SlurmExecutor("folder")._make_submission_file_text("my-command", "uid")
