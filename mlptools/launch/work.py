"""What a rank runs, and how it tells the launcher how that went."""

import contextlib
import functools
import os
import pickle
import re
import signal
import sys
import time
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mlptools import environment, messages
from mlptools.distributed.meeting import meet
from mlptools.distributed.ranks import current_group
from mlptools.distributed.setup import MEETING_SECONDS, cleanup_dist, setup_dist
from mlptools.distributed.torch_group import live_distributed
from mlptools.errors import LaunchError, MlptoolsError
from mlptools.launch.full_disk import retry_while_full
from mlptools.launch.tee_process import Transcript
from mlptools.records.record import TOKEN
from mlptools.text import printable

_GRACE_SECONDS = 30  # as torchrun and Slurm give
_WAIT_FOR_PEER_SECONDS = 3
_WAIT_FOR_ROOM_SECONDS = 60
_LOST_PEER = (
    r"(?i)by peer|connection (was likely )?closed|broken pipe|its store has gone|rank 0 says why|ncclRemoteError"
)


class Function(NamedTuple):
    """A function to call on each rank, with its arguments, and the device for its process group."""

    call: "functools.partial[Any]"
    device: str | None

    def run(self) -> Any:
        """Call the function inside a process group, and return its result.

        The group is left standing on an error, so that this rank's report is older than its peers'.
        """
        setup_dist(device=self.device)
        _wait_until_all_are_connected()
        try:
            result = self.call()
        except SystemExit as error:
            if error.code:
                raise
            result = None
        cleanup_dist()
        return result


def _wait_until_all_are_connected() -> None:
    """Wait in the store, since a rank that ends its group while a peer is still connecting makes that peer fail."""
    group, store = current_group(), live_distributed().distributed_c10d._get_default_store()
    meet(store, "mlptools-connected", group.rank, range(group.size), MEETING_SECONDS, "did not connect")


Command = Sequence[str]


class Observer:
    """Is told how a job goes. This one does nothing about it."""

    is_work_done = False  # then a job that is queued again ends at once

    def look(self) -> None:
        """Look at the job, again and again while it runs. To stop it, raise."""

    def on_queued(self, job_id: str, output: str) -> None:
        """Take note of a Slurm job, and of the file with its whole output."""

    def on_success(self) -> None:
        """Take note that all ranks have ended well. What they have left running may go on."""

    def announce(self, news: str) -> None:
        messages.info(news)


class Job(NamedTuple):
    """What goes with a command, beside its ranks and where they run."""

    variables: Mapping[str, str] = {}
    clears_caches: bool = False
    own_ranks: bool = False  # the command runs once, and starts the ranks itself
    transcript: Callable[[], Transcript] | None = None  # makes the keeper of the whole output, in another process
    is_captured: bool = False  # all stdout and stderr come to the launcher, as one stream
    is_trial: bool = False  # nothing of a local job is shown, and nothing is left running
    max_silence: float | None = None
    ignored_signals: tuple[int, ...] = ()
    is_detached: bool = False  # a local job does without this process's terminal
    observer: Observer = Observer()


def new_mark() -> str:
    """Return a text for the variables of a job's processes. It begins with the mark of any job that encloses it."""
    return f"{environment.read(environment.JOB_MARK)}{uuid.uuid4().hex}"


def grace_seconds() -> float:
    """Return the time between SIGTERM and SIGKILL, in which a rank can save a checkpoint."""
    text = os.environ.get(environment.GRACE_SECONDS) or str(_GRACE_SECONDS)
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text):
        raise MlptoolsError(f"{environment.GRACE_SECONDS} is {text!r}, expected a number of seconds")
    return float(text)


class RankFailure(NamedTuple):
    """When and how one rank failed."""

    time: float
    rank: int
    summary: str
    details: str = ""

    def quoting(self, output: bytes) -> "RankFailure":
        """Return the failure with the rank's last error in `output`, if it tells only of an exit status."""
        last = last_error(output, self.rank) if re.fullmatch(r"exited with status \d+", self.summary) else ""
        return self._replace(summary=f"{self.summary}: {last}") if last else self

    @property
    def has_only_lost_a_peer(self) -> bool:
        """Whether the rank failed only because it lost a peer, which is then the one to blame."""
        return bool(re.search(_LOST_PEER, self.summary))

    @property
    def is_conclusive(self) -> bool:
        """Whether to stop waiting for other failures. After a lost peer, that peer has a moment to report its own."""
        return not self.has_only_lost_a_peer or time.time() - self.time > _WAIT_FOR_PEER_SECONDS


def blame(failures: Sequence[RankFailure]) -> LaunchError:
    """Return the error for the earliest failure, preferring one that is more than the loss of a peer."""
    first = min(failures, key=lambda failure: (failure.has_only_lost_a_peer, failure.time))
    return LaunchError(
        f"rank {first.rank} {first.summary}" + (f"\n\n{first.details}" if first.details else ""), first.rank
    )


def exit_failure(rank: int, status: int) -> RankFailure:
    """Return the failure of a rank that ended with `status`, which is negative for a signal, as in subprocess."""
    if status < 0:
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        return RankFailure(time.time(), rank, f"was killed by {name}")
    return RankFailure(time.time(), rank, f"exited with status {status}")


