"""Written rules that the official checker leaves alone."""

import pytest

import mlptools
from compliance.make_samples import START_MS, event, llama_run
from compliance.solve import passing_log
from tests.helpers import changed, checked, findings, index_of, moved, without

RUN = llama_run()
END_MS = RUN[-1]["time_ms"]


def with_samples(events, change):
    return [
        each | {"metadata": each["metadata"] | {"samples_count": change(each["metadata"]["samples_count"])}}
        if each["key"] in ("eval_start", "eval_accuracy", "eval_stop") and "samples_count" in each["metadata"]
        else each
        for each in events
    ]


def later_from_run_start(minutes):
    start = index_of(RUN, "run_start")
    return RUN[:start] + [each | {"time_ms": each["time_ms"] + minutes * 60_000} for each in RUN[start:]]


def lora(**values):
    events = passing_log("6.1.0", "llama2_70b_lora", "closed")
    reference = {
        "global_batch_size": 8,
        "lora_alpha": 32,
        "opt_gradient_clip_norm": 0.3,
        "opt_adamw_weight_decay": 1e-4,
    }
    for key, value in (reference | values).items():
        events = changed(events, key, value=value)
    return with_samples(events, lambda _: 1536)


@pytest.mark.parametrize(
    ("log", "rule", "words"),
    [
        (changed(RUN, "run_stop", time_ms=START_MS), "negative-run-time", "2 min before run_start"),
        (moved(RUN, "run_stop", "run_start"), "early-stop", "before the target is reached"),
        (changed(RUN, "run_stop", time_ms=END_MS - 1_800_000), "early-stop", "before the target is reached"),
        (later_from_run_start(298), "late-start", "5 h after init_start, the limit is 30 min"),
        (changed(RUN, "run_stop", meta={"status": "aborted"}), "aborted-run", "not converged"),
        (changed(RUN, "run_stop", meta={"status": "SUCCESS"}), "unknown-status", "neither success nor aborted"),
        (changed(RUN, "eval_accuracy", 3, value=float("nan")), "not-finite", "eval_accuracy is NaN"),
        (llama_run(train_samples=float("inf")), "not-finite", "train_samples is Infinity"),
        (llama_run(global_batch_size=32.5), "impossible-value", "positive whole number"),
        (llama_run(opt_base_learning_rate=-1), "impossible-value", "expected 0 or more"),
        (with_samples(RUN, lambda samples: samples // 2), "eval-schedule", "every 6144 samples, not 12288"),
        (with_samples(RUN, lambda samples: samples + 5000), "eval-schedule", "first evaluation is at 17288"),
        (with_samples(RUN, lambda samples: samples * (1 + (samples > 180_000))), "eval-schedule", "after the last"),
        (with_samples(lora(), lambda _: 3072), "eval-schedule", "at 3072 samples, not 1536"),
        (llama_run(cache_clear=False), "cache-not-cleared", "is false"),
        (llama_run(cache_clear=None), "cache-not-cleared", "is null"),
        (without(RUN, "seed"), "no-seed", "will refuse"),
        (changed(RUN, "seed", value="random"), "no-seed", "not a whole number"),
        (llama_run(opt_end_learning_rate=1e-5), "fixed-hyperparameter", "expected 8e-05, a tenth"),
        (lora(lora_alpha=16), "fixed-hyperparameter", "lora_alpha is 16, expected 32"),
        (lora(gradient_accumulation_steps=0), "erased-failure", "closed_llama2_70b_lora.yaml erases the failure"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_passing_log_draws_one_warning(log, rule, words):
    result = checked(log)
    assert result.ok and [(each.severity, each.rule) for each in result.findings] == [("warning", rule)]
    assert words in result.findings[0].message


@pytest.mark.parametrize(
    "log",
    [
        RUN,
        lora(),
        changed(RUN, "run_stop", time_ms=END_MS - 20_000),  # dated back to the end of training
        with_samples(RUN, lambda samples: samples - 32),  # one batch of slack
        with_samples(llama_run(global_batch_size=36), lambda samples: samples // 12288 * 12312),
        llama_run(cache_clear="True"),
        [*RUN, event("train_loss", float("nan"))],
    ],
)
def test_legitimate_logs_draw_nothing(log):
    assert findings(log) == []


@pytest.mark.parametrize(
    ("batch", "points", "blamed", "severity", "words"),
    [
        (8, [1560, 1920, 2304], 0, "warning", "the first evaluation is at 1560 samples, not 1536"),
        (8, [1560, 1920], 0, "warning", "the first evaluation is at 1560 samples, not 1536"),
        (8, [1400, 1920, 2304], 0, "note", "the first evaluation is at 1400 samples, not 1536"),
        (8, [1560, 1920, 2304, 3072, 3456], 3, "warning", "comes 768 samples after the last"),
        (8, [1536, 2304, 2688], 1, "warning", "comes 768 samples after the last"),
        (8, [384, 2304, 2688], 1, "warning", "comes 1920 samples after the last"),
        (8, [1536, 1920, 2688], 2, "warning", "comes 768 samples after the last"),
        (2, [1152, 1512, 1890], 2, "warning", "come every 378 samples, not 384"),
        (6, [1152, 1512, 1890, 2268], 2, "warning", "come every 378 samples, not 384"),
        (18, [1530, 1890, 2268], 2, "warning", "come every 378 samples, not 396"),
        (18, [1890, 2646, 3024, 3402], 1, "warning", "comes 756 samples after the last"),
    ],
)
def test_the_evaluation_that_is_off_the_schedule_is_the_one_blamed(batch, points, blamed, severity, words):
    log = lora(global_batch_size=batch)
    last = index_of(log, "eval_accuracy")
    log[last : last + 1] = [
        log[last] | {"metadata": log[last]["metadata"] | {"samples_count": each}} for each in points
    ]
    (finding,) = [each for each in checked(log).findings if each.rule == "eval-schedule"]
    assert (finding.line, finding.severity) == (last + 1 + blamed, severity) and words in finding.message


def test_a_rule_holds_only_in_its_rounds_and_division():
    old = with_samples(passing_log("5.1.0", "llama31_405b", "closed"), lambda _: 46080)
    assert "eval-schedule" in [rule for _, rule, *_ in findings(old, "5.1.0")]
    assert "eval-schedule" not in [rule for _, rule, *_ in findings(old, "5.0.0")]
    open_run = changed(
        changed(later_from_run_start(100), "submission_division", value="open"), "eval_accuracy", -1, value=0.5
    )
    assert (
        findings(with_samples(changed(open_run, "opt_end_learning_rate", value=0), lambda samples: samples // 2)) == []
    )


def test_advice_cites_its_section():
    assert "§6.1" in checked(llama_run(cache_clear=False)).findings[0].help


def test_a_placeholder_is_a_note():
    assert [each[:2] for each in findings(llama_run(submission_org="SUBMISSION_ORG_PLACEHOLDER"))] == [
        ("note", "placeholder")
    ]


def test_few_accepted_logs_of_recent_rounds_draw_a_warning(published):
    results = [
        mlptools.check_log(log, f"{round}.0")
        for round in ("5.0", "5.1")
        for log in published.glob(f"training_{round}/*/results/*/*/result_*.txt")
    ]
    accepted = [result for result in results if result.ok]
    warned = [(log.benchmark, each.rule) for log in accepted for each in log.findings if each.severity == "warning"]
    # Two results evaluate every 0.02 and every 0.132 epochs, where the rules say 0.05.
    off_schedule = [("rgat", "eval-schedule")] * 9 + [("dlrm_dcnv2", "eval-schedule")] * 10
    assert sorted(each for each in warned if each in off_schedule) == sorted(off_schedule)
    assert len(accepted) > 400 and len(warned) - len(off_schedule) < len(accepted) / 100


@pytest.mark.parametrize(("unit", "factor"), [("seconds", 1e-3), ("microseconds", 1e3)])
def test_a_run_stop_stamped_in_another_unit(unit, factor):
    run = llama_run()
    ((severity, rule, _, message),) = findings(changed(run, "run_stop", time_ms=run[-1]["time_ms"] * factor))
    assert (severity, rule) == ("warning", "time-unit") and f"a date in {unit}" in message


def test_a_batch_size_above_every_reference():
    ((severity, rule, _, message),) = findings(llama_run(global_batch_size=4096))
    assert (severity, rule) == ("warning", "no-reference") and message.startswith("global_batch_size is 4096")
