"""The logger in one process, without torch. Each test is a real process, as the logger is global."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import PROGRAMS, keys, python, records, run, script, started, succeeded, wait_until


@pytest.fixture(autouse=True)
def llama_is_importable_and_torch_is_not(tmp_path_factory):
    blocker = tmp_path_factory.mktemp("blocker")
    (blocker / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(blocker), str(PROGRAMS), os.environ.get("PYTHONPATH", "")])


CALLS = """
    import logging, os, sys, numpy
    from mlperf_logging import mllog
    if sys.argv[1] == "mllog":
        log = mllog.get_mllogger().event
        mllog.config(filename="mllog.log")
    else:
        import mlptools
        log = mlptools.ssd_print if sys.argv[1] == "ssd_print" else mlptools.mllogger.event
    def helper():
        log(key="deep", time_ms=1, stack_offset=2)
    for settings in ({}, {"root_dir": os.getcwd(), "default_namespace": "gpu", "default_clear_line": True}):
        mllog.config(**settings)
        for value in (None, "é\\n%s", 1e-5, float("nan"), 2**70, (1, [2]), {1: None}, numpy.float32(0.9), numpy.eye(2)):
            log("k", value, {"epoch_num": numpy.int64(3)}, time_ms=1)
        log(key="k", namespace="n", metadata={"lineno": 7}, time_ms=1.5, clear_line=False)
        log(key="k", metadata="not a dict", time_ms=1)
        helper()