def last_error(output: bytes, rank: int) -> str:
    """Return the last line that looks like an exception, else the last line. torch labels those of other ranks."""
    own = re.sub(rf"(?m)^\[rank{rank}\]: ?|^\[rank\d+\]:.*", "", output.decode(errors="replace"))
    lines = [line.strip() for line in own.splitlines() if line.strip() and TOKEN.decode() not in line]
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception|Interrupt)\b", line)]
    return printable((errors or lines or [""])[-1][:400])


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ")


class Reports:
    """The ranks' results, failures and process IDs, as files in a folder that they and the launcher can all see.

    It may be on a shared file system, so the ranks' reports are those that were there at the last `refresh`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listed: dict[str, list[int]] = {}  # the ranks that have made each kind of report

    def refresh(self) -> "Reports":
        """List the folder again."""
        self._listed = {}
        with contextlib.suppress(OSError):
            for rank, _, kind in (name.partition(".") for name in os.listdir(self._folder)):
                if rank.isdecimal():
                    self._listed.setdefault(kind, []).append(int(rank))
        return self

    def run_and_report(self, rank: int, work: Callable[[], Any], dumps: Callable[[Any], bytes] = pickle.dumps) -> None:
        """Run `work`, and save its result or its failure.

        On an error the process ends at once: ending its group might wait for the other ranks.
        """
        what_happened = "raised"
        try:
            result = work()
            what_happened = "returned a result that cannot be sent back:"
            self._write(f"{rank}.result", dumps(result))
        except BaseException as error:
            if self.is_requeueing():
                raise  # submitit reads the exit status
            summary = printable(f"{what_happened} {_described(error)}")
            self.fail(RankFailure(time.time(), rank, summary, traceback.format_exc().rstrip()))
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(1)

    def fail(self, failure: RankFailure) -> None:
        self._write(f"{failure.rank}.failure", pickle.dumps(failure))

    def announce(self, rank: int, news: str) -> None:
        self._write(f"{rank}.news", pickle.dumps(news))

    def note(self, rank: int, stage: Literal["started", "ended"]) -> None:
        """Record that a rank's command has started, or has ended well, though it may have left something running."""
        self._write(f"{rank}.{stage}", b"")

    def have_all(self, stage: Literal["started", "ended"], ranks: int) -> bool:
        return len(self._listed.get(stage, ())) == ranks

    def note_success(self) -> None:
        """Record that the job has done its work, which a requeue must then not repeat."""
        if not self.has_succeeded():
            self._write("success", b"")

    def has_succeeded(self) -> bool:
        return (self._folder / "success").exists()

    def news(self) -> Mapping[int, str]:
        return self._read("news")

    def begin(self, rank: int) -> bool:
        """Save this rank's process ID, and remove its earlier reports. Return whether the job was queued again."""
        has_run = (self._folder / f"{rank}.pid").exists()
        self._write(f"{rank}.pid", pickle.dumps(os.getpid()))
        for kind in ("started", "ended", "failure", "result"):
            (self._folder / f"{rank}.{kind}").unlink(missing_ok=True)
        return has_run

    def note_requeue(self, is_under_way: bool) -> None:
        """Record whether the job is being taken down to be queued again."""
        if is_under_way:
            self._write("requeue", b"")
        else:
            (self._folder / "requeue").unlink(missing_ok=True)

    def is_requeueing(self) -> bool:
        return (self._folder / "requeue").exists()

    def pids(self) -> Mapping[int, int]:
        return self._read("pid")

    def failures(self) -> Mapping[int, RankFailure]:
        return self._read("failure")

    def finished(self) -> set[int]:
        """Return the ranks that have saved a result."""
        return set(self._listed.get("result", ()))

    def results(self) -> dict[int, Any]:
        return {rank: self._result(rank) for rank in sorted(self.refresh().finished())}

    def _result(self, rank: int) -> Any:
        try:
            return pickle.loads((self._folder / f"{rank}.result").read_bytes())
        except Exception as error:
            cause = printable(_described(error))
            raise LaunchError(f"rank {rank} returned a result that cannot be unpickled: {cause}", rank) from error

    def _read(self, kind: str) -> dict[int, Any]:
        reports = {}
        for rank in sorted(self._listed.get(kind, ())):
            with contextlib.suppress(FileNotFoundError):  # a job that is queued again removes its reports
                reports[rank] = pickle.loads((self._folder / f"{rank}.{kind}").read_bytes())
        return reports

    def _write(self, name: str, data: bytes) -> None:
        draft = self._folder / f"{name}.tmp"
        retry_while_full(lambda: draft.write_bytes(data), _WAIT_FOR_ROOM_SECONDS)
        draft.replace(self._folder / name)


def thread_defaults(local_size: int) -> dict[str, str]:
    """Return the variables that give each rank one thread, as torchrun does, unless the user has set a number."""
    is_needed = local_size > 1 and "OMP_NUM_THREADS" not in os.environ
    return {"OMP_NUM_THREADS": "1", environment.DEFAULT_THREADS: "1"} if is_needed else {}
