"""Our verdict is the official checker's."""

import contextlib
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mlptools
from compliance import official
from compliance.edits import edited
from compliance.make_samples import START_MS, event, llama_run, text, write
from compliance.solve import passing_log
from mlptools.check.log import LogChecker
from mlptools.check.official import rulefile
from mlptools.check.options import CheckOptions
from mlptools.spec import upstream
from tests.check.helpers import RECENT
from tests.helpers import ROOT, changed, checked, cli, findings, python, python_path, succeeded, without

OWN_RULES = ROOT / "compliance/own_benchmark/rules.yaml"
DAY_MS = 86_400_000


@pytest.mark.parametrize(("ruleset", "benchmark", "division"), RECENT)
def test_edited_logs_get_the_official_verdict(ruleset, benchmark, division):
    base = passing_log(ruleset, benchmark, division)
    assert checked(base, ruleset).ok
    chance, verdicts = random.Random(f"{ruleset} {benchmark} {division}"), set()
    for _ in range(20):
        result = checked(edited(base, chance), ruleset, werror=chance.random() < 0.2)
        verdicts.add(result.verdict)
        assert all(finding.message.isprintable() for finding in result.findings)
    assert verdicts == {"pass", "fail"}


@settings(derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 10**6), block_size=st.integers(1, 3000))
def test_the_result_does_not_depend_on_how_the_bytes_arrive(seed, block_size):
    data = edited(llama_run(evaluations=2), random.Random(seed))
    results = []
    for size in (len(data), block_size):
        checker = LogChecker("run.log", CheckOptions(ruleset="6.1.0"))
        for start in range(0, len(data), size):
            checker.feed(data[start : start + size])
        results.append(checker.finish())
    whole, pieces = ([(each.severity, each.rule, each.line) for each in result.findings] for result in results)
    assert (results[0].verdict, whole) == (results[1].verdict, pieces)