"""


@pytest.mark.parametrize("way", ["ssd_print", "mllogger"])
def test_lines_match_mllogs_byte_for_byte(way):
    assert succeeded(python(CALLS, way)).stdout == succeeded(python(CALLS, "mllog")).stdout
    assert Path("mlperf_compliance.log").read_bytes() == Path("mllog.log").read_bytes() != b""


def test_the_file_is_made_at_the_first_record():
    source = """
        import os
        from mlperf_logging import mllog
        from mlptools import ssd_print, barrier, get_rank, broadcast_seeds, mllogger, mllog_const
        assert mllogger is mllog.get_mllogger() and os.listdir() == ["script.py"]
        os.environ["COMPLIANCE_FILE"] = "logs/run.log"
        mllogger.start(key=mllog_const.INIT_START)
        ssd_print(key=mllog_const.RUN_STOP, event_type=mllog_const.INTERVAL_END)
    """
    succeeded(python(source))
    assert [(each.event_type, each.metadata["lineno"]) for each in records("logs/run.log")] == [
        ("INTERVAL_START", 7),
        ("INTERVAL_END", 8),
    ]


def test_configuring_twice_never_doubles_a_record():
    source = """
        import logging, logging.config
        from mlperf_logging import mllog
        from mlptools import ssd_print, mllogger
        for name in ("mlperf_compliance.log", "./mlperf_compliance.log", "own.log", "own.log"):
            mllog.config(filename=name)
            ssd_print(key="a")
            mllogger.event(key="b")
        logging.disable(logging.INFO)
        ssd_print(key="c")
    """
    assert succeeded(python(source)).stdout.count(":::MLLOG") == 9
    assert (keys(), keys("own.log")) == (["a", "b"] * 4 + ["c"], ["a", "b"] * 2 + ["c"])


def test_a_users_own_logger_handlers_and_formats_are_used():
    source = """
        import logging
        from mlperf_logging import mllog
        from mlptools import ssd_print, mllogger
        mllogger.logger.handlers[0].setFormatter(logging.Formatter("rank 0 | %(message)s"))
        ssd_print(key="a")
        own = logging.getLogger("own")
        own.addHandler(logging.FileHandler("own.log"))
        mllog.config(logger=own)
        ssd_print(key="b")
    """
    assert succeeded(python(source)).stdout.startswith("rank 0 | :::MLLOG")
    assert (keys(), keys("own.log")) == (["a", "b"], ["b"])


def test_stdout_redirected_to_the_log_file_does_not_double():
    with open("mlperf_compliance.log", "w") as file:
        python("from mlptools import ssd_print; ssd_print('a'); ssd_print('b')", capture_output=False, stdout=file)
    assert keys() == ["a", "b"]


def test_no_value_is_lost():
    source = """
        import array, decimal, pathlib, numpy
        from mlptools import ssd_print, mllogger
        loop = []
        loop.append(loop)
        for log in (ssd_print, mllogger.event):
            for value in (numpy.bool_(True), numpy.longdouble(2), array.array("i", [1]), {numpy.int8(1): range(2)}):
                log(key="plain", value=value, metadata={"m": value})
            for value in (pathlib.PurePath("a"), 1j, loop, {(1, 2): 3}):
                log(key="text", value=value)
    """
    assert succeeded(python(source)).stderr.count("logged as its text") == 8
    assert [each.value for each in records()] == [
        True,
        2.0,
        [1],
        {"1": [0, 1]},
        "a",
        "1j",
        ["[[...]]"],
        {"(1, 2)": 3},
    ] * 2
    assert all(each.metadata["m"] == each.value for each in records() if each.key == "plain")


def test_ssd_print_appends_and_warns_of_an_earlier_run():
    helper = "from mlptools import ssd_print; ssd_print('cache_clear', True)"
    training = "from mlptools import ssd_print; ssd_print('seed', 1)"
    assert [("already holds a run" in python(source).stderr) for source in (helper, training, training)] == [
        False,
        False,
        True,
    ]
    assert keys() == ["cache_clear", "seed", "seed"]


def test_other_ranks_log_only_when_asked_and_read_no_value():
    source = """
        from mlptools import ssd_print
        class Tensor:
            def tolist(self): raise SystemExit("read")
        ssd_print(key="quiet", value=Tensor(), sync=False)
        ssd_print(key="init_start", all_ranks=True)
    """
    succeeded(python(source, env={"RANK": "3", "WORLD_SIZE": "4"}))
    assert keys() == ["init_start"]


RUN = "import llama\nwith llama.new_run() as run:\n    run.start()\n    llama.train(run)\n"


def test_a_run_passes_the_official_checker():
    done = succeeded(python(RUN + "    run.stop()"))
    assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass" and done.stderr == ""
    assert mlptools.check_log("mlperf_compliance.log", "6.1.0").findings == []
    for record in records():
        kind = (
            "INTERVAL_START"
            if record.key.endswith("_start")
            else "INTERVAL_END"
            if record.key.endswith("_stop")
            else "POINT_IN_TIME"
        )
        assert record.event_type == kind and Path(record.metadata["file"]).name in ("script.py", "llama.py")


def test_a_run_states_nothing_that_it_does_not_know():
    done = succeeded(python("import mlptools\nwith mlptools.Run('llama31_8b') as run: run.start()"))
    assert keys() == [
        "init_start",
        "submission_benchmark",
        "submission_division",
        "seed",
        "init_stop",
        "run_start",
        "run_stop",
    ]
    assert records()[-1].metadata["status"] == "aborted"
    assert "still missing" in done.stderr and "cache_clear" in done.stderr and "opt_adamw_beta_1" in done.stderr


def test_a_forgotten_stop_is_a_success_if_the_target_was_reached():
    succeeded(python(RUN))
    assert records()[-1].metadata["status"] == "success"


def test_a_stop_can_be_dated_back():
    succeeded(python(RUN + "    run.stop(time_ms=123)"))
    assert records()[-1].time_ms == 123


def test_epochs():
    source = """
        import mlptools
        with mlptools.Run("resnet", check="off") as run:
            run.start()
            with run.block(first_epoch_num=1, epoch_count=1), run.epoch(1):
                pass
            with run.evaluation(epoch_num=1.5):
                run.accuracy(0.5)
            run.stop(False)
    """
    succeeded(python(source))
    logged = [(each.key, each.meta("epoch_num")) for each in records()[-8:]]
    assert logged == [
        ("block_start", None),
        ("epoch_start", 1),
        ("epoch_stop", 1),
        ("block_stop", 1),
        ("eval_start", 1.5),
        ("eval_accuracy", 1.5),
        ("eval_stop", 1.5),
        ("run_stop", 1),
    ]


@pytest.mark.slow
def test_an_earlier_run_is_kept_under_another_name():
    for _ in range(3):
        succeeded(python(RUN))
    logs = sorted(Path().glob("mlperf_compliance.log*"))
    assert len({next(each.value for each in records(log) if each.key == "seed") for log in logs}) == 3
    assert all(mlptools.check_log(log, "6.1.0").ok for log in logs)


def test_two_runs_in_one_process_and_a_job_scripts_record():
    succeeded(python("from mlptools import ssd_print; ssd_print('cache_clear', 'by the job script')"))
    succeeded(python(RUN + RUN))
    assert (keys("mlperf_compliance.log.1").count("cache_clear"), keys().count("cache_clear")) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("by_a_job_script", [False, True])
def test_what_is_logged_just_before_a_run_stays_with_it(by_a_job_script):
    succeeded(python(RUN))
    earlier, before = Path("mlperf_compliance.log").read_bytes(), "from mlptools import ssd_print\n"
    if by_a_job_script:
        succeeded(python(before + "ssd_print('cache_clear', 'early')"))
    succeeded(python(RUN if by_a_job_script else before + "ssd_print('note', 'early')\n" + RUN))
    first_line = Path("mlperf_compliance.log").read_bytes().splitlines(keepends=True)[0]
    assert records()[0].value == "early" and Path("mlperf_compliance.log.1").read_bytes() == earlier + first_line


@pytest.mark.slow
def test_an_earlier_run_that_cannot_be_read_to_its_end_is_kept_too():
    succeeded(python(RUN))
    with open("mlperf_compliance.log", "a") as file:
        file.write("console output\n" * 100_000 + ":::MLLOG " + "[" * 1000 + "\n")
    earlier = Path("mlperf_compliance.log").read_bytes()
    succeeded(python(RUN))
    assert Path("mlperf_compliance.log.1").read_bytes() == earlier


def test_a_run_takes_mllogs_habits():
    succeeded(python(RUN + "    run.accuracy(9, metadata={'epoch_num': 7})\n    run.stop('aborted')"))
    assert (records()[-2].meta("epoch_num"), records()[-1].meta("status")) == (7, "aborted")


def test_an_exception_leaves_an_aborted_stop():
    done = python(RUN + "    with run.block(): 1 / 0")
    assert "ZeroDivisionError" in done.stderr and keys()[-2:] == ["block_start", "run_stop"]
    assert records()[-1].metadata["status"] == "aborted"


def test_sigterm_leaves_an_aborted_stop_and_still_ends_the_process():
    source = RUN + "    import os, time; os.kill(os.getpid(), 15); time.sleep(100)"
    assert python(source).returncode == -signal.SIGTERM
    assert (keys().count("run_stop"), records()[-1].metadata["status"]) == (1, "aborted")


def test_an_earlier_sigterm_handler_is_called_and_restored():
    source = "import os, signal\nhandler = lambda *_: print('mine')\nsignal.signal(15, handler)\n" + RUN
    source += "    os.kill(os.getpid(), 15)\n    run.stop()\nassert signal.getsignal(15) is handler"
    assert "mine" in succeeded(python(source)).stdout and keys().count("run_stop") == 1


@pytest.mark.slow
def test_a_child_that_is_terminated_does_not_abort_the_run():
    source = (
        RUN
        + """\
    import multiprocessing, time
    for _ in range(20):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(100,))
        child.start(); child.terminate(); child.join()
    time.sleep(1)
    run.stop()
