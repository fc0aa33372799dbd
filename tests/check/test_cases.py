"""Made-up logs, each one step from a clean one: the official checker's verdict, and the one finding that explains it."""

from pathlib import Path

import pytest

from compliance import official
from compliance.make_samples import EVAL_INTERVAL, START_MS, event, llama_run, text
from tests.helpers import changed, checked, index_of, line_of, moved, without

HOUR_MS = 3_600_000
RUN = llama_run()
LAST = len(RUN)


def line(key, occurrence=0):
    return line_of(RUN, key, occurrence)


def printed(key):
    """Return the line that holds the clean run's first record of a key."""
    return text([RUN[index_of(RUN, key)]]).rstrip()


def replaced(key, *lines, count=1):
    """Return the clean run with `lines` in place of `count` records, from the first of a key on."""
    index = index_of(RUN, key)
    return [*RUN[:index], *lines, *RUN[index + count :]]


def among_other_output():
    return [each for step, record in enumerate(RUN) for each in (f" 0: {text([record])[:-1]}", f" 1: step {step}")]


def with_late_clock():
    start = index_of(RUN, "run_start")
    delay = START_MS + 5 * HOUR_MS - RUN[start]["time_ms"]
    return RUN[:start] + [each | {"time_ms": each["time_ms"] + delay} for each in RUN[start:]]


