"""A run with an outcome counts, and any other is done again, even if its job uses nothing of mlptools."""

import math
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

from compliance.make_samples import START_MS, event, llama_run, text, write
from mlptools.cli import main
from mlptools.records import reader
from mlptools.records.locks import is_live
from tests.helpers import (
    MLPTOOLS,
    MODES,
    is_alive,
    keys,
    run,
    script,
    started,
    succeeded,
    values,
    wait_until,
)
from tests.series.jobs import (
    ABORTED_STOP,
    CLEAN,
    FIRST_HALF,
    RESULT,
    SECOND_HALF,
    SEEDED,
    SERIES,
    SET_ASIDE,
    SHORT_GRACE,
    await_line,
    files,
    half_way,
    holds,
    seeds_in,
    series,
    started_again,
    waiting_for,
)

pytestmark = pytest.mark.slow

MONITOR = "while :; do echo 700 W; sleep 0.1; done & echo $! >> monitors"
READING = shlex.quote(text([event("power_reading", 700)]).strip())
STOPS_WHEN_TOLD = f"trap '{ABORTED_STOP}; exit 0' TERM INT; {FIRST_HALF}; {waiting_for('never')}"


def ending_at(events, accuracy):
    """Return a run's records up to its last evaluation, which gives `accuracy`, as a crash would leave them."""
    last = max(index for index, each in enumerate(events) if each["key"] == "eval_accuracy")
    return [*events[:last], events[last] | {"value": accuracy}]


SHORT_RUN = ending_at(llama_run(evaluations=4), 5.0)
OUTCOMES = {
    "reached the target": llama_run()[:-1],
    "logged the accuracy NaN": ending_at(SHORT_RUN, math.nan),
    "logged the accuracy Infinity": ending_at(SHORT_RUN, math.inf),
    "gone past the slowest reference": ending_at(llama_run(evaluations=60)[:-150], 3.4),
}
NAN_LOSS = event("tracked_stats", {"reduced_train_loss": math.nan}, SHORT_RUN[-1]["time_ms"], samples_count=49152)
INTERRUPTIONS = {
    "a crash": (SHORT_RUN, 3, "exited with status 3"),
    "a crash under set +e": (SHORT_RUN, 0, "ended without run_stop"),
    "a crash after run_stop": ([*SHORT_RUN, event("run_stop", status="aborted")], 3, "exited with status 3"),
    "a success that is only claimed": ([*SHORT_RUN, event("run_stop", status="success")], 3, "exited with status 3"),
    "an exception under set +e": ([*SHORT_RUN, event("run_stop", status="aborted", interrupted_by="X")], 0, "by X"),
    "a crash that the script retries": ([*SHORT_RUN, *llama_run(start_ms=START_MS + 10**7)], 0, "training again"),
    "a loss that is NaN": ([*SHORT_RUN, NAN_LOSS], 3, "exited with status 3"),
}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_run_with_an_outcome_counts_whatever_becomes_of_its_process(outcome):
    log = write(Path("planned"), OUTCOMES[outcome])
    done = series(f"cat {log}; kill -SEGV $$")
    assert done.returncode == 1 and f"had {outcome}, although then rank 0 was killed by SIGSEGV" in done.stderr
    assert "finished earlier" in started_again().stderr and files() == [RESULT.name]
    assert RESULT.read_bytes() == log.read_bytes()


def test_a_run_that_has_diverged_counts_even_if_its_launcher_is_killed():
    with half_way(f"cat {write(Path('planned'), OUTCOMES['logged the accuracy NaN'])}; sleep 1000") as process:
        wait_until(lambda: holds(RESULT, "NaN"))
        process.kill()
    assert "finished earlier" in started_again().stderr and files() == [RESULT.name]