"""
    )
    succeeded(python(source))
    assert [each.metadata["status"] for each in records() if each.key == "run_stop"] == ["success"]


@pytest.mark.parametrize(("mode", "status"), [("warn", 0), ("strict", 1)])
def test_a_doomed_run_is_known_before_the_clock_starts(mode, status):
    done = python(RUN, "opt_adamw_beta_2=0.999", env={"MLPTOOLS_CHECK": mode})
    assert done.returncode == status and "opt_adamw_beta_2 is 0.999, expected 0.95" in done.stderr
    assert ("run_start" in keys()) == (mode == "warn")


@pytest.mark.parametrize(
    "start", ["ssd_print(key='run_start')", "mllogger.start(key='run_start')", "check_so_far(strict=True)"]
)
def test_ssd_print_users_get_the_same_check(start):
    source = f"""
        from mlptools import *
        for key, value in dict(submission_benchmark="llama31_8b", submission_division="closed", opt_name="sgd").items():
            ssd_print(key, value)
        {start}
    """
    done = python(source, env={} if "check" in start else {"MLPTOOLS_CHECK": "strict"})
    assert "DoomedRunError" in done.stderr and 'opt_name is "sgd"' in done.stderr and "run_start" not in keys()


COUNTING = """
    import itertools, os
    from mlptools import ssd_print
    returned = os.open("returned", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for number in itertools.count(1):
        ssd_print(key="k", value=number, sync=False)
        os.pwrite(returned, b"%12d" % number, 0)
"""


@pytest.mark.slow
@pytest.mark.parametrize("attempt", range(4))
def test_sigkill_loses_no_record_whose_call_returned(attempt):
    with started(sys.executable, script(COUNTING), stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: Path("returned").exists() and Path("returned").read_text())
        time.sleep(random.Random(attempt).random() / 5)
        process.kill()
        process.wait()
    values = [each.value for each in records()]
    assert values == list(range(1, len(values) + 1)) and len(values) >= int(Path("returned").read_text())


@pytest.mark.slow
def test_eight_ranks_with_threads_never_tear_a_line():
    source = """
        import threading
        from mlptools import ssd_print, get_rank
        def log(thread):
            for number in range(60):
                ssd_print(key=f"{get_rank()}/{thread}/{number}", value="x" * 20_000, sync=False, all_ranks=True)
        for thread in range(4):
            threading.Thread(target=log, args=(thread,)).start()
    """
    command = [sys.executable, script(source)]
    ranks = [
        subprocess.Popen(command, env=os.environ | {"RANK": str(rank)}, stdout=subprocess.DEVNULL) for rank in range(8)
    ]
    assert [rank.wait() for rank in ranks] == [0] * 8
    assert len(set(keys())) == Path("mlperf_compliance.log").read_bytes().count(b"\n") == 8 * 4 * 60


FIVE = "from mlptools import ssd_print, mllogger\nfor log in [ssd_print] * 3 + [mllogger.event] * 2: log(key='k')"


@pytest.mark.parametrize("path", ["/dev/full", "script.py/under-a-file", "."])
def test_a_file_that_cannot_be_written_is_reported_once(path):
    done = succeeded(python(FIVE, env={"COMPLIANCE_FILE": path}))
    assert done.stdout.count(":::MLLOG") == 5 and done.stderr.count("\n") == 1 and "cannot write" in done.stderr


def test_records_reach_the_file_once_there_is_room_again():
    source = """
        import resource, signal
        from mlptools import ssd_print
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, -1))
        for number in range(5):
            ssd_print("k", number)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        ssd_print("k", 5)
    """
    assert succeeded(python(source)).stderr.count("cannot write") == 1
    assert [each.value for each in records()] == list(range(6))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["pipe", "full", "import os; os.close(1)", "import sys; sys.stdout.close()"])
def test_a_broken_stdout_is_reported_once(fault):
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full" if fault == "full" else os.dup(writer), "w") as stdout:
        source = script(f"import mlptools; mlptools.mllogger; {fault if ' ' in fault else ''}\n{FIVE}")
        done = run(sys.executable, source, capture_output=False, stdout=stdout, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr.count("\n"), keys()) == (
        0,
        1,
        ["k"] * 5,
    ) and "cannot write to stdout" in done.stderr


@pytest.mark.slow
def test_a_backlog_is_not_copied_for_each_record():
    source = """
        import sys, tracemalloc
        from mlptools import ssd_print
        for _ in range(200):
            ssd_print("k", "x" * 50_000)
        tracemalloc.start()
        grown = []
        for _ in range(5):
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            ssd_print("k")
            grown.append(tracemalloc.get_traced_memory()[1] - before)
        print(sorted(grown)[-2])
    """
    assert int(succeeded(python(source, env={"COMPLIANCE_FILE": "/dev/full"})).stdout.split()[-1]) < 100_000


def test_a_formatter_costs_the_run_neither_its_lock_nor_other_threads_records():
    source = """
        import logging, threading, mlptools
        from mlptools.records.locks import is_live
        mlptools.mllogger.logger.handlers[0].setFormatter(logging.Formatter("rank 0 | %(message)s"))
        with mlptools.Run("llama31_8b") as run:
            thread = threading.Thread(target=run.log, args=["from_thread"], daemon=True)
            thread.start(); thread.join(20)
            assert is_live("mlperf_compliance.log") and not thread.is_alive()
    """
    succeeded(python(source))
    assert "from_thread" in keys()
