"""run.state_dict and run.load_state_dict."""

import io
import os
import random

import numpy
import pytest
import torch

import mlptools
from tests.helpers import EXAMPLES, ROOT, metadata, succeeded, values
from tests.warm import warm_cli, warm_python


def new_run(**options):
    return mlptools.Run("llama31_8b", check="off", **options)


def draws():
    return [random.gauss(0, 1), numpy.random.normal(), torch.rand(1).item()]


def saved(**options):
    """Return a state as it comes back from a file, and the draws that followed it."""
    with new_run(seed=5, **options) as run:
        run.start()
        run.begin_epoch(2)
        run.advance(numpy.int64(96))
        draws()  # which leaves half of a pair of Gaussians waiting
        torch.save(run.state_dict(), file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), weights_only=True), draws()


@pytest.mark.parametrize("when", ["before entering", "before start", "after start"])
def test_a_run_goes_on_with_its_seed_progress_and_generators(when, messages):
    state, expected = saved()
    run = new_run(seed=6)

    def reach(moment):
        if moment == when:
            run.load_state_dict(state)

    reach("before entering")
    with run:
        reach("before start")
        draws()  # as in building a model
        run.start()
        reach("after start")
        assert (run.seed, draws()) == (5, expected)
        run.stop(False)
    assert values("seed") == ([5] if when == "before entering" else [6, 5])
    assert metadata("run_stop", "samples_count") == [96] and metadata("run_stop", "epoch_num") == [2]
    assert "resumed-run" in [finding.rule for finding in mlptools.check_log("mlperf_compliance.log").findings]
    assert not [message for message in messages if "seed" in message]


def test_a_resumed_script_sets_itself_up_with_the_same_draws():
    with new_run(per_rank=False) as first:
        split = draws()
        mlptools.seed_everything(first.seed, stream=3)
        state = first.state_dict()
    second = new_run(per_rank=False)
    second.load_state_dict(state)
    with second:
        assert draws() == split and metadata("seed", "streams") == ["shared"]


def test_a_shared_stream_comes_back_for_the_workers():
    with new_run() as run:
        mlptools.seed_everything(run.seed, stream=3)
        state = run.state_dict()
    with new_run() as run:
        run.load_state_dict(state)
        assert os.environ["MLPTOOLS_STREAM"] == "3"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ranks": 8}, "from a job of 8 ranks, but this one has 1"),
        ({"rank": 1}, "rank 0 was given the state of rank 1"),
        ({"format_version": 2}, "format version 2, which needs a newer mlptools"),
        ({"seed": "five"}, "not what run.state_dict.. returned.*seed"),
        ({"generators": {"random": 1}}, "generators cannot be restored"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(change, cause):
    state, _ = saved()
    with new_run() as run, pytest.raises(mlptools.MlptoolsError, match=cause):
        run.load_state_dict(state | change)
    assert not values("resumed_from_checkpoint")


def test_with_shared_streams_one_ranks_state_serves_all():
    state, expected = saved(per_rank=False)
    with new_run() as run:
        run.load_state_dict(state | {"rank": 1})
        assert draws() == expected


def test_a_state_of_format_1_opens():
    with new_run() as run:
        run.load_state_dict(torch.load(ROOT / "tests/released/run-state-1.pt", weights_only=True))
        assert (run.seed, draws()) == (5, pytest.approx([0.4352295, -0.0108212, 0.2902291]))


@pytest.mark.matrix
def test_two_ranks_that_stop_in_mid_epoch_go_on_bit_for_bit():
    pytest.importorskip("torchdata", reason="needs torchdata")

    def losses(*options, seed):
        command = [*warm_python(), EXAMPLES / "resume.py", *options]
        succeeded(warm_cli("launch", "--nproc", 2, "--", *command, env={"MLPTOOLS_SEED": seed}))
        return values("train_loss")

    whole = losses(seed="1")
    parts = losses("--stop-at", 11, seed="1") + losses("--stop-at", 13, seed="") + losses(seed="")
    assert len(whole) == 24 and parts == whole
    assert values("seed") == [1] and metadata("resumed_from_checkpoint", "samples_count") == [13 * 16]


@pytest.mark.parametrize(
    ("moment", "owed"), [("trained", [24576]), ("told", [24576]), ("evaluating", [24576]), ("judged", []), ("done", [])]
)
def test_a_resumed_run_evaluates_if_its_checkpoint_was_due_to(moment, owed):
    def loop(state=None):
        run, evaluated, states = new_run(hyperparameters={"global_batch_size": 32}), [], {}
        if state:
            run.load_state_dict(state)
        with run:
            run.start()
            for samples in range(state["samples"] if state else 0, 40000, 4096):
                note = (lambda name: states.update({name: run.state_dict()})) if samples == 24576 else str
                note("trained")
                if run.should_evaluate():
                    note("told")
                    with run.evaluation():
                        note("evaluating")
                        run.accuracy(9.0)
                        note("judged")
                    evaluated.append(samples)
                note("done")
                run.advance(4096)
            run.stop()
        return evaluated, states

    whole, states = loop()
    assert (whole, loop(states[moment])[0]) == ([12288, 24576, 36864], [*owed, 36864])


@pytest.mark.parametrize(
    "count",
    [
        torch.tensor(2**30 + 1, dtype=torch.int32),
        torch.tensor([2.0**24 - 1]),
        numpy.int32(2**30 + 1),
        numpy.float32(2**24 - 1),
        numpy.array([201], numpy.uint8),
    ],
    ids=repr,
)
def test_counts_of_any_type_add_up_exactly(count):
    with new_run() as run:
        run.start()
        for _ in range(5):
            run.advance(count)
        total = run.state_dict()["samples"]
    assert type(total) is int and total == 5 * count.item()


def test_a_count_on_a_device_is_not_read_and_no_number_is_refused(messages):
    with new_run() as run:
        run.start()
        for _ in range(3):
            run.advance(torch.tensor(8, device="meta"))  # which has no value to read
        assert messages == []
        for count in ("8", None, float("nan"), torch.tensor(float("inf"))):
            with pytest.raises(mlptools.MlptoolsError, match="expected a number of samples"):
                run.advance(count)
