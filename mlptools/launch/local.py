"""Ranks as processes on this machine, started by torch's elastic launcher."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mlptools.dist import rendezvous
from mlptools.dist.group import MEETING_SECONDS
from mlptools.dist.launchers import Placement
from mlptools.errors import MlptoolsError, import_extra, os_reason
from mlptools.host.settings import DEFAULTED_THREADS_VARIABLE
from mlptools.launch.handover import SavedFunction, save_function
from mlptools.launch.work import (
    GRACE_SECONDS,
    Command,
    Function,
    RankFailure,
    Reports,
    blame,
    exit_failure,
    signal_groups,
    thread_defaults,
)

_POLL_SECONDS = 0.02
_STOP_ON_EOF = f'read _; kill -s TERM -- "$@"; sleep {GRACE_SECONDS}; kill -s KILL -- "$@"'
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def run_locally(
    num_proc: int, work: Function | Command, start_method: str, variables: Mapping[str, str]
) -> dict[int, Any]:
    elastic = import_extra("torch.distributed.elastic.multiprocessing", "torch")
    # The store is here, as under torchrun, so that no rank has to find a free port.
    meeting = rendezvous.host_store(rendezvous.LOOPBACK, 0, MEETING_SECONDS)
    shared = {
        **variables,
        **meeting.as_variables(),
        **thread_defaults(num_proc),
        rendezvous.AGENT_STORE_VARIABLE: "True",
    }
    ranks = range(num_proc)
    environments = {rank: shared | Placement(rank, num_proc, rank, num_proc).as_torchrun_variables() for rank in ranks}

    with tempfile.TemporaryDirectory(prefix="mlptools-") as folder, _elastic_kept_in_check(elastic):
        reports = Reports(Path(folder))
        entry: Any
        arguments: dict[int, tuple[Any, ...]]
        if isinstance(work, Function):
            entry = _run_function
            function = save_function(work, Path(folder, "function")) if start_method == "spawn" else work
            arguments, tee = {rank: (function, reports, rank) for rank in ranks}, elastic.Std.NONE
        else:  # stderr is shown and kept, for the error's text
            entry, arguments, tee = work[0], dict.fromkeys(ranks, tuple(work[1:])), elastic.Std.ERR
        logs = elastic.DefaultLogsSpecs(log_dir=os.path.join(folder, "logs"), tee=tee)
        outlives_terminal = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN  # under nohup
        try:
            context = elastic.start_processes(
                "rank", entry, arguments, environments, logs, dict.fromkeys(ranks, ""), start_method
            )
        except OSError as error:
            raise MlptoolsError(f"cannot start {entry}: {os_reason(error)}") from None
        if outlives_terminal and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with _stopped_in_the_end(context):
            if failures := _watch(context, reports, is_command=not isinstance(work, Function)):
                raise blame(failures)
            context.wait(period=_POLL_SECONDS)
        return reports.results()


def _run_function(work: Function | SavedFunction, reports: Reports, rank: int) -> None:
    os.setsid()  # so that its own children can be stopped with it
    for number in _SIGNALS:  # a forked rank inherits the launcher's
        signal.signal(number, signal.SIG_DFL)
    if threads := os.environ.get(DEFAULTED_THREADS_VARIABLE):  # torch was imported before it was set
        sys.modules["torch"].set_num_threads(int(threads))
    reports.run_and_report(rank, work.run)


def _watch(context: Any, reports: Reports, is_command: bool) -> list[RankFailure]:
    """Until all have finished or one has failed. Elastic's own wait gives the rest 30 s, and loses who was first."""
    running, failures = set(context.pids()), []
    while running and (is_command or len(reports.finished()) < context.nprocs):
        for rank in sorted(running):
            if (status := _exit_status(context, rank)) is not None:
                running.remove(rank)
                if status or not is_command:
                    stderr = Path(context.stderrs[rank]) if is_command else None
                    failures.append(reports.failures().get(rank) or exit_failure(rank, status, stderr))
        if any(failure.is_conclusive for failure in failures):
            break
        time.sleep(_POLL_SECONDS)
    return failures


def _exit_status(context: Any, rank: int) -> int | None:
    """Asked of the process itself: the context would react to a failure as well as report it."""
    if hasattr(context, "subprocess_handlers"):
        status: int | None = context.subprocess_handlers[rank].proc.poll()
    else:
        status = context._pc.processes[rank].exitcode
    return status


@contextlib.contextmanager
def _stopped_in_the_end(context: Any) -> Iterator[None]:
    """If this process is killed, its end of the pipe closes, and the shell stops the ranks in its place."""
    groups, deputy = list(context.pids().values()), None
    try:
        command = ["/bin/sh", "-c", _STOP_ON_EOF, "mlptools", *(f"-{leader}" for leader in groups)]
        quiet = subprocess.DEVNULL
        deputy = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
        yield
    finally:
        with _signals_ignored():  # a second Ctrl-C must not cut the clean-up short
            signal_groups(groups, signal.SIGTERM)
            context.close(timeout=GRACE_SECONDS)
            signal_groups(groups, signal.SIGKILL)
            if deputy:
                deputy.kill()
                deputy.communicate()


@contextlib.contextmanager
def _signals_ignored() -> Iterator[None]:
    with _handlers_restored() as numbers:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        yield


@contextlib.contextmanager
def _handlers_restored() -> Iterator[tuple[signal.Signals, ...]]:
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.getsignal(number) for number in numbers}
    try:
        yield numbers
    finally:
        for number, handler in handlers.items():
            if handler is not None:
                signal.signal(number, handler)


@contextlib.contextmanager
def _elastic_kept_in_check(elastic: Any) -> Iterator[None]:
    """It installs signal handlers for good, raises its own exception for Ctrl-C, and narrates each kill."""
    narrators = [logging.getLogger(f"{elastic.__name__}.{name}") for name in ("api", "tail_log")]
    levels = [narrator.level for narrator in narrators]
    for narrator in narrators:
        narrator.setLevel(logging.CRITICAL)
    try:
        with _handlers_restored():
            yield
    except elastic.SignalException as error:
        raise KeyboardInterrupt if error.sigval == signal.SIGINT else SystemExit(128 + error.sigval) from None
    finally:
        for narrator, level in zip(narrators, levels, strict=True):
            narrator.setLevel(level)
