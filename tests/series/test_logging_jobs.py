"""Series of jobs that log through mlptools, and so to COMPLIANCE_FILE as well as to their output."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.helpers import PROGRAMS, keys, metadata, script, succeeded, values
from tests.series.jobs import CLEAN, RESULT, SET_ASIDE, files, series, started_again

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")]

PYTHON = shlex.quote(sys.executable)
TRAIN = f"{PYTHON} {PROGRAMS / 'llama.py'}"
FLUSH = f"grep cache_clear {CLEAN}"
RUNS = """
    import sys, llama
    for ending in sys.argv[1:]:
        try:
            with llama.new_run({"micro_batch_size": 4}) as run:
                run.start()
                if ending == "crash":
                    raise OSError
                llama.train(run) if ending == "reach" else run.accuracy(9.0, samples_count=12288)
                run.stop()
        except OSError:
            pass
"""
ATTACHED = f"""
    import json, time, mlptools
    from mlperf_logging import mllog
    mlptools.attach(check="strict")
    for line in open("{CLEAN}").readlines()[1:]:
        record = json.loads(line.removeprefix(":::MLLOG "))
        while record["key"] == "run_start" and "init_stop" not in open("{RESULT}").read():
            time.sleep(0.02)
        mllog.get_mllogger().event(record["key"], record["value"], metadata=record["metadata"])
"""


@pytest.mark.parametrize(
    "job",
    [f"{TRAIN} 'opt_name=\"warm\"' > /dev/null 2>&1; {TRAIN}", f"{TRAIN} | sed -u s/llama.py/REDACTED/"],
    ids=["a silenced warm-up", "redacted"],
)
def test_the_result_is_what_tee_leaves_and_the_rest_is_kept_apart(job):
    succeeded(series(f"{{ {job}; }} 2>&1 | tee teed.txt", "--fail-fast"))
    assert RESULT.read_bytes() == Path("teed.txt").read_bytes() and ".records" not in RESULT.read_text()
    (kept,) = set(files()) - {RESULT.name}
    assert "run_stop" in keys(f"out/{kept}")
    assert "finished earlier" in started_again().stderr and RESULT.read_bytes() == Path("teed.txt").read_bytes()


def test_a_silenced_warm_up_does_not_stand_in_for_a_run_that_dies_early():
    done = series(f"{TRAIN} > /dev/null; echo no such module; exit 7")
    assert "failed before run_start" in done.stderr and keys(SET_ASIDE) == []
    under_set_plus_e = f"{TRAIN} > /dev/null; [ -e tried ] || {TRAIN}; touch tried"
    done = series(under_set_plus_e, "--out", "other", "--runs", 2)
    assert "result_1.txt failed before run_start" in done.stderr and not Path("other/result_1.txt").exists()


def test_a_jobs_own_files_beside_its_compliance_file_stay():
    succeeded(series(f'echo one > "$COMPLIANCE_FILE.1"; {TRAIN}; touch "$COMPLIANCE_FILE".{{2,2027.bak}}'))
    assert [Path("out", name).read_text() for name in files()[1:]] == ["one\n", "", ""]


def test_a_job_that_only_files_its_records_is_merged_and_checked_as_it_goes():
    assert "unredacted" in succeeded(series(f"{FLUSH}; {TRAIN} > /dev/null; echo bye")).stderr
    assert files() == [RESULT.name] and keys(RESULT)[-1] == "run_stop" and "bye\n" in RESULT.read_text()
    doomed = f'head -n 50 {CLEAN} | sed /opt_name/s/adamw/sgd/ > "$COMPLIANCE_FILE"; sleep 1000'
    done = series(doomed, "--out", "other", "--fail-fast")
    assert 'other/result_0.txt: error: opt_name is "sgd"' in done.stdout and files("other") == [SET_ASIDE.name]


@pytest.mark.parametrize("output", ["", "> /dev/null"], ids=["printed", "filed"])
@pytest.mark.parametrize(
    ("endings", "counted", "aside"),
    [("miss reach", [9.0], [4.0, 3.2]), ("reach miss", [4.0, 3.2], [9.0]), ("crash reach", [4.0, 3.2], [])],
)
def test_a_later_run_of_a_job_takes_the_place_only_of_an_interrupted_one(endings, counted, aside, output):
    done = series(f"{PYTHON} {script(RUNS)} {endings} {output}")
    assert files() == [RESULT.name, SET_ASIDE.name] and done.returncode == (counted == [9.0])
    assert [values("eval_accuracy", log) for log in (RESULT, SET_ASIDE)] == [counted, aside]


def test_a_later_runs_crash_does_not_cost_a_run_that_fell_short():
    assert series(f"{PYTHON} {script(RUNS)} miss crash; exit 1").returncode == 1
    assert files() == [RESULT.name, SET_ASIDE.name] and metadata("run_stop", "interrupted_by", RESULT) == [None]


def test_the_check_in_the_job_knows_what_its_script_has_printed():
    assert "still missing" not in succeeded(series(f"{FLUSH}; {PYTHON} {script(ATTACHED)}")).stdout


def test_the_check_in_the_job_still_stops_a_run_without_cache_clear_and_cites_the_result_file():
    done = series(f"{PYTHON} {script(ATTACHED)} 2> said")
    assert (
        done.returncode == 1
        and f"{RESULT}: required settings are still missing: cache_clear" in Path("said").read_text()
    )


def test_a_job_that_cannot_see_the_folder_gets_no_warning():
    """A path below a regular file stands in for a folder that a container lacks."""
    hidden = f'export MLPTOOLS_RESULT_FILE={CLEAN}/result; export COMPLIANCE_FILE="$MLPTOOLS_RESULT_FILE.records"'
    assert "mlptools: warning" not in succeeded(series(f"{FLUSH}; {hidden}; {PYTHON} {script(ATTACHED)}")).stdout
