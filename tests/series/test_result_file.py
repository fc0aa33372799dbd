"""Whatever happens to the result file or its writer, it ends as `tee` would have left it without the fault."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from mlptools.errors import MlptoolsError
from mlptools.records.locks import is_live
from mlptools.series import result_file
from tests.helpers import cli, keys, succeeded, wait_until
from tests.series.jobs import (
    CLEAN,
    FIRST_HALF,
    RESULT,
    SECOND_HALF,
    SERIES,
    await_line,
    files,
    half_way,
    holds,
    started_again,
    tee_process_of,
    waiting_for,
)

pytestmark = pytest.mark.slow

LINES = CLEAN.read_text().splitlines(keepends=True)
OUTPUT = "".join(["hello\n", *LINES[:50], "half way\n", *LINES[50:], "bye\n"])


def job(filing=""):
    return f"echo hello; {FIRST_HALF} {filing}; echo half way; {waiting_for('go')}; {SECOND_HALF} {filing}; echo bye"


JOBS = pytest.mark.parametrize("job", [job(), job('| tee -a "$COMPLIANCE_FILE"')], ids=["printed", "filed too"])


@pytest.fixture(autouse=True)
def no_spare_is_left(monkeypatch):
    Path("tmp").mkdir()
    os.environ["TMPDIR"] = os.path.abspath("tmp")
    monkeypatch.setattr("tempfile.tempdir", os.environ["TMPDIR"])
    yield
    assert os.listdir("tmp") == []


def finished(process):
    Path("go").touch()
    said = process.communicate()[1]
    assert process.returncode == 0, said
    return said


FAULTS = {
    "deleted": (RESULT.unlink, "was deleted", []),
    "deleted with its folder": (lambda: shutil.rmtree("out"), "was deleted", []),
    "replaced": (lambda: subprocess.run(["sed", "-i", "1d", RESULT]), "something else", ["foreign.1"]),
    "overwritten": (lambda: RESULT.write_text("notes\n"), "something else", ["foreign.1"]),
}


@JOBS
@pytest.mark.parametrize(("fault", "words", "suffixes"), FAULTS.values(), ids=FAULTS)
def test_a_fault_of_the_file_is_said_at_once_and_loses_nothing(job, fault, words, suffixes):
    with half_way(job) as process:
        fault()
        await_line(process.stderr, words)
        finished(process)
    assert RESULT.read_text() == OUTPUT
    assert files() == [RESULT.name, *(f"{RESULT.name}.{suffix}" for suffix in suffixes)]


def test_a_script_that_still_tees_to_the_result_is_told_so():
    Path("go").touch()
    done = succeeded(cli(*SERIES, "--", "bash", "-c", f"({job()}) | tee {RESULT}"))
    assert RESULT.read_text() == OUTPUT and "still tees" in done.stderr


@JOBS
def test_a_moment_in_which_no_file_can_grow(job):
    """A limit on the size of files stands in for full disks, under the result and its spare alike."""
    with half_way(f"{job}; {waiting_for('end')}") as process:
        wait_until(lambda: holds(RESULT, "half way"))
        tee_process = tee_process_of(process)
        before = resource.prlimit(
            tee_process, resource.RLIMIT_FSIZE, (RESULT.stat().st_size + 10, resource.RLIM_INFINITY)
        )
        Path("go").touch()
        await_line(process.stderr, f"cannot write to {RESULT}")
        resource.prlimit(tee_process, resource.RLIMIT_FSIZE, before)
        await_line(process.stderr, "lacks nothing")
        Path("end").touch()
        finished(process)
    assert RESULT.read_text() == OUTPUT and files() == [RESULT.name]


def test_a_file_that_cannot_be_completed_is_completed_by_the_next_start(monkeypatch):
    Path("out").mkdir()
    monkeypatch.setattr(result_file, "_LAST_WAIT_SECONDS", 0)
    file = result_file.ResultFile(str(RESULT))
    file.write(OUTPUT.encode())
    os.dup2(os.open("/dev/full", os.O_WRONLY), file._result.descriptor)
    monkeypatch.setattr(file, "_restore_if_changed", lambda: None)
    with pytest.raises(MlptoolsError, match=f"No space left on device. The output is in {os.path.abspath('tmp')}"):
        file.close()
    assert "finished earlier" in succeeded(started_again()).stderr
    assert RESULT.read_text() == OUTPUT and files() == [RESULT.name]


@pytest.mark.parametrize("fault", ["deleted", "replaced"])
def test_a_file_is_restored_even_if_its_spare_is_short(fault, messages):
    Path("out").mkdir()
    file = result_file.ResultFile(str(RESULT))
    os.dup2(os.open("/dev/full", os.O_WRONLY), file._spare.descriptor)
    file.write(OUTPUT.encode())
    file.flush()
    FAULTS[fault][0]()
    file.close()
    assert RESULT.read_text() == OUTPUT and "cannot write the spare copy" in messages[0]


@JOBS
def test_a_killed_tee_process_is_replaced(job):
    with half_way(job) as process:
        wait_until(lambda: holds(RESULT, "half way"))
        os.kill(tee_process_of(process), signal.SIGKILL)
        await_line(process.stderr, "was killed")
        finished(process)
    assert RESULT.read_text() == OUTPUT and files() == [RESULT.name]


@JOBS
def test_the_output_outlives_a_killed_launcher(job):
    with half_way(f"trap '' TERM; {job}") as process:
        process.kill()
        process.wait()
        Path("go").touch()
        wait_until(lambda: not is_live(str(RESULT)))
    assert "finished earlier" in succeeded(started_again()).stderr
    assert RESULT.read_text() == OUTPUT and files() == [RESULT.name]


def test_records_without_their_output_are_kept_but_not_accepted():
    Path("out").mkdir()
    shutil.copy(CLEAN, f"{RESULT}.records")
    Path("go").touch()
    done = succeeded(cli(*SERIES, "--", "bash", "-c", job()))
    assert RESULT.read_text() == OUTPUT and keys(f"{RESULT}.unprinted.1") == keys(CLEAN)
    assert f"is kept as {RESULT}.unprinted.1" in done.stderr