def evaluated_twice_as_often():
    def halved(metadata):
        return metadata | {name: metadata[name] // 2 for name in metadata.keys() & {"samples_count"}}

    events = [each | {"metadata": halved(each["metadata"])} for each in llama_run(evaluations=30)]
    for occurrence in (-3, -2):  # which would reach the target early
        events = changed(events, "eval_accuracy", occurrence, value=3.31)
    return events


# By name: the log, the official verdict, and the line and words of our only finding.
CASES = {
    "clean": (RUN, "pass", None, None),
    "noisy": (among_other_output(), "pass", None, None),
    "long-record": (changed(RUN, "seed", meta={"config": "x" * 10_000}), "pass", None, None),
    "wrong-value": (
        ["loading shard"] * 100 + llama_run(opt_adamw_beta_2=0.999),
        "fail",
        100 + line("opt_adamw_beta_2"),
        "opt_adamw_beta_2 is 0.999, expected 0.95",
    ),
    "misspelt-key": (
        replaced("opt_adamw_epsilon", event("opt_adamw_eps", 1e-5)),
        "fail",
        line("opt_adamw_epsilon"),
        f"opt_adamw_epsilon is missing; opt_adamw_eps on line {line('opt_adamw_epsilon')}",
    ),
    "misspelt-benchmark": (
        llama_run(submission_benchmark="llama3.1_8b"),
        "crash",
        line("submission_benchmark"),
        "nearest is llama31_8b",
    ),
    "capital-division": (
        llama_run(submission_division="Closed"),
        "crash",
        line("submission_division"),
        "must be spelt closed",
    ),
    "path-in-division": (
        llama_run(submission_division="../training_6.0.0/closed"),
        "fail",
        line("submission_division"),
        "unknown division",
    ),
    "two-runs": (
        RUN + llama_run(2, start_ms=START_MS + 2 * HOUR_MS),
        "fail",
        LAST + 1,
        f"a second run begins on line {LAST + 1}",
    ),
    "every-rank-logs": (
        [each for each in RUN for _ in range(2)],
        "pass",
        2 * line("submission_benchmark"),
        "every record appears twice",
    ),
    "killed": (RUN[:70], "fail", 70, "the log ends before run_stop"),
    "target-missed": (
        changed(RUN, "eval_accuracy", -1, value=3.301),
        "fail",
        line("eval_accuracy", -1),
        "best eval_accuracy 3.301, target 3.3 or less",
    ),
    "lost-tensor": (
        replaced(
            "global_batch_size",
            "",
            f"Failed to encode: ['', {START_MS}, 'POINT_IN_TIME', 'global_batch_size', tensor(32), {{'lineno': 1}}]",
        ),
        "fail",
        line("global_batch_size") + 1,
        f"global_batch_size is missing: mllog dropped it on line {line('global_batch_size') + 1}",
    ),
    "null-accuracy": (changed(RUN, "eval_accuracy", 2, value=None), "crash", line("eval_accuracy", 2), "not a number"),
    "no-value-field": (
        replaced("seed", printed("seed").replace('"value": 1, ', "")),
        "crash",
        line("seed"),
        "no value field",
    ),
    "not-an-object": ([*RUN, ":::MLLOG 5"], "crash", LAST + 1, "not a JSON object"),
    "text-after-record": (
        replaced("opt_name", printed("opt_name") + " 10%|#   | 1/10"),
        "fail",
        line("opt_name"),
        "other output follows",
    ),
    "two-records-one-line": (
        replaced("opt_name", printed("opt_name") + printed("opt_base_learning_rate"), count=2),
        "fail",
        line("opt_name"),
        "reads only the last",
    ),
    "float32-value": (
        llama_run(opt_adamw_beta_1=0.8999999761581421),
        "fail",
        line("opt_adamw_beta_1"),
        "0.9 rounded to float32",
    ),
    "division-too-late": (
        moved(RUN, "submission_division", after="init_stop"),
        "fail",
        line("init_stop") - 1,
        "submission_division must be logged before init_stop",
    ),
    "decay-before-warmup": (
        moved(RUN, "opt_learning_rate_warmup_steps", after="opt_learning_rate_decay_steps"),
        "fail",
        line("opt_learning_rate_decay_steps") - 1,
        "opt_learning_rate_warmup_steps must be logged before",
    ),
    "empty": ([], "fail", None, "no MLLOG records"),
    "stop-before-start": (changed(RUN, "run_stop", time_ms=START_MS - 1_000_000), "pass", LAST, "negative run time"),
    "stop-before-training": (
        moved(RUN, "run_stop", after="run_start"),
        "pass",
        line("run_start") + 1,
        "the clock stops before the target is reached",
    ),
    "late-clock": (
        with_late_clock(),
        "pass",
        line("run_start"),
        "run_start is 5 h after init_start, the limit is 30 min",
    ),
    "aborted": (changed(RUN, "run_stop", meta={"status": "aborted"}), "pass", LAST, "not converged"),
    "unknown-status": (changed(RUN, "run_stop", meta={"status": "done"}), "pass", LAST, "neither success nor aborted"),
    "nan-accuracy": (
        changed(RUN, "eval_accuracy", 3, value=float("nan")),
        "pass",
        line("eval_accuracy", 3),
        "eval_accuracy is NaN",
    ),
    "off-schedule": (
        evaluated_twice_as_often(),
        "pass",
        line("eval_accuracy", 1),
        f"every {EVAL_INTERVAL // 2} samples, not {EVAL_INTERVAL}",
    ),
    "cache-not-cleared": (llama_run(cache_clear=False), "pass", line("cache_clear"), "cache_clear is false"),
    "no-seed": (without(RUN, "seed"), "pass", None, "will refuse"),
    "placeholder": (
        llama_run(submission_org="SUBMISSION_ORG_PLACEHOLDER"),
        "pass",
        line("submission_org"),
        "placeholder",
    ),
    "negative-batch": (llama_run(global_batch_size=-8), "pass", line("global_batch_size"), "global_batch_size is -8"),
}


@pytest.mark.parametrize(("log", "verdict", "line", "words"), CASES.values(), ids=CASES)
def test_a_log_gets_the_official_verdict_and_one_finding(log, verdict, line, words):
    found = [(finding.line, finding.message) for finding in checked(log, ruleset="6.1.0").findings]
    assert official.log_verdict(Path("run.log"), "6.1.0") == verdict
    assert [(place, words in message) for place, message in found] == ([(line, True)] if words else []), found
