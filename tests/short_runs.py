"""Made-up logs of runs that are cut short, in the shapes that real jobs give them."""

import itertools

from compliance.make_samples import event, llama_run
from tests.helpers import index_of

BATCH = 32


def head(**settings):
    """A closed llama31_8b run up to the start of its first block."""
    events = llama_run(**settings)
    return events[: index_of(events, "block_start") + 1]


def stepping(seconds, shape="counts", **settings):
    """A run that has taken steps of these lengths, with a tracked_stats record for each."""
    events, batch = head(**settings), settings.get("global_batch_size", BATCH)
    start_ms = events[-1]["time_ms"]
    for step, (length, total) in enumerate(zip(seconds, itertools.accumulate(seconds), strict=True), 1):
        key, value, metadata = {
            "counts": ("tracked_stats", {"loss": 4.0}, {"samples_count": step * batch}),
            "losses": ("train_loss", 4.0, {"samples_count": step * batch}),
            "times": ("tracked_stats", {"train_step_time": length}, {}),
            "times and steps": ("tracked_stats", {"train_step_time": length / 3}, {"step": step}),
            "times and samples as steps": ("tracked_stats", {"train_step_time": length}, {"step": step * batch}),
        }[shape]
        events.append(event(key, value, start_ms + round(total * 1000), **metadata))
    return events


def then(events, key, value=None, seconds=0, **metadata):
    return [*events, event(key, value, events[-1]["time_ms"] + seconds * 1000, **metadata)]
