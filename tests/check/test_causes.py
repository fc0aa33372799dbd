"""Each kind of failure gets one finding, with its line and its cause."""

import json
import struct
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import START_MS, event, llama_run, text, write
from compliance.solve import passing_log
from tests.helpers import changed, checked, cli, findings, index_of, line_of, moved, without

RUN = llama_run()
HOUR_MS = 3_600_000


def only(log, ruleset="6.1.0"):
    (finding,) = findings(log, ruleset)
    return finding


def as_line(key, events=RUN):
    return ":::MLLOG " + json.dumps(events[index_of(events, key)])


def replaced(key, line, occurrence=0):
    index = index_of(RUN, key, occurrence)
    return [*RUN[:index], line, *RUN[index + 1 :]]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("opt_learning_rate_decay_steps", 1199873, "is 1199873, expected 1199872"),
        ("opt_adamw_beta_2", 0.999, "is 0.999, expected 0.95"),
        ("opt_adamw_beta_2", "0.95", 'is "0.95", expected 0.95'),
        ("opt_name", "AdamW", 'is "AdamW", expected "adamw"'),
        ("gradient_accumulation_steps", 0, "is 0, expected more than 0"),
        ("tensor_parallelism", 1.5, "is 1.5, expected a whole number"),
        ("tensor_parallelism", "1", 'is "1", not a number'),
        ("submission_org", "", 'is "", expected a value that is not empty'),
    ],
)
def test_wrong_values(key, value, message):
    log = ["loading"] * 100 + llama_run(**{key: value})
    assert only(log) == ("error", "wrong-value", line_of(log, key), f"{key} {message}")


@pytest.mark.parametrize(
    ("value", "how"),
    [
        (struct.unpack("f", struct.pack("f", 0.9))[0], "rounded to float32"),
        (0.8984375, "rounded to bfloat16"),
        (0.89990234375, "rounded to float16"),
        (0.3 * 3, "but for a rounding error"),
    ],
)
def test_values_that_miss_only_by_rounding(value, how):
    _, rule, _, message = only(llama_run(opt_adamw_beta_1=value))
    assert (rule, message) == ("rounded-value", f"opt_adamw_beta_1 is {value}, expected 0.9: it is 0.9 {how}")


def test_a_formula_with_the_value_inside_is_solved():
    base = passing_log("5.1.0", "llama31_405b", "closed")
    errors = [
        each
        for each in checked(changed(base, "opt_base_learning_rate", value=1.78e-5), "5.1.0").findings
        if each.severity == "error"
    ]
    assert [each.rule for each in errors] == ["rounded-value"]
    advised = float(errors[0].help.split()[2].rstrip(","))
    assert checked(changed(base, "opt_base_learning_rate", value=advised), "5.1.0").ok


@pytest.mark.parametrize(
    ("key", "typo"),
    [
        ("opt_adamw_epsilon", "opt_adamw_eps"),
        ("opt_base_learning_rate", "opt_base_lr"),
        ("opt_adamw_beta_1", "opt_adam_beta_1"),
        ("global_batch_size", "GLOBAL_BATCH_SIZE"),
        ("opt_learning_rate_warmup_steps", "opt_learning_rate_warmup_step"),
        ("run_stop", "run_stopped"),
        ("run_start", "runstart"),
        ("opt_adamw_beta_2", "opt_adamw_beta2"),
        ("opt_learning_rate_warmup_steps", "opt_lr_warm_up_steps"),
        ("global_batch_size", "globalBatchSize"),
        ("global_batch_size", "global_batch_szie"),
        ("opt_base_learning_rate", "opt_learning_rate"),
    ],
)
def test_misspelt_keys(key, typo):
    line = line_of(RUN, key)
    message = f"{key} is missing; {typo} on line {line} looks like it"
    assert only(replaced(key, RUN[line - 1] | {"key": typo})) == ("error", "misspelt-key", line, message)


def test_the_help_for_a_misspelt_key_points_to_a_list_that_has_it():
    """mllog_const has no lora_rank."""
    events = [RUN[0] | {"key": "lora_rnk"}, *changed(RUN, "submission_benchmark", value="llama2_70b_lora")]
    (finding,) = [each for each in checked(events).findings if each.key == "lora_rank"]
    assert finding.help == "Rename the key. mlptools rules BENCHMARK lists the official spellings."
    assert "  lora_rank " in cli("rules", "llama2_70b_lora").stdout


