"""compare calls no broken run faster, and its gate fails one."""

import math
from pathlib import Path

import pytest

from benchmarks import broken_runs
from compliance.make_samples import event, llama_run, write
from tests.helpers import cli, cli_json, index_of, line_of
from tests.short_runs import stepping

EVALUATION = 12288


def with_losses(events, key, change):
    """Return the events with each loss under the key changed by a function of its number, from 0, and its value."""
    places = [index for index, each in enumerate(events) if each["key"] == key]
    new = {place: change(number, events[place]["value"]) for number, place in enumerate(places)}
    return [each | {"value": new[index]} if index in new else each for index, each in enumerate(events)]


def evaluated(change=lambda number, loss: loss, minutes=60, **settings):
    """A run that is cut short after its sixth evaluation."""
    events = with_losses(llama_run(1, minutes, **settings), "eval_accuracy", change)
    return events[: index_of(events, "eval_stop", 5) + 1]


def trained(change=lambda number, loss: loss, seconds=2, name=None):
    """A run of 60 steps that has not evaluated."""
    events = stepping([seconds] * 60, "counts" if name else "losses")

    def loss(number, _):
        value = change(number, 9 / (1 + number) ** 0.15)
        return {name: value, "loss_scale": math.inf} if name else value

    return with_losses(events, "tracked_stats" if name else "train_loss", loss)


def gate(*runs):
    paths = [write(Path(f"{index}.log"), events) for index, events in enumerate(runs)]
    return cli("compare", *paths, "--fail-if-slower", 2)


def gap():
    return cli_json("compare", "0.log", "1.log", "--fail-if-slower", 2)["gaps"][0]


@pytest.mark.parametrize(("loss", "words"), [(math.nan, "is NaN"), (math.inf, "is infinite"), (11.7, "it is 11.7")])
@pytest.mark.parametrize("first_bad", [0, 3])
def test_a_broken_evaluation_fails_with_the_place_where_it_parts(loss, words, first_bad):
    broken = evaluated(lambda number, sound: loss if number >= first_bad else sound, minutes=30)
    done, line = gate(evaluated(), broken), line_of(broken, "eval_accuracy", first_bad)
    verdict = done.stdout.splitlines()[-1]
    assert done.returncode == 1 and verdict.startswith("FAIL: B is broken") and "faster" not in done.stdout
    assert words in verdict and f"at {(first_bad + 1) * EVALUATION} samples (1.log:{line})" in verdict
    assert (gap()["fails_gate"], gap()["is_too_slow"], gap()["broken"]["line"]) == (True, False, line)
    without_gate = cli("compare", "0.log", "1.log")
    assert without_gate.returncode == 0 and "B is broken" in without_gate.stdout and "faster" not in without_gate.stdout


@pytest.mark.parametrize("name", [None, "loss", "reduced_train_loss"])
@pytest.mark.parametrize(
    "change",
    [
        lambda number, loss: 9.0,
        lambda number, loss: loss * 1.25,
        lambda number, loss: 11.7 if number > 50 else loss,
        lambda number, loss: math.nan if number == 30 else loss,
        lambda number, loss: "nan" if number > 30 else loss,
    ],
    ids=["stuck", "far above", "diverged late", "NaN", "NaN as text"],
)
def test_a_broken_training_loss_fails_before_any_evaluation(name, change):
    assert gate(trained(name=name), trained(change, 1, name)).returncode == 1 and gap()["broken"]["kind"] == "training"


@pytest.mark.parametrize(
    "second",
    [
        evaluated(lambda number, loss: loss * 1.08, minutes=30),
        evaluated(lambda number, loss: 11.7 if number == 2 else loss, minutes=30),
        evaluated(lambda number, loss: loss * 1.5, minutes=30, opt_base_learning_rate=0.0001),
        llama_run(2, 30),
    ],
    ids=["within the margin", "recovered", "another rate", "finished"],
)
def test_a_sound_run_passes(second):
    assert gate(evaluated(), second).returncode == 0 and gap()["broken"] is None


@pytest.mark.parametrize(("change", "status"), [(lambda loss: 9.0, 1), (lambda loss: loss, 0)], ids=["stuck", "sound"])
def test_a_loss_without_its_own_count_goes_by_the_pace_around_it(change, status):
    def bare(seconds, every, change):
        events = stepping([seconds] * 60)
        paces = [each | {"value": {"throughput": 32 / seconds}} for each in events[-60:]]
        losses = [event("train_loss", change(9 / step**0.15), each["time_ms"]) for step, each in enumerate(paces, 1)]
        steps = (
            [pace, loss][: 1 + (step % every == 0)] for step, (pace, loss) in enumerate(zip(paces, losses, strict=True))
        )
        return events[:-60] + [each for step in steps for each in step]

    assert gate(bare(2, 5, float), bare(1, 1, change)).returncode == status


def test_a_spike_in_training_passes():
    assert gate(trained(), trained(lambda number, loss: 12.0 if number == 59 else loss, 1)).returncode == 0


def test_a_loss_that_is_not_finite_fails_whatever_the_hyperparameters():
    assert gate(evaluated(), evaluated(lambda *_: math.nan, 30, opt_base_learning_rate=0.1)).returncode == 1


def test_a_run_that_diverges_beyond_the_first_sides_end_fails():
    events = with_losses(llama_run(1, 30), "eval_accuracy", lambda number, loss: 11.7 if number > 9 else loss)
    assert gate(evaluated(), events).returncode == 1 and gap()["broken"]["progress"] == 11 * EVALUATION


@pytest.mark.parametrize(("loss", "status"), [(math.nan, 1), (11.7, 0)])
def test_a_broken_first_side_is_named(loss, status):
    done = gate(evaluated(lambda *_: loss), evaluated(minutes=59))
    assert done.returncode == status and "A is broken" in done.stdout and gap()["broken"]["side"] == 0


def test_one_broken_run_spoils_a_folder_of_short_ones():
    for index, events in enumerate([evaluated(minutes=30), evaluated(lambda *_: 11.7, minutes=30)]):
        write(Path(f"tries/{index}.log"), events)
    done = cli("compare", write(Path("0.log"), evaluated()), "tries", "--fail-if-slower", 2)
    assert done.returncode == 1 and "tries/1.log:" in done.stdout.splitlines()[-1]


@pytest.mark.matrix
def test_under_one_in_a_hundred_sound_published_pairs_fail(forecast_logs):
    runs = list(broken_runs.sound_runs([forecast_logs]))[::4]
    sound, stuck = (broken_runs.failures(runs, spoil)["all"] for spoil in (lambda run: run, broken_runs.stuck))
    assert sound["any"] < sound["pairs"] / 100 and stuck[0.25] > 0.9 * stuck["pairs"] > 100
