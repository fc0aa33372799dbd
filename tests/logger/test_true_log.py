"""Ordinary accidents around a run leave a log that is whole and true. Each test is a real process, without torch."""

import signal
import sys
from pathlib import Path

import pytest

from tests.helpers import LOG, keys, records, script, started, succeeded, values, wait_until
from tests.logger.jobs import in_run, is_clean, job, stops

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")]

WHOLE_RUN = "with llama.new_run() as run: run.start(); llama.train(run); run.stop()"


def test_a_seed_among_the_settings_is_the_one_applied():
    done = succeeded(job("with mlptools.Run('llama31_8b', hyperparameters={'seed': 42}) as run: print('is', run.seed)"))
    assert values("seed") == [42] and "is 42" in done.stdout
    done = succeeded(job("with mlptools.Run('llama31_8b', seed=7, hyperparameters={'seed': 42}): pass"))
    assert values("seed") == [7] and "7 is used" in done.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("numpy.random.seed(42)", "seed 42 is in use and not the logged seed, 5"),
        ("run.log('seed', 6)", "seed 6 is logged, but the run applied seed 5"),
        ("numpy.random.seed(run.seed)", ""),
    ],
)
def test_another_seed_than_the_logged_one_is_named(line, words):
    done = succeeded(in_run(line, "run.start()", "run.stop()", before="import numpy", options="seed=5, check='off'"))
    assert words in done.stderr and done.stderr.count("\n") == bool(words)


def test_a_second_job_neither_takes_the_live_log_nor_lends_it_a_success():
    second = f"mlptools.ssd_print('note', 'second')\n{WHOLE_RUN}"
    done = succeeded(in_run("run.start()", "run.accuracy(9.0, samples_count=1)", f"other_process({second!r})"))
    assert stops() == [("aborted", None)] and values("eval_accuracy") == [9.0]
    assert stops(f"{LOG}.parallel-1") == [("success", None)] and values("note", f"{LOG}.parallel-1") == ["second"]
    assert "another job is writing" in done.stderr and not Path(f"{LOG}.1").exists()


def test_a_live_log_of_ssd_print_is_not_set_aside_but_a_killed_one_is():
    source = script("import mlptools, time; mlptools.ssd_print('seed', 1); print(flush=True); time.sleep(1000)", "a.py")
    with started(sys.executable, source) as process:
        wait_until(lambda: process.stdout.readline() == "\n")
        succeeded(job("whole_run()"))
        assert keys() == ["seed"] and is_clean(f"{LOG}.parallel-1")
    succeeded(job("whole_run()"))
    assert keys(f"{LOG}.1") == ["seed"] and is_clean()


def test_a_forked_child_that_outlives_a_killed_run_does_not_keep_its_file():
    try:
        in_run("run.start()", "fork_a_child_that_stays_until('end')", "os._exit(9)")
        succeeded(job("whole_run()"))
    finally:
        Path("end").touch()
    assert is_clean() and stops(f"{LOG}.1") == []


@pytest.mark.parametrize(
    "accident",
    [
        "subprocess.run(['sed', '-i', 's/closed/closed/', LOG], check=True)",
        "os.remove(LOG)",
        "os.rename(LOG, 'elsewhere')",
        "os.rename(LOG, 'rotated'); open(LOG, 'w').close()",
    ],
)
def test_a_file_that_is_replaced_or_deleted_is_noticed_and_ends_whole(accident):
    done = succeeded(in_run("run.start()", accident, "llama.train(run)", "run.stop()"))
    assert is_clean() and done.stderr.count("\n") == 1 and "during the run" in done.stderr


def test_a_file_that_is_emptied_is_noticed():
    done = succeeded(in_run("run.start()", "open(LOG, 'w').close()", "llama.train(run)"))
    assert "was cut short" in done.stderr and stops() == [("success", None)]


@pytest.mark.parametrize("path", ["/dev/null", "script.py/under-a-file"])
def test_the_check_and_the_status_need_no_file(path):
    done = succeeded(
        in_run("run.start()", "llama.train(run)", env={"COMPLIANCE_FILE": path, "MLPTOOLS_CHECK": "strict"})
    )
    assert '"status": "success"' in done.stdout.splitlines()[-1]


