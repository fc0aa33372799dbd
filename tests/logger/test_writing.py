"""Records reach the file whole despite kills, threads and full disks. Each test is a real process, without torch."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import TESTS, keys, python, records, run, script, started, succeeded, wait_until

PROGRAM = TESTS / "logger/programs/writers.py"
pytestmark = pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")


@pytest.mark.slow
@pytest.mark.parametrize("attempt", range(4))
def test_sigkill_loses_no_record_whose_call_returned(attempt):
    with started(sys.executable, PROGRAM, "count_for_ever", stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: Path("returned").exists() and Path("returned").read_text())
        time.sleep(random.Random(attempt).random() / 5)
        process.kill()
        process.wait()
    values = [each.value for each in records()]
    assert values == list(range(1, len(values) + 1)) and len(values) >= int(Path("returned").read_text())


@pytest.mark.slow
def test_eight_ranks_with_threads_never_tear_a_line():
    command = [sys.executable, PROGRAM, "long_records_from_threads"]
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
    assert succeeded(python(PROGRAM, "no_room_for_a_while")).stderr.count("cannot write") == 1
    assert [each.value for each in records()] == list(range(6))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["pipe", "full", "import os; os.close(1)", "import sys; sys.stdout.close()"])
def test_a_broken_stdout_is_left_as_it_is_and_costs_the_file_nothing(fault):
    reader, writer = os.pipe()
    os.close(reader)
    look = "import os; print(os.path.realpath('/proc/self/fd/1'), file=open('stdout', 'a'))"
    with open("/dev/full" if fault == "full" else os.dup(writer), "w") as stdout:
        source = script(f"import mlptools; mlptools.mllogger; {fault if ' ' in fault else ''}\n{look}\n{FIVE}\n{look}")
        run(sys.executable, source, capture_output=False, stdout=stdout, stderr=subprocess.DEVNULL)
    os.close(writer)
    assert keys() == ["k"] * 5 and "/dev/null" not in Path("stdout").read_text()


@pytest.mark.slow
def test_a_backlog_is_not_copied_for_each_record():
    assert (
        int(
            succeeded(
                python(PROGRAM, "memory_of_a_record_after_many", env={"COMPLIANCE_FILE": "/dev/full"})
            ).stdout.split()[-1]
        )
        < 100_000
    )


def test_a_formatter_costs_the_run_neither_its_lock_nor_other_threads_records():
    succeeded(python(PROGRAM, "a_formatter_and_a_thread"))
    assert "from_thread" in keys()
