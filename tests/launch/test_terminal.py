"""A launched job keeps what a shell gives it. These tests type into a real interactive bash."""

import contextlib
import os
import pty
import select
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.helpers import MLPTOOLS, is_alive, wait_until
from tests.series.jobs import (
    ABORTED_STOP,
    CLEAN,
    FIRST_HALF,
    RESULT,
    SECOND_HALF,
    SERIES,
    SET_ASIDE,
    files,
    holds,
    waiting_for,
)

pytestmark = pytest.mark.slow

BOTH_WAYS = pytest.mark.parametrize("launch", [["launch"], SERIES], ids=["alone", "series"])


class Terminal:
    def __init__(self, keyboard, shell):
        self.keyboard, self.shell, self.screen = keyboard, shell, b""

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def launch(self, launch, job):
        Path("job.sh").write_text(f"echo $$ > pid\n{job}\n")
        self.type(f"{shlex.join([*MLPTOOLS, *launch])} -- bash job.sh\n")

    def until(self, condition):
        def look():
            while select.select([self.keyboard], [], [], 0)[0]:
                self.screen += os.read(self.keyboard, 2**16)
            return condition()

        wait_until(look)

    def shows(self, text):
        self.until(lambda: text.encode() in self.screen)

    def status(self):
        self.type("echo $? > status\n")
        self.until(lambda: holds("status", "\n"))
        return int(Path("status").read_text())


@pytest.fixture
def terminal():
    keyboard, device = pty.openpty()
    command = ["env", "--default-signal", "HISTFILE=", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
    with subprocess.Popen(command, stdin=device, stdout=device, stderr=device) as shell:
        os.close(device)
        yield (terminal := Terminal(keyboard, shell.pid))
        with contextlib.suppress(OSError):
            os.close(terminal.keyboard)
        shell.kill()


def is_suspended():
    return ") T " in Path(f"/proc/{int(Path('pid').read_text())}/stat").read_text()


@BOTH_WAYS
def test_a_password_can_be_typed(terminal, launch):
    terminal.launch(launch, f'read -s -p Password: word </dev/tty; echo "got $word"; cat {CLEAN}')
    terminal.shows("Password:")
    terminal.type("sesame\n")
    terminal.shows("got sesame")
    assert terminal.status() == 0


@BOTH_WAYS
def test_ctrl_z_suspends_the_job_and_fg_goes_on(terminal, launch):
    os.mkfifo("go")
    terminal.launch(launch, f"{FIRST_HALF}; echo half way; read < go; {SECOND_HALF}")
    terminal.shows("half way")
    terminal.type("\x1a")
    terminal.until(is_suspended)
    terminal.shows("Stopped")
    terminal.type("fg\n")
    Path("go").write_text("\n")
    assert terminal.status() == 0


def test_ctrl_c_reaches_the_job_once_and_its_run_is_set_aside(terminal):
    handler = f"echo INT >> signals; {ABORTED_STOP}; exit 0"
    traps = f"trap '{handler}' INT; trap 'echo TERM >> signals' TERM"
    terminal.launch(SERIES, f"{traps}; {FIRST_HALF}; echo half way; {waiting_for('never')}")
    terminal.shows("half way")
    terminal.type("\x03")
    terminal.shows("interrupted by Ctrl-C")
    assert terminal.status() == 130 and Path("signals").read_text() == "INT\n"
    assert files() == [f"{RESULT.name}.1"]


def test_a_series_outlives_its_terminal_and_does_the_run_again_that_the_hangup_has_ended(terminal):
    first = f"touch tried; {FIRST_HALF}; echo half way; {waiting_for('never')}"
    terminal.launch(SERIES, f"echo $PPID > launcher; if [ -e tried ]; then cat {CLEAN}; else {first}; fi")
    terminal.shows("half way")
    os.close(terminal.keyboard)
    terminal.keyboard = -1
    wait_until(lambda: not is_alive(int(Path("launcher").read_text())))
    assert RESULT.read_text() == CLEAN.read_text() and "SIGHUP" in SET_ASIDE.read_text()


@pytest.mark.parametrize("starter", ["timeout 1000", "setsid"])
def test_stopping_a_job_reaches_its_other_process_groups(terminal, starter):
    Path("inner.sh").write_text(f"trap 'touch saved; exit' TERM; echo $$ > inner; echo ready; {waiting_for('never')}")
    terminal.launch(["launch"], f"echo $PPID > launcher; {starter} bash inner.sh; echo end")
    terminal.shows("ready")
    os.kill(int(Path("launcher").read_text()), signal.SIGTERM)
    assert terminal.status() == 143 and Path("saved").exists() and not is_alive(int(Path("inner").read_text()))