def test_the_early_check_counts_a_job_scripts_record_and_gives_the_files_line():
    succeeded(job("mlptools.ssd_print('cache_clear', True)"))
    done = succeeded(job("whole_run(cache_cleared=None)", arguments=['opt_name="sgd"']))
    line = next(record.line for record in records() if record.key == "opt_name")
    assert f"{LOG}:{line}: error" in done.stderr and "cache_clear" not in done.stderr


@pytest.mark.parametrize(
    ("move", "logs"),
    [
        ("log_file=f'run_{number}.log'", "run_{}.log"),
        ("log_file=f'{number}/run.log'", "{}/run.log"),
        ("log_file=os.mkdir(f'{home}/{number}') or os.chdir(f'{home}/{number}')", "{}/" + LOG),
    ],
)
def test_early_records_go_to_their_own_run(move, logs):
    body = f"mlptools.ssd_print('cache_clear', number + 1); whole_run(cache_cleared=None, {move})"
    succeeded(job("home = os.getcwd()", f"for number in range(3): {body}"))
    for number, log in enumerate(map(logs.format, range(3))):
        assert records(log)[0].value == number + 1 and keys(log)[1] == "init_start" and is_clean(log)
    assert values("cache_clear") == [1]


def test_a_job_scripts_record_follows_a_run_to_its_own_file():
    succeeded(job("mlptools.ssd_print('cache_clear', True)"))
    before = Path(LOG).read_bytes()
    succeeded(job("whole_run(cache_cleared=None, log_file='own.log')"))
    assert is_clean("own.log") and Path(LOG).read_bytes() == before


@pytest.mark.parametrize("second", ["second.log", LOG])
@pytest.mark.parametrize("flushes", [[], [2]])
def test_a_flush_counts_for_one_run_only(second, flushes):
    succeeded(job("mlptools.ssd_print('cache_clear', 1)"))
    succeeded(job("whole_run(cache_cleared=None, log_file='first.log')"))
    for flush in flushes:
        succeeded(job(f"mlptools.ssd_print('cache_clear', {flush})"))
    succeeded(job(f"whole_run(cache_cleared=None, log_file={second!r})"))
    assert (values("cache_clear", "first.log"), values("cache_clear", second)) == ([1], flushes)


@pytest.mark.parametrize("first", [LOG, "own.log"])
def test_a_file_that_was_given_to_mllog_is_kept_and_gets_every_record(first):
    early = f"from mlperf_logging import mllog; mllog.config(filename={first!r}); mlptools.mllogger.event('note')"
    succeeded(job(early, "whole_run(log_file='other.log')"))
    assert keys(first)[0] == "note" and Path(first).read_bytes() == Path("other.log").read_bytes()


@pytest.mark.parametrize(
    "giving",
    [
        "mllog.config(filename=LOG)",
        "mllog.config(filename=LOG); logging.config.dictConfig({'version': 1})",
        "mllog.get_mllogger().logger.addHandler(logging.FileHandler(LOG, 'w'))",
        "mllog.get_mllogger().logger.addHandler(logging.FileHandler(LOG, delay=True))",
        "mllog.get_mllogger().logger.addHandler(logging.FileHandler(LOG, 'w')); logging.config.dictConfig({'version': 1})",
    ],
)
def test_a_file_that_was_given_to_mllog_holds_each_record_once_and_no_second_run(giving):
    succeeded(
        job("import logging.config; from mlperf_logging import mllog; mlptools.Run", giving, "whole_run(); whole_run()")
    )
    assert is_clean() and is_clean(f"{LOG}.1") and keys() == keys(f"{LOG}.1") and keys().count("cache_clear") == 1
    assert b"\0" not in Path(LOG).read_bytes()


def test_a_setting_that_lands_in_the_run_before_is_named():
    done = succeeded(job("whole_run()", "mlptools.ssd_print('note')", "whole_run(log_file='next.log')"))
    assert "note was logged before entering, so it is in another run's log too" in done.stderr
    assert keys()[-1] == keys("next.log")[0] == "note"


def test_late_records_stay_with_their_run():
    late = "mlptools.ssd_print('eval_accuracy', 3.1, {'samples_count': 1}); run.log('late')"
    succeeded(job(WHOLE_RUN, late, "whole_run(log_file='next.log')"))
    assert keys()[-2:] == ["eval_accuracy", "late"] and is_clean("next.log")