@pytest.mark.parametrize(("events", "status", "reason"), INTERRUPTIONS.values(), ids=INTERRUPTIONS)
def test_any_other_run_is_done_again_with_its_seed(events, status, reason):
    first = f"touch tried; cat {write(Path('planned'), events)}; exit {status}"
    done = succeeded(series(f"echo $MLPTOOLS_SEED >> seeds; if [ -e tried ]; then {SEEDED}; else {first}; fi"))
    assert Path("seeds").read_text().split() == [str(*values("seed", RESULT))] * 2
    assert files() == [RESULT.name, SET_ASIDE.name] and reason in SET_ASIDE.read_text().splitlines()[-1]
    assert "no longer pass" not in done.stdout


@pytest.mark.parametrize(
    ("job", "options", "attempts", "why"),
    [
        (FIRST_HALF, [], 3, "was interrupted 3 times in a row"),
        (FIRST_HALF, ["--fail-fast"], 1, "was interrupted, and --fail-fast is given"),
        (f"head -n 20 {CLEAN}", [], 1, "failed before run_start"),
    ],
)
def test_a_series_that_ends_says_how_to_count_the_run_as_its_failed_one(job, options, attempts, why):
    job = f"if [ -e mended ]; then {SEEDED}; else {job}; fi"
    done = series(job, "--runs", 4, *options)
    assert done.returncode == 1 and why in done.stderr.splitlines()[-1] and len(files()) == attempts
    succeeded(run("sh", "-c", done.stderr.splitlines()[-1].rpartition("first do: ")[2]))
    Path("mended").touch()
    done = series(job, "--runs", 4)
    assert done.stderr.count("starting with seed") == 3 and f"FAIL {RESULT}" in done.stdout


def test_a_later_start_does_an_interrupted_run_with_its_seed():
    job = f"echo $MLPTOOLS_SEED >> seeds; if [ -e mended ]; then {SEEDED}; else {FIRST_HALF}; fi"
    assert series(job, "--fail-fast").returncode == 1
    Path("mended").touch()
    succeeded(series(job))
    assert Path("seeds").read_text().split() == [str(*values("seed", RESULT))] * 2


@pytest.mark.parametrize("is_said", [True, False], ids=["says so", "only its counts tell"])
def test_a_resumed_run_never_counts(is_said):
    events = llama_run()
    start = next(index for index, each in enumerate(events) if each["key"] == "run_start") + 1
    clock = [each | {"time_ms": events[start + 50]["time_ms"]} for each in events[start - 2 : start]]
    said = [event("resumed_from_checkpoint", True, samples_count=122880)] if is_said else []
    log = write(Path("planned"), [*events[: start - 2], *said, *clock, *events[start + 50 :]])
    done = series(f"cat {log}" + "; sleep 1000" * is_said, "--runs", 2)
    assert done.returncode == 1 and "resumed from a checkpoint, at 122880 samples" in done.stderr.splitlines()[-1]
    SET_ASIDE.rename(RESULT)
    assert "resumed from a checkpoint" in started_again().stderr.splitlines()[-1] and files() == [SET_ASIDE.name]


def test_a_step_that_loads_the_checkpoint_after_the_run_does_not_displace_it():
    succeeded(series(f"cat {write(Path('planned'), [*llama_run(), event('resumed_from_checkpoint', 5760)])}"))


@pytest.mark.parametrize(
    ("events", "words", "kept"),
    [
        (OUTCOMES["logged the accuracy NaN"], "eval_accuracy is NaN", RESULT),
        ([*SHORT_RUN, NAN_LOSS], "the training loss is NaN", SET_ASIDE),
    ],
)
def test_what_is_not_finite_is_said_at_once_and_stops_the_job_under_fail_fast(events, words, kept):
    job = f"cat {write(Path('planned'), events)}; sleep 1000"
    with half_way(job) as process:
        await_line(process.stdout, f"{RESULT}:{len(events)}: warning: {words}")
        process.terminate()
        assert "forecast" not in process.communicate()[1]
    done = series(job, "--out", "fast", "--runs", 2, "--fail-fast")
    assert done.returncode == 1 and f"cannot pass: {words}" in done.stderr and files("fast") == [kept.name]


