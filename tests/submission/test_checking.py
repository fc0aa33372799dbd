"""Submissions get the official package checker's verdict, and advice on top."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import SYSTEM, event, llama_run, text, write
from compliance.solve import passing_log
from tests.helpers import PROGRAMS, changed, cli, cli_json, line_of, python, succeeded, without
from tests.submission.helpers import ORG, only, remarks, result, ten_runs, with_power


def test_a_clean_submission_at_every_level():
    folder = result()
    assert remarks() == []
    shutil.copytree(ORG, "Other")
    for path, logs, kinds in (
        (folder, 10, ["result"]),
        (ORG, 10, ["result", "organisation"]),
        (".", 20, ["result", "organisation"] * 2),
    ):
        document = cli_json("check", path)
        assert (document["ok"], len(document["logs"]), [each["kind"] for each in document["folders"]]) == (
            True,
            logs,
            kinds,
        )


@pytest.mark.parametrize(("count", "words"), [(9, "9 of 10 runs"), (11, "11 runs, expected exactly 10")])
def test_run_counts(count, words):
    result([llama_run(index, 50 + index) for index in range(count)])
    assert only()[:2] == ("error", "run-count") and words in only()[2]


def test_one_failing_log_is_tolerated_and_two_are_not():
    folder = result()
    write(folder / "result_3.txt", changed(llama_run(3, 53), "submission_platform", value=""))
    assert only()[:2] == ("warning", "failed-runs") and "result_3.txt" in only()[2]
    write(folder / "result_4.txt", changed(llama_run(4, 54), "submission_platform", value=""))
    assert only() == ("error", "failed-runs", "2 failed runs, the limit is 1: result_3.txt and result_4.txt")


def test_a_log_that_crashes_the_official_checker_is_not_tolerated():
    write(result() / "result_3.txt", changed(llama_run(3, 53), "eval_accuracy", value=None))
    assert only() == ("error", "official-crash", "result_3.txt would crash the official checker")


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (llama_run(4, 53), "2 runs share seed 4"),
        (without(llama_run(3, 53), "seed"), "result_3.txt logs no seed"),
        ([*llama_run(3, 53), event("seed", 3)], "logged more than once"),
        ([*llama_run(3, 53), ":::MLLOG {"], "unreadable record"),
    ],
)
def test_seeds(log, words):
    write(result() / "result_3.txt", log)
    assert [
        message for severity, rule, message in remarks() if (severity, rule) == ("error", "seeds") and words in message
    ]
    assert ("warning", "waived") in [finding[:2] for finding in remarks(seed_checker_bypass=True)]


@pytest.mark.parametrize(
    ("place", "contents", "passes"),
    [
        (".", "rcp-bypass", True),
        ("..", "x\nrcp-bypass", True),
        (".", "rcp-bypass\n", False),
        (".", "rcp-bypass\r\n", False),
        (".", "\ufeffrcp-bypass", False),
    ],
)
def test_waivers(place, contents, passes):
    folder = result(ten_runs(evaluations=8))
    assert only()[:2] == ("error", "rcp") and only(rcp_bypass=True)[:2] == ("warning", "waived")
    (folder / place / "package_checker_params").write_bytes(contents.encode())
    assert [finding[1] for finding in remarks()] == (["waived"] if passes else ["rcp", "ignored-waiver"])


@pytest.mark.parametrize("waiver", ["rcp-bypass", "seed-checker-bypass"])
def test_the_help_for_an_ignored_waiver_writes_that_waiver(waiver):
    folder = result(ten_runs())
    (folder / "package_checker_params").write_text(f"{waiver}\n")
    assert f"printf {waiver} > " in cli("check", folder).stdout


def test_the_rcp_checks_substring_quirk_is_followed_and_named():
    result(ten_runs(eval_global_batch_size=100_000))
    assert "no reference for batch size 100000" in only()[2]
    assert '"eval_global_batch_size" record' in cli("check", ORG).stdout


def test_unconverged_runs_cannot_be_waived():
    runs = ten_runs()
    result([changed(run, "run_stop", meta={"status": "aborted"}) for run in runs[:2]] + runs[2:])
    assert remarks(rcp_bypass=True)[0][:2] == ("error", "rcp")


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (None, "missing"),
        (b"{", "not valid JSON"),
        (b"[]", "not a JSON object"),
        (b"\xef\xbb\xbf" + json.dumps(SYSTEM).encode(), "byte order mark"),
        (json.dumps(SYSTEM).encode("utf-16"), "UTF-16"),
        (json.dumps(SYSTEM | {"framework": 2}).encode(), "as a string"),
        (json.dumps(SYSTEM | {"status": "onprem"}).encode(), 'expected "Available on-premise"'),
        (json.dumps({name: value for name, value in SYSTEM.items() if name != "cooling"}).encode(), "no cooling"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_system_file_is_a_finding_and_the_rest_is_checked(contents, words):
    result()
    path = ORG / "systems/sample.json"
    path.unlink() if contents is None else path.write_bytes(contents)
    assert only()[:2] == ("error", "system-file") and words in only()[2]
    assert len(mlptools.check_submission(ORG).logs) == 10


@pytest.mark.parametrize(
    "spoil", [lambda path: path.touch(), lambda path: path.mkdir(), lambda path: path.symlink_to(path.name), os.mkfifo]
)
def test_an_unusable_log_is_a_finding_and_the_rest_is_checked(spoil):
    path = result() / "result_3.txt"
    path.unlink()
    spoil(path)
    document = cli_json("check", ORG)
    assert not document["ok"]
    assert [log["path"] for log in document["logs"] if log["verdict"] == "fail"] == [str(path)] and len(
        document["logs"]
    ) == 10


def test_what_the_repository_checker_refuses():
    folder = result()
    (ORG / "benchmarks/my notes").touch()
    (ORG / "benchmarks/.DS_Store").touch()
    (ORG / "benchmarks/gone").symlink_to("/no/such/file")
    (folder / "loop").symlink_to("..")
    with open(ORG / "benchmarks/weights", "wb") as file:
        file.truncate(51 * 2**20)
    assert sorted(message for _, _, message in remarks()) == [
        "the file has 51.0 MiB, the limit is 50 MiB",
        "the link is broken",
        "the link leads in a circle",
        "the name has a space",
        "the name starts with a dot",
    ]
    assert cli("check", ORG, "--strict").returncode == 1


def shifted(events, milliseconds):
    return [each | {"time_ms": each["time_ms"] + milliseconds} for each in events]


@pytest.mark.parametrize(
    ("log", "rule", "words"),
    [
        (llama_run(3, 53, opt_base_learning_rate=0.002), "mixed-settings", "is 0.002 in result_3.txt, but 0.0008"),
        (changed(shifted(llama_run(4, 54), 10**6), "seed", value=99), "copied-runs", "result_3.txt and result_4.txt"),
        (changed(llama_run(4, 53), "seed", meta={"lineno": 2}), "shared-seed", "from different lines"),
        (llama_run(3, 53, submission_org="Elsewhere"), "disagreement", 'submitter is "SampleOrg"'),
        (llama_run(3, 53, config_filename="other.sh"), "missing-config", '"other.sh"'),
        (changed(llama_run(3, 5), "run_stop", meta={"status": "aborted"}), "aborted-run-scored", "as the fastest"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_advice(log, rule, words):
    write(result() / "result_3.txt", log)
    assert only()[:2] == ("warning", rule) and words in only()[2]


def test_what_the_official_checker_skips():
    result(division="Closed")
    write(ORG / "results/sample/result_0.txt", llama_run())
    shutil.copytree(ORG / "results/sample/llama31_8b", ORG / "results/sample/llama2-70b-lora")
    found = remarks()
    assert {finding[:2] for finding in found} == {("warning", "skipped-check")} and len(found) == 3


def test_nothing_to_check_is_status_2():
    Path("empty").mkdir()
    result(place="lama31_8b")
    assert [cli("check", path).returncode for path in ("empty", ORG, ORG / "results/sample/lama31_8b")] == [2, 2, 2]
    with pytest.raises(mlptools.CheckError, match="no such folder"):
        mlptools.check_submission("absent")


@pytest.mark.slow
@pytest.mark.parametrize(("skip", "severity"), [([3], "warning"), ([3, 4], "error")])
def test_a_run_without_power_files_counts_as_failed(skip, severity):
    with_power(result(), skip)
    assert remarks() == [
        (severity, "power-files", f"power/result_{index} is missing, which counts as a failed run; the limit is 1")
        for index in skip
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"value": 1000', '"value": NaN', "no energy: a value is NaN or infinite"),
        ('"value": 1000', '"value": -5', "power_reading is -5, expected 0 or more"),
        ("power_measurement_stop", "other", "power_measurement_stop is missing"),
    ],
)
def test_power_readings_that_cannot_be_right(old, new, words):
    path = with_power(result()) / "power/result_3/node_0.txt"
    path.write_text(path.read_text().replace(old, new, 1))
    assert only()[:2] == ("warning", "power-readings") and words in only()[2]


def test_one_cause_is_one_finding_for_the_folder():
    folder = result([changed(run, "run_stop", meta={"status": "SUCCESS"}) for run in ten_runs()])
    (folder / "scaling.json").write_text('{"scaling_factor": 1.5}')
    assert only()[:2] == ("error", "rcp")
    result([run[:60] if index < 2 else run for index, run in enumerate(ten_runs())])
    assert only()[:2] == ("error", "failed-runs")


@pytest.mark.parametrize("contents", ["", text(llama_run(3, 53))[:9000]], ids=["empty", "cut in a record"])
def test_a_failed_run_whose_seed_cannot_be_read_is_not_tolerated(contents):
    (result() / "result_3.txt").write_text(contents)
    assert only()[:2] == ("error", "seeds") and "tolerated only if" in cli("check", ORG).stdout


def test_a_log_of_another_benchmark():
    write(result() / "result_3.txt", changed(passing_log("6.1.0", "flux1", "closed"), "seed", value=3))
    error, *others = remarks()
    assert "different benchmarks" in error[2] and {rule for _, rule, _ in others} <= {"disagreement", "missing-config"}


def test_hpc_results_without_their_scaling_folder():
    result(place="deepcam")
    done = cli("check", ORG)
    assert done.returncode == 2 and "results/<system>/<strong or weak>/<benchmark>" in done.stderr


@pytest.mark.parametrize("mode", ["accuracy", "performance/run_1"])
def test_an_inference_submission_is_refused_by_name(mode):
    write(ORG / "results/box/retinanet/Offline" / mode / "mlperf_log_detail.txt", [event("loadgen_version", "5.1.0")])
    write(ORG / "systems/box.json", ["{}"])
    for command in ("check", "score", "table"):
        done = cli(command, ORG)
        assert done.returncode == 2 and "this is an MLPerf Inference submission" in done.stderr


def test_a_run_with_very_many_evaluations_converges_at_its_last():
    run = llama_run(3, 53)
    first = line_of(run, "eval_accuracy")
    write(result() / "result_3.txt", run[:first] + [run[first - 1]] * 25_000 + run[first:])
    assert {each.convergence for each in mlptools.score_results(ORG)[0].runs} == {15 * 12288}


@pytest.mark.slow
def test_gaps_in_power_readings():
    with_power(result(), gap_after=100)
    assert only() == ("warning", "power-readings", "a gap of 60 s in the power readings (likewise 9 more files)")


def test_one_ruleset_holds_for_a_submission():
    write(result() / "result_3.txt", llama_run(3, 53, start_ms=1_759_000_000_000, tensor_parallelism=1.5))
    logs = mlptools.check_submission(ORG).logs
    assert {log.ruleset for log in logs} == {"6.1.0"} and [log.ok for log in logs].count(False) == 1


def test_each_log_is_read_once():
    result()
    source = """
        import sys, mlptools
        opened = []
        sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
        mlptools.check_submission("Org")
        print(len([path for path in opened if path.endswith(".txt") and "result_" in path]))
    """
    assert succeeded(python(source)).stdout == "10\n"


@pytest.mark.slow
def test_checking_and_scoring_leave_the_tree_as_it_was():
    (with_power(result(ten_runs(evaluations=14))) / "scaling.json").write_text('{"scaling_factor": 1.5}')
    result(system="other")

    def snapshot():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in Path().rglob("*")}

    before = snapshot()
    for command in (["check", ORG, "--jobs", "2"], ["score", ORG], ["score", ORG, "--format", "csv"]):
        assert cli(*command).stdout
    assert snapshot() == before


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA caps memory only on Linux")
@pytest.mark.slow
@pytest.mark.matrix
def test_thousands_of_logs_need_little_memory():
    Path("many").mkdir()
    Path("many/0.log").write_text(text(llama_run(evaluations=1)))
    for index in range(1, 5000):
        os.link("many/0.log", f"many/{index}.log")
    assert (
        "5000 of 5000 logs pass"
        in succeeded(python(PROGRAMS / "capped_command.py", "check", "many", "--jobs", "1")).stdout
    )
