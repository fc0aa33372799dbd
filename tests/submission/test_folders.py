"""A folder's name, its neighbours and its strays change no verdict, and nothing in it is left out in silence."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import START_MS, llama_run, text, write
from mlptools.errors import CheckError
from mlptools.spec.upstream import system_fields
from mlptools.submission.score.folders import write_scaling
from tests.helpers import changed, cli, cli_json, without
from tests.submission.helpers import ORG, only, remarks, result, ten_runs

FAILING = without(llama_run(), "run_stop")


def findings_of(path, rule, *ruleset):
    return [each for each in mlptools.check_submission(path, *ruleset).findings() if each.rule == rule]


@pytest.mark.parametrize("root", [".", "weak"])
def test_training_under_a_folder_named_weak_is_not_weak_scaling(root):
    folder = result([llama_run(index, 50 + index) for index in range(11)], system="weak")
    assert only()[:2] == ("error", "run-count")
    copy = shutil.copytree(folder, Path(root, "copy/llama31_8b"))
    for path in (ORG, folder, copy):
        (score,) = mlptools.score_results(path)
        assert not mlptools.check_submission(path).ok
        assert (score.usage, score.throughput, score.minutes) == ("training", None, pytest.approx(55, abs=0.1))


@pytest.mark.parametrize("name", ["weak", "strong"])
def test_a_stray_scaling_folder_does_not_make_an_organisation_hpc(name):
    (result().parent / name).mkdir()
    assert only()[:2] == ("warning", "skipped-check")
    assert [score.benchmark for score in mlptools.score_results(ORG)] == ["llama31_8b"]


@pytest.mark.parametrize(("system", "fails"), [("node[01-04]", True), ("node[", False), ("node*", False)])
def test_names_that_the_official_checker_reads_as_patterns(system, fails):
    result(system=system)
    assert [system in message and "brackets" in message for *_, message in remarks()] == [True] * fails


@pytest.mark.parametrize(
    "name", ["trials/first.log", "llama31_8b/old/first.log", "llama31_8b/first.out", "llama31_8b/result_10.txt.gz"]
)
def test_logs_beside_a_result_are_named(name):
    shutil.copytree(result(), "work/llama31_8b")
    path, data = Path("work", name), text(FAILING).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    (finding,) = findings_of("work", "left-out")
    assert (finding.severity, finding.path) == ("warning", str(path.parent)) and path.name in finding.message


def test_logs_in_an_organisation_but_in_no_result_are_named():
    write(result().parent / "trials.log", FAILING)
    write(ORG / "benchmarks/reference.log", FAILING)
    assert only() == ("warning", "left-out", "1 file left out of the check: trials.log")


def test_a_stray_summary_hides_no_logs():
    write(Path("work/run_1/train.log"), llama_run())
    write(Path("work/train.log"), FAILING)
    Path("work/result_summary.txt").write_text("Two runs so far.\n")
    assert [log.verdict for log in mlptools.check_submission("work").logs] == ["fail", "pass"]


@pytest.mark.parametrize("kind", ["tar", "gztar", "xztar", "bztar", "zip"])
def test_an_archive_is_named_as_one(kind):
    write(Path("work/train.log"), llama_run())
    archive = shutil.make_archive("work/packed", kind, result())
    for read in (mlptools.check_log, mlptools.check_submission, mlptools.score_results, mlptools.read_run):
        with pytest.raises(CheckError, match="is an archive"):
            read(archive)
    (finding,) = findings_of("work", "left-out")
    assert Path(archive).name in finding.message


@pytest.mark.parametrize(
    ("name", "log", "is_offered"),
    [(f"result_9.txt.{end}", llama_run(), False) for end in ("1", "records", "parallel-1")]
    + [("last.log", FAILING, False), ("last.log", llama_run(), True)],
)
def test_only_finished_runs_that_were_not_set_aside_are_offered_for_renaming(name, log, is_offered):
    write(result(ten_runs()[:9]) / name, log)
    (finding,) = findings_of(ORG, "run-count")
    assert (name in finding.help) == is_offered


def test_a_resubmitted_result_takes_its_organisations_round():
    old = result([llama_run(index, 50 + index, start_ms=START_MS - 330 * 86_400_000) for index in range(10)])
    assert mlptools.score_results(old)[0].ruleset == "5.1.0"
    result(system="new")
    assert mlptools.score_results(old)[0].ruleset == mlptools.check_submission(old).folders[0].ruleset == "6.1.0"


def test_the_command_that_advice_suggests_writes_the_factor_that_it_names():
    folder = result(ten_runs(14)[:6] + ten_runs(15)[6:])
    (folder / "scaling.json").write_text('{"scaling_factor": 2}')
    (finding,) = findings_of(folder, "scaling-differs")
    cli(*finding.help.partition(": mlptools ")[2].partition(". (")[0].split(), folder)
    factor = json.loads((folder / "scaling.json").read_text())["scaling_factor"]
    assert factor > 1 and finding.message.endswith(f"the logs give {factor:.7g}")


def test_no_factor_is_replaced_in_a_round_that_writes_none():
    (stored := result() / "scaling.json").write_text('{"scaling_factor": 1.02}')
    (score,) = mlptools.score_results(ORG)
    score.ruleset = "2.0.0"
    assert "write no factor in training 2.0.0" in write_scaling(score, force=True)
    assert stored.read_text() == '{"scaling_factor": 1.02}'


def test_an_empty_result_is_listed_without_a_score():
    (result().parent / "llama2_70b_lora").mkdir()
    scores = cli_json("score", ORG)["results"]
    assert [(each["benchmark"], each["minutes"] is None) for each in scores] == [
        ("llama2_70b_lora", True),
        ("llama31_8b", False),
    ]
    assert cli("score", ORG).returncode == 1


def test_one_run_has_a_margin_and_no_verdict():
    write(Path("one.log"), llama_run())
    (score,) = mlptools.score_results("one.log")
    assert (score.rcp.verdict, score.rcp.margin) == ("skipped", pytest.approx(184320 / 173650 - 1, abs=1e-4))
    assert "RCP so far: the run converges at 184320, a margin of +6.1%" in cli("score", "one.log").stdout


def test_a_log_without_a_readable_division_is_not_called_open():
    write(Path("one.log"), without(llama_run(), "submission_division"))
    assert mlptools.score_results("one.log")[0].rcp.explanation == "no log gives a readable submission_division"


def test_a_window_without_a_score_is_not_offered():
    runs = [llama_run(index, 50 + index) for index in range(11)]
    runs[4:6] = [changed(run, "submission_platform", value="") for run in runs[4:6]]
    (score,) = mlptools.score_results(result(runs))
    assert score.median_window is None and any("no median window" in note for note in score.notes)


def test_every_missing_system_field_is_listed():
    result()
    (ORG / "systems/sample.json").write_text('{"division": "closed"}')
    message = only()[2]
    assert [field for field in system_fields().required if field not in message] == ["division"]


@pytest.fixture
def deep_tree():
    """Make 1,100 folders, one inside the other, and remove them again, which shutil.rmtree cannot."""
    made = []

    def make(top):
        for depth in range(1100):
            made.append(Path(top, *"d" * (depth + 1)))
            made[-1].mkdir()

    yield make
    for folder in reversed(made):
        folder.rmdir()


@pytest.mark.parametrize("place", [".", ORG / "benchmarks/llama31_8b", ORG / "results/sample/llama31_8b"])
def test_a_tree_too_deep_is_refused_by_name(place, deep_tree):
    result()
    deep_tree(place)
    Path("password").write_text("a password\n")
    commands = [["check", "."], ["report", "."]]
    commands += (
        [["score", "."], ["table", "."]] if place == "." else [["pack", ORG, "--out=up", "--password-file=password"]]
    )
    for command in commands:
        done = cli(*command)
        assert done.returncode == 2 and "nested deeper than the limit, 200" in done.stderr and len(done.stderr) < 300