@pytest.mark.parametrize(
    ("key", "neighbour"),
    [
        ("global_batch_size", "local_batch_size"),
        ("opt_learning_rate_warmup_steps", "opt_learning_rate_warmup_factor"),
        ("opt_learning_rate_warmup_steps", "opt_learning_rate_training_steps"),
        ("opt_adamw_beta_2", "opt_adamw_beta_3"),
        ("eval_samples", "eval_games"),
    ],
)
def test_another_key_with_a_similar_name_is_no_misspelling(key, neighbour):
    assert only(replaced(key, event(neighbour, 1))) == ("error", "missing-key", None, f"{key} is missing")


@pytest.mark.parametrize(
    "key", ["run_start", "init_start", "init_stop", "submission_division", "opt_learning_rate_warmup_steps"]
)
def test_a_missing_key_is_one_finding_however_much_depends_on_it(key):
    assert only(without(RUN, key)) == ("error", "missing-key", None, f"{key} is missing")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("submission_benchmark", "llama3.1-8B", "the nearest is llama31_8b"),
        ("submission_benchmark", "resnet", "not a benchmark of training 6.1.0; it is in training 0.6.0, 0.7.0"),
        ("submission_benchmark", "deepcam", "it is in hpc 1.0.0, 2.0.0 and 3.0.0"),
        ("submission_benchmark", None, "unknown benchmark null"),
        ("submission_division", "CLOSED", "must be spelt closed"),
        ("submission_division", "opne", "must be spelt open"),
        ("submission_division", ["x"], 'unknown division ["x"], expected closed or open'),
    ],
)
def test_unknown_names(key, value, words):
    severity, _, line, message = only(llama_run(**{key: value}))
    assert (severity, line) == ("error", line_of(RUN, key)) and words in message


@pytest.mark.parametrize(
    ("key", "after", "words"),
    [
        ("opt_learning_rate_warmup_steps", "opt_learning_rate_decay_steps", "opt_learning_rate_decay_steps"),
        ("submission_division", "init_stop", "init_stop"),
        ("init_stop", "run_start", "run_start"),
        ("run_start", "eval_stop", "block_start"),
        ("init_start", "run_start", "init_stop and run_start"),
    ],
)
def test_keys_in_an_order_that_the_rules_cannot_take(key, after, words):
    _, rule, _, message = only(moved(RUN, key, after))
    assert rule == "key-order" and message.startswith(f"{key} must be logged before {words}")


def test_a_wrong_input_to_a_formula_is_the_only_finding():
    base = passing_log("5.1.0", "llama31_405b", "closed")
    errors = [each for each in findings(changed(base, "global_batch_size", value="big"), "5.1.0") if each[0] == "error"]
    assert [message for *_, message in errors] == ['global_batch_size is "big", not a number']


@pytest.mark.parametrize("first_ends_after", ["run_stop", "eval_accuracy", "run_start", "init_stop", "opt_name"])
def test_two_runs_in_one_file(first_ends_after):
    first = RUN[: line_of(RUN, first_ends_after)]
    second = llama_run(seed=2, start_ms=START_MS + 2 * HOUR_MS, opt_base_learning_rate=0.001)
    line = len(first) + 1
    assert only(first + second) == ("error", "second-run", line, f"a second run begins on line {line}")


def test_a_quick_restart_of_a_job_that_died_in_its_initialisation():
    opening = without(RUN[: index_of(RUN, "init_stop")], "submission_benchmark")
    first = [each | {"time_ms": RUN[0]["time_ms"] - 20_000} for each in opening]
    assert only(first + RUN)[1:3] == ("second-run", len(first) + 1)


def test_one_ranks_log_after_anothers():
    (finding,) = checked(RUN + RUN).findings
    assert finding.rule == "second-run" and "another rank's log" in finding.help


def test_only_the_clock_logged_by_every_rank():
    log = [each for each in RUN for _ in range(4 if each["key"].startswith(("init_", "run_")) else 1)]
    assert only(log)[1::2] == ("every-rank-logs", "init_stop, run_start and run_stop appear 4 times")


def test_a_mistake_in_the_first_of_two_runs_is_still_named():
    wrong = llama_run(opt_name="sgd")
    assert [rule for _, rule, *_ in findings(wrong + wrong)] == ["second-run", "wrong-value"]


def test_every_rank_logging():
    log = [each for each in RUN for _ in range(8)]
    assert [(severity, message) for severity, _, _, message in findings(log)] == [
        ("warning", "every record appears 8 times")
    ]
    assert [finding[:2] for finding in findings(log, werror=True)] == [("error", "every-rank-logs")]


def test_every_rank_logging_out_of_step():
    lagging = [each for pair in zip(RUN[3:], RUN, strict=False) for each in pair]
    assert only(RUN[:3] + lagging + RUN[-3:])[:2] == ("error", "every-rank-logs")