@pytest.mark.parametrize(
    "value",
    [
        *(b"NaN", b"-Infinity", b"1e999", b"1" * 400, b"1" * 5000, b"-0", b"01", b"1.", b"1_0", b"+1", b"nan"),
        *(b'"\\ud800"', b'"\xff\xfe"', b'"a\tb"', b'"a\x7fb"', b'"\\x41"', b"[1,]", b'1, "value": 2', b'1, "line": 5'),
        *(b'":::MLLOG "', b'1, "time_ms": "12"', b'1, "time_ms": "x"', b'1, "time_ms": true', b'1, "key": [1]'),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_json_is_read_as_the_official_parser_reads_it(value):
    record = b':::MLLOG {"time_ms": 1, "key": "note", "metadata": {}, "value": ' + value + b"}\n"
    result = checked(text(llama_run()).encode() + record)
    assert [finding.line for finding in result.findings] == ([] if result.ok else [len(llama_run()) + 1])


@pytest.mark.parametrize(("tail", "ok"), [(b"\xa0", True), (b"\x85 \x1c", True), (b"\xc2\xa0", False), (b"\0", False)])
def test_white_space_after_a_record_is_latin_1s(tail, ok):
    assert checked(text(llama_run()).encode()[:-1] + tail + b"\n").ok == ok


def test_a_state_that_the_official_checker_cannot_print_crashes_it():
    events = changed(passing_log("6.1.0", "qwen35_397b_grpo", "closed"), "global_batch_size", value=-256)
    checker = LogChecker(str(write(Path("run.log"), events)), CheckOptions(ruleset="6.1.0"))
    checker.read_file()
    assert [finding.key for finding in checker.finish().findings] == ["global_batch_size"]
    assert checker.crashes_official_checker and official.log_verdict("run.log", "6.1.0") == "crash"


def test_a_repeated_nan_is_the_same_value():
    events = llama_run(train_samples=float("nan"))
    assert checked([event("train_samples", float("nan")), *events]).ok


def test_every_installed_rule_file_loads():
    paths = list(Path(upstream.RULES_FOLDER).glob("*.0/*.yaml"))
    assert len(paths) > 250
    assert all(rulefile.load(str(path)).keys for path in paths)


def stable_diffusion(fid):
    events = without(passing_log("5.1.0", "flux1", "open"), "averaged_validation_loss", "eval_accuracy")
    scores = [(1, "FID", 200.0), (1, "CLIP", 0.1), (2, "FID", fid), (2, "CLIP", 0.16)]
    events = changed(events, "submission_benchmark", value="stable_diffusion")
    settings = {"opt_name": "adamw", "opt_adamw_beta_1": 0.9, "opt_adamw_beta_2": 0.999, "opt_adamw_epsilon": 1e-8}
    settings |= {"opt_adamw_weight_decay": 0.01, "opt_base_learning_rate": 1, "opt_learning_rate_warmup_steps": 1}
    settings |= {"global_batch_size": 8, "gradient_accumulation_steps": 1}
    return [
        *(event(key, value) for key, value in settings.items()),
        *changed(events, "submission_division", value="closed"),
        *(event("eval_accuracy", value, samples_count=step, metric=metric) for step, metric, value in scores),
    ]


def test_stable_diffusions_rule_reads_and_extends_the_whole_log():
    assert checked(stable_diffusion(88.0), "5.0.0").best_accuracy == {"FID": 88.0, "CLIP": 0.16}
    (finding,) = checked(stable_diffusion(95.0), "5.0.0").findings
    assert "FID 95, CLIP 0.16, target FID 90 or less and CLIP 0.15 or more: missed by 5 in FID" in finding.message


def test_round_0_6_has_its_own_format():
    Path("old.log").write_text(':::MLL 1560000000.5 submission_benchmark: {"value": "ssd", "metadata": {}}\n')
    assert mlptools.check_log("old.log").ruleset == "0.6.0"
    assert [(each.key, each.time_ms) for each in mlptools.read_log("old.log")] == [
        ("submission_benchmark", 1560000000500)
    ]
    assert "round 0.6's format" in mlptools.check_log("old.log", "5.1.0").findings[0].message


@pytest.mark.parametrize(
    ("benchmark", "time_ms", "usage", "ruleset"),
    [
        ("llama31_8b", 1_759_000_000_000, "training", "5.1.0"),
        ("llama31_8b", 1_770_000_000_000, "training", "6.0.0"),
        ("llama31_8b", 1_600_000_000_000, "training", "5.1.0"),
        ("resnet", START_MS, "training", "4.0.0"),
        ("llama31_405b", 0, "training", "6.0.0"),
        ("deepcam", 1_660_000_000_000, "hpc", "2.0.0"),
        ("nonsense", 1_745_000_000_000, "training", "5.0.0"),
    ],
)
def test_the_round_follows_from_benchmark_and_date(benchmark, time_ms, usage, ruleset):
    result = mlptools.check_log(write(Path("run.log"), [event("submission_benchmark", benchmark, time_ms)]))
    assert (result.usage, result.ruleset) == (usage, ruleset)


def test_a_round_that_would_pass_is_not_sought():
    path = write(Path("run.log"), llama_run(tensor_parallelism=1.5))
    assert (mlptools.check_log(path).ok, mlptools.check_log(path, "v5.1").ok) == (False, True)


def test_a_new_round_arrives_with_the_package(tmp_path):
    package = Path(shutil.copytree(Path(upstream.RULES_FOLDER).parent, tmp_path / "new/mlperf_logging"))
    folder = Path(
        shutil.copytree(package / "compliance_checker/training_6.1.0", package / "compliance_checker/training_9.0.0")
    )
    for path in folder.glob("*.yaml"):
        path.write_text(path.read_text().replace("6.1.0", "9.0.0").replace("<= 3.3", "<= 3.0"))
    with (package / "benchmark_meta.py").open("a") as file:
        file.write("\n_ALL_ALLOWED_BENCHMARKS['training']['9.0'] = ['llama31_8b']\n")
    write(Path("now.log"), llama_run())
    write(Path("later.log"), llama_run(start_ms=START_MS + 3000 * DAY_MS))
    assert cli("check", "now.log", env=python_path("new")).returncode == 0
    output = cli("check", "later.log", env=python_path("new")).stdout
    assert "training 9.0.0" in output and "target 3 or less" in output


@pytest.mark.parametrize("key", ["submission_division", "submission_benchmark"])
def test_a_logged_value_never_selects_a_file_outside_the_ruleset(tmp_path, key):
    for name in ("x_common.yaml", "x.yaml"):
        Path(name).write_text("- BEGIN:\n    CODE: open('ran', 'w')\n")
    for value in (f"{'../' * 20}{tmp_path}/x", "../training_6.0.0/closed", "common", "a\0b"):
        result = mlptools.check_log(write(Path("run.log"), llama_run(**{key: value})))
        assert [(finding.severity, finding.key) for finding in result.findings] == [("error", key)]
    assert not Path("ran").exists()


def test_checks_share_no_state():
    good, bad = write(Path("a.log"), llama_run()), write(Path("b.log"), llama_run(submission_division="Closed"))
    assert [mlptools.check_log(path).verdict for path in (good, bad, good)] == ["pass", "fail", "pass"]


def test_own_rules_come_on_top_of_the_common_ones():
    events = llama_run(evaluations=1, submission_benchmark="mine", global_batch_size=512, opt_base_learning_rate=0.002)
    result = mlptools.check_log(write(Path("run.log"), events), rules=OWN_RULES)
    assert (result.verdict, result.official, result.findings) == ("pass", False, [])
    assert "PASS (not official" in cli("check", "run.log", "--rules", OWN_RULES).stdout

    write(Path("run.log"), without(changed(events, "opt_base_learning_rate", value=0.003), "submission_org"))
    assert [finding.message for finding in mlptools.check_log("run.log", rules=OWN_RULES).findings] == [
        "opt_base_learning_rate is 0.003, expected 0.002 to within 1e-09",
        "submission_org is missing",
    ]


def test_config_replaces_the_first_file_as_it_does_officially():
    path, config = write(Path("run.log"), without(llama_run(), "init_stop")), "training_6.1.0/closed_llama31_8b.yaml"
    result = mlptools.check_log(path, "6.1.0", config=config)
    assert (
        (result.verdict, result.official)
        == (official.log_verdict(path, "6.1.0", config=config), True)
        == ("pass", True)
    )


@pytest.mark.parametrize(
    "rules",
    [
        "- KEY: {NAME: seed, REQ: AT_MOST_ONE}",
        "- KEY: {NAME: seed, LAST_CHECK: 'False'}",
        "- KEY: {NAME: seed, CHECK: 'new_helper(v)'}",
        "- KEY: {NAME: seed, CHECK: 'v ='}",
        "- KEY: {REQ: EXACTLY_ONE}",
        "- RULE: {NAME: seed}",
        "KEY: {NAME: seed}",
        "- KEY: [",
        "",
    ],
)
def test_unknown_rule_syntax_is_an_error_and_never_a_pass(rules):
    Path("rules.yaml").write_text(rules)
    done = cli("check", write(Path("run.log"), llama_run()), "--config", "rules.yaml")
    assert done.returncode == 2 and "rule file" in done.stderr and "PASS" not in done.stdout


def test_werror_fails_on_the_official_warnings_only():
    assert findings([*llama_run(), event("max_steps", 1_200_000)], werror=True)[0][:2] == ("error", "repeated-key")
    assert checked(llama_run(cache_clear=False), werror=True).ok


def test_checking_loads_nothing_heavy_and_writes_nothing():
    write(Path("run.log"), llama_run(opt_name="sgd"))
    source = """
        import sys, mlptools
        assert [name for name in sys.modules if name.startswith("mlp")] == ["mlptools.version", "mlptools"]
        from mlptools.cli import main
        main(["check", "run.log"])
        assert not {"torch", "numpy", "pandas", "scipy", "loguru", "rich"} & sys.modules.keys()
    """
    succeeded(python(source))
    assert sorted(path.name for path in Path().iterdir()) == ["run.log", "script.py"]


def test_the_lazy_names_are_the_public_ones():
    assert sorted(" ".join(mlptools._NAMES_BY_MODULE.values()).split()) == sorted(mlptools.__all__)
    with contextlib.suppress(AttributeError):
        pytest.fail(mlptools.no_such_name)
    succeeded(python("from mlptools import *; import sys; assert 'torch' not in sys.modules"))
