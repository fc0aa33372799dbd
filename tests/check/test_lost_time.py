"""Training that the clock misses, and time on the clock after the target is reached."""

from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import EVAL_INTERVAL, event, llama_run, write
from mlptools.check.advice.resumed import head_start
from tests.helpers import changed, findings, index_of, line_of, without

RUN = llama_run()
END_MS = RUN[-1]["time_ms"]


def resumed(events, blocks):
    """The run without its first blocks."""
    return events[: index_of(events, "block_start")] + events[index_of(events, "block_start", blocks) :]


def relabelled(label, evaluation=lambda done: {"samples_count": (done + 1) * EVAL_INTERVAL}, key="block_start"):
    """The run with other metadata, each a function of the number of blocks that are done."""
    events = [dict(each) for each in llama_run()]
    for done in range(15):
        events[index_of(RUN, "block_start", done)] |= {"key": key, "metadata": label(done)}
        events[index_of(RUN, "eval_accuracy", done)] |= {"metadata": evaluation(done)}
    return events


def starts(events):
    start = head_start(mlptools.read_run(write(Path("run.log"), events)))
    return [f"training starts at {start}"] if start else []


def epochs(done):
    return {"epoch_num": done + 1}


@pytest.mark.parametrize("blocks", [1, 11, 14])
def test_a_resumed_run_gets_one_warning_and_none_about_its_schedule(blocks):
    message = (
        f"training starts at {blocks * EVAL_INTERVAL} samples, so the time that it took to get there is off the clock"
    )
    assert findings(resumed(RUN, blocks)) == [("warning", "resumed-run", line_of(RUN, "block_start"), message)]


@pytest.mark.parametrize(
    ("events", "start"),
    [
        (relabelled(lambda done: {"samples_count": EVAL_INTERVAL}), "61440 samples"),
        (relabelled(lambda done: {"samples_count": EVAL_INTERVAL, "step": done * 384}), "61440 samples"),
        (relabelled(lambda done: {"step_num": done * 384}), "step 1920"),
        (relabelled(lambda done: {"first_epoch_num": done + 1, "epoch_count": 1}, epochs), "epoch 6"),
        (relabelled(lambda done: {"first_epoch_num": 4 * done + 4}, lambda done: epochs(4 * done + 3)), "epoch 24"),
        (relabelled(epochs, epochs, "epoch_start"), "epoch 6"),
        (relabelled(lambda done: {"epoch_num": done}, lambda done: {"epoch_num": done}, "epoch_start"), "epoch 5"),
    ],
)
def test_each_way_of_counting_tells_a_resumed_run_from_a_whole_one(events, start):
    first = index_of(RUN, "block_start")
    assert starts(events) == []
    assert starts(events[:first] + events[index_of(RUN, "block_start", 5) :]) == [f"training starts at {start}"]


def test_skipped_first_evaluations_are_no_resumption():
    for events in (RUN, relabelled(lambda done: {"samples_count": EVAL_INTERVAL})):
        skipped = {index_of(events, "eval_accuracy", each) for each in range(4)}
        assert starts([each for index, each in enumerate(events) if index not in skipped]) == []


def test_a_callbacks_own_record_is_believed_without_any_block():
    events, index = without(RUN, "block_start"), index_of(RUN, "run_start") + 1
    record = event("resumed_from_checkpoint", 6, events[index - 1]["time_ms"], samples_count=192)
    assert starts([*events[:index], record, *events[index:]]) == ["training starts at 192 samples"]


def test_a_benchmark_that_goes_on_from_a_checkpoint_is_exempt():
    assert starts(changed(resumed(RUN, 5), "submission_benchmark", value="minigo")) == []


@pytest.mark.parametrize(("seconds", "severities"), [(20, []), (120, ["note"]), (720, ["warning"])])
def test_a_clock_that_runs_on_is_weighed_by_its_share_of_the_run(seconds, severities):
    found = findings(changed(RUN, "run_stop", time_ms=END_MS + seconds * 1000))
    assert [each[:3] for each in found] == [(severity, "late-stop", len(RUN)) for severity in severities]


def test_training_on_past_the_target_is_a_late_stop():
    line = line_of(RUN, "eval_accuracy", 11)
    message = f"the target was reached 12 min before run_stop, on line {line}; that is 20% of the time to train"
    assert findings(changed(RUN, "eval_accuracy", 11, value=3.29)) == [("warning", "late-stop", len(RUN), message)]


def test_no_published_run_is_taken_for_a_resumed_one(published):
    logs = sorted(published.rglob("result_*.txt"))
    assert len(logs) > 1000
    assert [log for log in logs if head_start(mlptools.read_run(log))] == []