def test_two_values_for_one_key():
    message = f"opt_base_learning_rate is 0.1 here but 0.0008 on line {line_of(RUN, 'opt_base_learning_rate')}"
    assert only([*RUN, event("opt_base_learning_rate", 0.1)]) == ("error", "conflicting-values", len(RUN) + 1, message)


@pytest.mark.parametrize("lines", range(1, len(RUN), 5))
@pytest.mark.parametrize("half_a_line", ["", ':::MLLOG {"namespace": "", "time_'])
def test_a_run_killed_at_any_point(lines, half_a_line):
    severity, rule, line, message = only((text(RUN[:lines]) + half_a_line).encode())
    assert (severity, rule, line) == ("error", "unfinished-run", lines + bool(half_a_line))
    assert message.startswith("the log ends before run_stop")


def test_a_run_aborted_before_it_started():
    log = [*RUN[:10], event("run_stop", status="aborted", interrupted_by="SIGTERM")]
    assert only(log) == ("error", "unfinished-run", 11, "the run was aborted by SIGTERM before the clock started")


@pytest.mark.parametrize("metadata", [{}, {"interrupted_by": "SIGTERM"}])
def test_a_run_aborted_inside_its_first_block(metadata):
    log = [
        *without(RUN[: line_of(RUN, "eval_accuracy")], "block_stop"),
        event("run_stop", status="aborted", **metadata),
    ]
    _, rule, _, message = only(log)
    assert rule == "unfinished-run" and "was aborted" in message and "; best eval_accuracy" in message


def test_a_run_that_gives_up_has_only_missed_its_target():
    log = changed(changed(RUN, "eval_accuracy", -1, value=3.31), "run_stop", meta={"status": "aborted"})
    assert only(log)[1] == "target-missed"


def test_settings_that_a_killed_run_had_yet_to_log():
    log = without(RUN[: line_of(RUN, "run_start")], "opt_name", "train_samples", "seed")
    assert only(log)[3] == "the log ends before run_stop: its last record is run_start; not logged by then: opt_name"


@pytest.mark.parametrize(
    ("first", "words"), [(0, "eval_accuracy is NaN from the first evaluation on"), (5, "; it is NaN from line")]
)
def test_a_run_that_diverges(first, words):
    log = RUN
    for occurrence in range(first, 15):
        log = changed(log, "eval_accuracy", occurrence, value=float("nan"))
    _, rule, line, message = only(log)
    assert rule == "target-missed" and words in message
    assert str(line_of(RUN, "eval_accuracy", first)) in f"{line} {message}"


def diffusion_run(*checkpoints):
    settings = {"global_batch_size": 512, "gradient_accumulation_steps": 1, "opt_name": "adamw"}
    settings |= {"opt_adamw_beta_1": 0.9, "opt_adamw_beta_2": 0.999, "opt_adamw_epsilon": 1e-8}
    settings |= {"opt_adamw_weight_decay": 0.01, "opt_base_learning_rate": 1e-4, "opt_learning_rate_warmup_steps": 1}
    opening = without(RUN[: line_of(RUN, "block_start")], *settings)
    evaluations = [
        event("eval_accuracy", value, START_MS + number, samples_count=number, epoch_num=1, metric=metric)
        for number, metrics in enumerate(checkpoints, 1)
        for metric, value in metrics.items()
    ]
    return [
        *changed(opening, "submission_benchmark", value="stable_diffusion"),
        *(event(key, value) for key, value in settings.items()),
        event("block_stop", samples_count=1),
        *evaluations,
        RUN[-1],
    ]


@pytest.mark.parametrize(
    ("checkpoints", "message"),
    [
        ([{"FID": 99, "CLIP": 0.1}, {"FID": 91, "CLIP": 0.16}], "best eval_accuracy FID 91, CLIP 0.16, target FID 90"),
        ([{"FID": 80, "CLIP": 0.2}], "eval_accuracy is logged for 1 checkpoint, expected 2 or more"),
        ([{"FID": 80, "CLIP": 0.2}, {"FID": 95}], "this checkpoint has no eval_accuracy with the metric CLIP"),
    ],
)
def test_merged_evaluations_are_spoken_of_as_they_were_logged(checkpoints, message):
    log = diffusion_run(*checkpoints)
    (finding,) = checked(log, "5.0.0").findings
    assert (finding.key, finding.line) == ("eval_accuracy", len(log) - 1) and finding.message.startswith(message)


