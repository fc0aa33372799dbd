"""How a run ended decides whether it counts, even if its job uses nothing of mlptools."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from mlptools.cli import main
from mlptools.records import reader
from mlptools.records.locks import is_live
from mlptools.series.runs import seed_of_run
from tests.helpers import MLPTOOLS, cli, keys, records, run, script, started, succeeded, wait_until
from tests.series.jobs import (
    ABORTED_STOP,
    CLEAN,
    FIRST_HALF,
    RESULT,
    SERIES,
    await_line,
    half_way,
    waiting_for,
)

pytestmark = pytest.mark.slow

SET_ASIDE = Path(f"{RESULT}.1")
STOPS_WHEN_TOLD = f"trap '{ABORTED_STOP}; exit 0' TERM INT; {FIRST_HALF}; {waiting_for('never')}"
SEEDED = f"""sed '/"seed"/s/"value": [0-9]*/"value": '$MLPTOOLS_SEED/ {CLEAN}"""


def series(job, *options, **run_options):
    return cli(*SERIES, *options, "--", "bash", "-c", job, **run_options)


def assert_is_repeated(reason):
    done = succeeded(series(f"cat {CLEAN}"))
    assert re.search(f"set aside, and no part of the result: {SET_ASIDE}: .*{reason}", done.stderr)
    assert sorted(os.listdir("out")) == [RESULT.name, SET_ASIDE.name] and keys(SET_ASIDE)[-1] == "run_stop"
    assert RESULT.read_bytes() == CLEAN.read_bytes()


def test_a_crash_is_set_aside_despite_its_run_stop():
    assert series(f"{FIRST_HALF}; {ABORTED_STOP}; echo 'OSError: no data' >&2; exit 3").returncode == 1
    assert_is_repeated("exited with status 3: OSError: no data")


@pytest.mark.parametrize(
    ("number", "reason"),
    [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "a signal"), (signal.SIGKILL, "did not see it end well")],
)
def test_an_interrupted_run_is_set_aside_despite_its_run_stop(number, reason):
    with half_way(STOPS_WHEN_TOLD) as process:
        process.send_signal(number)
        process.wait()
        wait_until(lambda: not is_live(str(RESULT)))
    assert_is_repeated(reason)


def test_a_run_that_gives_up_by_itself_is_kept():
    assert series(f"{FIRST_HALF}; {ABORTED_STOP}").returncode == 1
    assert "finished earlier" in series(f"cat {CLEAN}").stderr and os.listdir("out") == [RESULT.name]


def test_a_success_is_kept_whatever_follows_and_the_series_goes_on():
    done = series(f"{SEEDED}; kill -SEGV $$", "--runs", 2)
    assert (
        done.returncode == 1 and done.stderr.count("had logged its success, but then rank 0 was killed by SIGSEGV") == 2
    )
    assert succeeded(series("false", "--runs", 2)).stderr.count("finished earlier") == 2


def test_a_series_that_had_nothing_left_to_run_says_so_last():
    assert "nothing was run" not in succeeded(series(f"cat {CLEAN}")).stderr
    assert "nothing was run" in succeeded(series("no-such-program")).stderr.splitlines()[-1]


def test_what_a_job_leaves_running_is_named_and_ending_it_costs_no_run():
    with half_way(f"{FIRST_HALF}; {ABORTED_STOP}; sleep 1234 &") as process:
        await_line(process.stderr, "(sleep 1234)")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert os.listdir("out") == [RESULT.name]


def test_a_silent_job_shows_its_stacks_and_is_repeated():
    script("import time\ndef stuck_in_a_collective(): time.sleep(1000)\nopen('tried', 'w')\nstuck_in_a_collective()")
    stuck = f"trap '{ABORTED_STOP}' EXIT; {FIRST_HALF}; {sys.executable} script.py & "
    chatter = "until [ -e tried ]; do echo starting; sleep 0.1; done; wait"
    done = succeeded(series(f"if [ -e tried ]; then cat {CLEAN}; else {stuck}{chatter}; fi", "--max-silence", 2))
    assert 'script.py", line 2 in stuck_in_a_collective' in SET_ASIDE.read_text()
    assert f"{SET_ASIDE}: the job printed nothing for 2 s" in done.stderr and RESULT.read_bytes() == CLEAN.read_bytes()


def test_missing_settings_are_named_while_the_job_runs():
    with half_way(f"{FIRST_HALF} | grep -v opt_adamw_epsilon; {waiting_for('never')}") as process:
        assert any("opt_adamw_epsilon" in line for line in process.stdout)
        process.terminate()
        process.wait()


def seeds_in(folder):
    return [each.value for log in sorted(Path(folder).iterdir()) for each in records(log) if each.key == "seed"]


def test_the_printed_seed_replays_a_series():
    done = succeeded(series(SEEDED, "--runs", 3, env={"MLPTOOLS_SEED": "7"}))
    assert "MLPTOOLS_SEED=7 is not used" in done.stderr
    seed = re.search(r"--seed (\d+) would replay this series", done.stderr)[1]
    succeeded(series(SEEDED, "--runs", 2, "--out", "again", "--seed", seed))
    succeeded(series(SEEDED, "--runs", 3, "--out", "again", "--seed", seed))
    succeeded(series(SEEDED, "--runs", 3, "--out", "other"))
    assert seeds_in("out") == seeds_in("again") and len({*seeds_in("out"), *seeds_in("other")}) == 6


def test_a_series_seed_gives_the_same_seeds_in_every_release():
    assert [seed_of_run(0, number) for number in (1, 2, 3)] == [778162986, 707644324, 1851678036]


def test_a_single_job_gets_the_seed_itself():
    assert succeeded(cli("launch", "--seed", 5, "--", "printenv", "MLPTOOLS_SEED")).stdout == "5\n"


@pytest.mark.parametrize("folder", ["out", "Org/results/system/llama31_8b"])
def test_each_finished_log_is_read_once(monkeypatch, folder):
    Path("Org/systems").mkdir(parents=True)
    opened, open_log = [], reader.open_log
    monkeypatch.setattr(reader, "open_log", lambda path: opened.append((path, os.path.exists(path))) or open_log(path))
    for runs, reads in ((4, 0), (5, 4)):  # those that run now are read as they grow
        assert main([*SERIES, "--out", folder, "--runs", str(runs), "--", "bash", "-c", SEEDED]) == 0
        assert len([path for path, existed in opened if existed]) == reads


def test_a_series_goes_on_when_its_reader_has_gone():
    job = f"{SEEDED}; {waiting_for('go')}"
    with started(*MLPTOOLS, *SERIES, "--runs", 2, "--", "bash", "-c", job) as process:
        process.stdout.close()
        process.stderr.close()
        Path("go").touch()
        assert process.wait() == 0 and len(seeds_in("out")) == 2


def test_a_run_that_had_ended_is_kept_if_its_launcher_is_killed_while_it_waits():
    with half_way(f"{FIRST_HALF}; {ABORTED_STOP}; sleep 1234 &") as process:
        await_line(process.stderr, "(sleep 1234)")
        process.kill()
    assert "finished earlier" in series("false").stderr and os.listdir("out") == [RESULT.name]


def test_a_record_that_is_filed_after_the_series_does_not_cost_its_run():
    series(f"{FIRST_HALF}; {ABORTED_STOP}")
    Path(f"{RESULT}.records").write_text(CLEAN.read_text().splitlines(True)[60])
    assert "finished earlier" in series("false").stderr and os.listdir("out") == [RESULT.name]
    assert len(keys(RESULT)) == 52


def test_a_silent_leftover_changes_neither_a_crash_nor_a_success():
    done = series(f"{FIRST_HALF}; sleep 1234 & exit 3", "--max-silence", 2)
    assert done.returncode == 1 and os.listdir("out") == [SET_ASIDE.name] and "status 3" in SET_ASIDE.read_text()
    assert "left running was stopped" in succeeded(series(f"cat {CLEAN}; sleep 1234 &", "--max-silence", 2)).stderr


def test_a_series_does_not_pass_on_files_that_are_gone():
    done = series(f"rm -f {RESULT}; {SEEDED}", "--runs", 2)
    assert done.returncode == 1 and f"something has deleted {RESULT};" in done.stderr


def test_a_series_needs_no_standard_streams():
    succeeded(run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *MLPTOOLS, *SERIES, "--", "cat", CLEAN))
    assert RESULT.read_bytes() == CLEAN.read_bytes()
