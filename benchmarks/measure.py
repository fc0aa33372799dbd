"""Time things in turns, so that a noisy machine treats both sides alike."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

MLPTOOLS = [sys.executable, "-m", "mlptools"]


def in_turns(
    rounds: int, *actions: Callable[[], object], least_seconds: float = 0, prepare: Callable[[], object] = lambda: None
) -> list[float]:
    """Return each action's median seconds. `prepare` is called before each turn, off the clock.

    Quick actions are repeated for `least_seconds`, to meet as much of the noise as slow ones do.
    """
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds):
        for action, own in zip(actions, times, strict=True):
            prepare()
            began, repeats = time.perf_counter(), 0
            while not repeats or time.perf_counter() - began < least_seconds:
                action()
                repeats += 1
            own.append((time.perf_counter() - began) / repeats)
    return [statistics.median(own) for own in times]


def command(words: Sequence[object], cwd: Path) -> Callable[[], None]:
    """Status 1 is a verdict; anything worse, or a traceback, would make the time meaningless."""

    def run() -> None:
        done = subprocess.run(list(map(str, words)), cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if done.returncode not in (0, 1) or b"Traceback" in done.stderr:
            raise SystemExit(f"{' '.join(map(str, words[:4]))} failed:\n{done.stderr.decode()[-2000:]}")

    return run


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.2 else f"{value * 1e3:.1f} ms" if value >= 1e-3 else f"{value * 1e6:.2f} µs"


def row(work: str, ours: float, beside: float | None = None, target: str = "") -> None:
    comparison = f"{seconds(beside):>10} {beside / ours:>7.2f}x" if beside else " " * 19
    print(f"{work:<58} {seconds(ours):>10} {comparison}  {target}".rstrip(), flush=True)