@pytest.mark.parametrize(
    ("script", "status"),
    [
        (f"{SEEDED}; {MONITOR}", 0),
        (f"{{ {MONITOR}; }} > power.log 2>&1; {SEEDED}", 0),
        (f"{FIRST_HALF}; {MONITOR}; exit 3", 1),
        (f"{FIRST_HALF}; {MONITOR}", 1),
        (f"{FIRST_HALF}; echo {READING}; {MONITOR.replace('700 W', READING)}", 1),
    ],
    ids=["after a run", "with a file of its own", "after a crash", "after a crash under set +e", "that logs records"],
)
def test_a_monitor_that_a_script_leaves_running_is_stopped(script, status):
    assert series(script, "--runs", 2, "--fail-fast", env=SHORT_GRACE).returncode == status
    monitors = Path("monitors").read_text().split()
    assert len(monitors) == 2 - status and not any(map(is_alive, monitors))


def test_a_run_that_goes_on_after_its_script_is_not_stopped():
    succeeded(series(f"{{ {FIRST_HALF}; sleep 2; {SECOND_HALF}; }} &", env=SHORT_GRACE))
    assert RESULT.read_bytes() == CLEAN.read_bytes()


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("starter", [[], ["nohup"]], ids=["plain", "nohup"])
def test_the_jobs_signals_are_as_a_shell_leaves_them(starter, mode):
    def masks(*launcher):
        job = f"grep -E 'Sig(Ign|Blk)' /proc/self/status; cat {CLEAN}"
        found = re.findall(r"Sig\w+:\s+(\w+)", succeeded(run(*starter, *launcher, "bash", "-c", job)).stdout)
        # Two numbers are the C library's own, and its posix_spawn sets them.
        return [[number for number in signal.valid_signals() if int(mask, 16) >> number - 1 & 1] for mask in found]

    assert masks(*MLPTOOLS, *SERIES, "--mode", mode, "--") == masks() != []


def assert_is_repeated(reason):
    done = succeeded(series(f"cat {CLEAN}"))
    assert re.search(f"set aside, and no part of the result: {SET_ASIDE}: .*{reason}", done.stderr)
    assert files() == [RESULT.name, SET_ASIDE.name] and keys(SET_ASIDE)[-1] == "run_stop"
    assert RESULT.read_bytes() == CLEAN.read_bytes()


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
    assert "finished earlier" in started_again().stderr and files() == [RESULT.name]


def test_a_series_that_had_nothing_left_to_run_says_so_last():
    assert "nothing was run" not in succeeded(series(f"cat {CLEAN}")).stderr
    assert "nothing was run" in succeeded(started_again()).stderr.splitlines()[-1]


def test_what_a_job_leaves_running_is_named_and_ending_it_costs_no_run():
    with half_way(f"{FIRST_HALF}; {ABORTED_STOP}; sleep 1234 &") as process:
        await_line(process.stderr, "(sleep 1234)")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert files() == [RESULT.name]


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
    assert "finished earlier" in started_again().stderr and files() == [RESULT.name]


def test_a_record_that_is_filed_after_the_series_does_not_cost_its_run():
    series(f"{FIRST_HALF}; {ABORTED_STOP}")
    Path(f"{RESULT}.records").write_text(CLEAN.read_text().splitlines(True)[60])
    assert "finished earlier" in started_again().stderr and len(keys(RESULT)) == 51
    assert files() == [RESULT.name, f"{RESULT.name}.unprinted.1"]


def test_a_series_does_not_pass_on_files_that_are_gone():
    done = series(f"rm -f {RESULT}; {SEEDED}", "--runs", 2)
    assert done.returncode == 1 and f"something has deleted {RESULT};" in done.stderr


def test_a_series_needs_no_standard_streams():
    succeeded(run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *MLPTOOLS, *SERIES, "--", "cat", CLEAN))
    assert RESULT.read_bytes() == CLEAN.read_bytes()