def test_importing_run_is_enough_for_records_from_mllog_itself():
    early = "from mlperf_logging import mllog; mllog.get_mllogger().event(key='cache_clear', value=True)"
    succeeded(job("from mlptools import Run", early, "whole_run(cache_cleared=None)"))
    assert is_clean()


def test_a_spawned_worker_logs_to_the_runs_file():
    worker = "other_process('mlptools.ssd_print(\"from_worker\")')"
    done = succeeded(in_run("run.start()", worker, "llama.train(run)", options="log_file='own.log'"))
    assert "from_worker" in keys("own.log") and not Path(LOG).exists() and done.stderr == ""


def test_a_run_inside_another_is_refused():
    inner = ["try: whole_run(log_file='b.log')", "except mlptools.MlptoolsError as error: print(error)"]
    done = succeeded(in_run("run.start()", *inner, "llama.train(run)", "run.stop()"))
    assert "another Run is open" in done.stdout and is_clean() and not Path("b.log").exists()


QUIETEN = "for name in list(logging.root.manager.loggerDict): logging.getLogger(name).setLevel(logging.ERROR)"


def test_quietening_every_logger_does_not_end_the_log():
    done = succeeded(in_run(QUIETEN, "run.start()", "mlptools.mllogger.event('k')", "llama.train(run)", "run.stop()"))
    assert is_clean() and "k" in keys() and done.stdout == Path(LOG).read_text()


def test_a_script_can_still_silence_mllog_on_other_ranks():
    done = job("mlptools.mllogger", QUIETEN, "mlptools.mllogger.event('k')", env={"RANK": "1", "WORLD_SIZE": "2"})
    assert succeeded(done).stdout == ""


TERMINATE = "os.kill(os.getpid(), signal.SIGTERM); time.sleep(0.2)"


def test_sigterm_ends_the_process_and_leaves_the_log_as_it_was():
    assert in_run("run.start()", TERMINATE).returncode == -signal.SIGTERM and keys()[-1] == "run_start"


@pytest.mark.parametrize(("status", "cause"), [(0, "SIGTERM"), (143, "SystemExit")])
def test_a_handler_that_exits_leaves_an_aborted_run(status, cause):
    done = in_run(f"signal.signal(15, lambda *_: sys.exit({status}))", "run.start()", TERMINATE)
    assert done.returncode == status and stops() == [("aborted", cause)]


def test_a_native_librarys_handler_outlasts_the_run():
    native = "import ctypes; libc = ctypes.CDLL(None); libc.signal(15, libc.getpid)"
    succeeded(job(f"with llama.new_run(): {native}", TERMINATE))


def test_a_run_in_a_thread_draws_no_warning():
    done = succeeded(job("import threading; threading.Thread(target=whole_run).start()"))
    assert done.stderr == "" and is_clean()


@pytest.mark.parametrize(
    "variables",
    ["RANK=x", "WORLD_SIZE=0", "RANK=0 LOCAL_RANK=9 LOCAL_WORLD_SIZE=1", "RANK=0", "SLURM_STEP_NUM_TASKS=1"],
)
def test_a_launchers_odd_variables_stop_no_logging(variables):
    environment = dict(pair.split("=") for pair in variables.split())
    succeeded(job("mlptools.ssd_print('a'); mlptools.mllogger.event('b'); whole_run()", env=environment))
    assert keys()[:2] == ["a", "b"] and is_clean()


@pytest.mark.parametrize("source", ["whole_run()", "mlptools.ssd_print('run_start')"])
@pytest.mark.parametrize(("mode", "status"), [("off", 0), ("strict", 1)])
def test_ranks_without_a_group_do_not_look_synchronised(source, mode, status):
    done = job(source, env={"RANK": "0", "WORLD_SIZE": "2", "MLPTOOLS_CHECK": mode})
    assert done.returncode == status and "not synchronised" in done.stderr
    assert ("run_start" in done.stdout) != status


def test_a_value_that_is_too_large_is_warned_of_and_still_logged():
    done = succeeded(job("for size in (1000, 100_000): mlptools.ssd_print(f'k{size}', [0.5] * size)"))
    assert done.stderr.count("\n") == 1 and "k100000: the value is too large" in done.stderr and len(keys()) == 2


def test_an_integer_that_python_will_not_print_does_not_end_the_job():
    succeeded(job("mlptools.mllogger.event('k', 10**5000, {'n': 1})"))
    assert records()[0].meta("n") == 1