@pytest.mark.parametrize("key", ["global_batch_size", "opt_learning_rate_warmup_steps", "run_start", "run_stop"])
def test_a_record_that_mllog_dropped(key):
    log = replaced(key, f"Failed to encode: ['', 1, 'POINT_IN_TIME', '{key}', tensor(32), {{'file': 'a.py'}}]")
    line = line_of(RUN, key)
    assert only(log) == (
        "error",
        "lost-record",
        line,
        f"{key} is missing: mllog dropped it on line {line}, unable to encode it",
    )


def test_the_evaluation_that_mllog_dropped_explains_the_missed_target():
    dropped = "Failed to encode: ['', 1, 'POINT_IN_TIME', 'eval_accuracy', tensor(3.2), {}]"
    assert only(replaced("eval_accuracy", dropped, -1))[:2] == ("error", "lost-record")
    assert only(replaced("eval_accuracy", dropped, 3))[:2] == ("warning", "lost-record")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda line: line + " 10%|#  |", "other output follows the opt_name record"),
        (lambda line: line + "\x1b[K" * 500, "other output follows the opt_name record"),
        (lambda line: line + "\x1b[0m", 'record: "\\u001b[0m"'),
        (lambda line: line[:120] + "\n" + line[120:], "the opt_name record is split"),
        (lambda line: line[:40] + "\n" + line[40:], "the opt_name record is split"),
        (lambda line: line[:120], "the opt_name record is cut short"),
        (lambda line: line.replace('"', "'"), "the opt_name record is not valid JSON"),
        (lambda line: line.replace('"value": ', '"value": step 5 '), "the opt_name record is not valid JSON"),
        (lambda line: line.replace('"metadata"', '"meta"'), "the opt_name record has no metadata field"),
        (lambda line: line + as_line("cache_clear"), "reads only the last"),
    ],
)
def test_a_damaged_record_is_not_also_called_missing(spoil, words):
    severity, _, line, message = only(replaced("opt_name", spoil(as_line("opt_name"))))
    assert (severity, line) == ("error", line_of(RUN, "opt_name")) and words in message


def test_a_record_that_runs_into_a_line_longer_than_any_record():
    path = write(Path("run.log"), replaced("opt_name", as_line("opt_name") + "#" * 40_000_000))
    (finding,) = mlptools.check_log(path).findings  # the official parser is too slow on such a line
    assert finding.line == line_of(RUN, "opt_name") and "other output follows" in finding.message


def test_a_missed_target_says_by_how_much():
    log = changed(changed(RUN, "eval_accuracy", -1, value=3.31), "eval_accuracy", -2, value=3.4)
    message = "best eval_accuracy 3.31, target 3.3 or less: missed by 0.01"
    assert only(log) == ("error", "target-missed", line_of(RUN, "eval_accuracy", -1), message)


def test_a_miss_too_small_for_six_digits():
    assert only(changed(RUN, "eval_accuracy", -1, value=3.3000001))[3].startswith("best eval_accuracy 3.3000001,")


def test_an_accuracy_that_is_not_a_number():
    assert only(changed(RUN, "eval_accuracy", 2, value=None))[2:] == (
        line_of(RUN, "eval_accuracy", 2),
        "eval_accuracy is null, not a number",
    )
    as_text = [each | {"value": "3.2"} if each["key"] == "eval_accuracy" else each for each in RUN]
    assert only(as_text)[3] == 'eval_accuracy is "3.2", not a number (likewise 14 later records)'


def test_a_field_that_many_records_lack():
    log = [each | {"metadata": {}} if each["key"] == "eval_start" else each for each in RUN]
    assert only(log)[3] == "eval_start has no epoch_num or samples_count in its metadata (likewise 14 later records)"


def test_slow_initialisation():
    log = changed(RUN, "init_start", time_ms=START_MS - HOUR_MS)
    assert only(log)[1:] == (
        "slow-init",
        line_of(RUN, "init_stop"),
        "init_stop is 62 min after the first init_start, the limit is 30 min",
    )


@pytest.mark.parametrize(
    ("loss", "stages", "is_named"), [(-1, 2, True), (0.0, 1, True), (99.0, 4, True), (99.0, 1, False)]
)
def test_a_stand_in_for_the_loss_is_put_down_to_the_pipeline(loss, stages, is_named):
    settings = llama_run(pipeline_parallelism=stages)
    events = [each | {"value": loss} if each["key"] == "eval_accuracy" else each for each in settings]
    (missed,) = (each for each in checked(events).findings if each.rule == "target-missed")
    assert ("run.accuracy(None)" in missed.help) == is_named and "fraction" not in missed.help
