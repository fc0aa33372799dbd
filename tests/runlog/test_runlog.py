"""What read_run says of a log."""

import pickle
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import START_MS, event, llama_run, write
from tests.helpers import changed, without


def read(events):
    return mlptools.read_run(write(Path("run.log"), events))


def test_a_whole_run():
    run = read([event("lr", 1), event("lr", 2), event("tracked_stats", {"loss": 1}), *llama_run(seed=7, minutes=30)])
    assert (run.benchmark, run.division, run.submission["org"], run.seeds) == ("llama31_8b", "closed", "SampleOrg", [7])
    assert run.settings["global_batch_size"] == 32 and not run.settings.keys() & {"lr", "seed", "tracked_stats"}
    assert (run.init.minutes, run.clock.start_ms, run.minutes) == (2, START_MS + 120_000, 30)
    assert sum(span.minutes for span in run.evaluation_spans) == pytest.approx(2.5)
    assert sum(span.minutes for span in run.blocks) == pytest.approx(27.5)
    assert (run.progress_unit, run.evaluations[-1].progress, run.evaluations[-1].value) == ("samples", 15 * 12288, 3.28)
    assert (run.status, run.interrupted_by, run.is_finished) == ("success", None, True)


def test_how_a_run_ended():
    killed = read(llama_run()[:-5])
    assert (killed.status, killed.minutes, killed.blocks[-1].stop_ms, killed.is_finished) == (None, None, None, False)
    assert read(changed(llama_run(), "run_stop", metadata={})).is_finished
    stopped = read(changed(llama_run(), "run_stop", meta={"status": "aborted", "interrupted_by": "SIGTERM"}))
    assert (stopped.status, stopped.interrupted_by, stopped.is_finished) == ("aborted", "SIGTERM", False)


def test_epochs_and_a_log_that_says_little():
    run = read(
        [event("epoch_start"), event("epoch_stop", None, START_MS + 60_000), event("eval_error", 0.5, epoch_num=1.5)]
    )
    assert (run.blocks[0].minutes, run.progress_unit, run.evaluations[0].progress) == (1, "epochs", 1.5)
    assert (run.benchmark, run.clock, run.init, run.evaluation_spans) == (None, None, None, [])
    assert read(without(llama_run(), "eval_start")).evaluation_spans == []
    with pytest.raises(mlptools.CheckError, match="absent: No such file"):
        mlptools.read_run("absent")


@pytest.mark.parametrize("with_timeline", [False, True])
def test_a_detached_run_says_the_same_without_its_records(with_timeline):
    run = read(llama_run())
    run.detach(with_timeline)
    run = pickle.loads(pickle.dumps(run))
    assert (run.benchmark, run.minutes, run.is_finished, run.records.by_key) == ("llama31_8b", 60, True, {})
    assert len(run.evaluations) == len(run.blocks) == 15 * with_timeline


def test_an_epoch_may_end_after_the_next_has_begun():
    marks = [("start", 1, 0), ("start", 2, 20), ("stop", 1, 30), ("start", 3, 40), ("stop", 2, 50), ("stop", 3, 60)]
    run = read([event(f"epoch_{edge}", None, time_ms, epoch_num=number) for edge, number, time_ms in marks])
    assert [(each.start_ms, each.stop_ms) for each in run.blocks] == [(0, 30), (20, 50), (40, 60)]
