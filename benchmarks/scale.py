"""Time and memory on very large inputs, under a cap on memory: python -m benchmarks.scale [--only PART]

It needs Linux and 1.2 GB of disk. The part `logs` checks very long logs and very many. The part `rounds` runs
each command on a generated round and on one ten times its size, and fails if a command grows faster than that.
"""

import argparse
import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import MLPTOOLS
from compliance.make_samples import event, llama_run, text, write, write_result

_CAP_MIB, _CAP_MIB_FOR_ROUNDS = 150, 1024
_RESULTS_IN_A_ROUND, _ORGANISATIONS_IN_A_ROUND = 185, 20
_TIMES = 10
_NOISE = 1.3  # between two runs of one command on a shared machine


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_mib: float
    lines: list[str]


def large_log(path: Path, piece: str, repeats: int, place: int = -1) -> Path:
    events = llama_run()
    with path.open("w", newline="") as file:
        file.write(text(events[:place]))
        for _ in range(repeats // 1000):
            file.write(piece * 1000)
        file.write(text(events[place:]))
    return path


def many_logs(root: Path, count: int, pattern: str) -> Path:
    runs = [write(root.parent / f"source/{seed}", llama_run(seed, 50 + seed)) for seed in range(10)]
    for index in range(count):
        path = root / pattern.format(index=index, folder=index // 10)
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(runs[index % 10], path)
    return root


def generate_round(root: Path, results: int) -> Path:
    """Write a round of ten logs a result. In a larger one, there are more organisations and each is larger.

    Every tenth result holds the same logs as the first, on another machine. All other logs differ.
    """
    organisations = math.ceil(_ORGANISATIONS_IN_A_ROUND * math.sqrt(results / _RESULTS_IN_A_ROUND))
    for index in range(results):
        seeds = range(10) if index % 10 == 0 else range(10 * index, 10 * index + 10)
        runs = [llama_run(seed, 50 + seed / 1000) for seed in seeds]
        write_result(root / f"Org{index % organisations}", runs, f"system{index}", system_name=f"system{index}")
    return root


def cost_of(words: Sequence[object], cap_mib: int, cwd: Path) -> Cost:
    """Run a command of mlptools in one process. End the measurement if it cannot do its work under the cap."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (cap_mib * 2**20, cap_mib * 2**20))

    began, command = time.perf_counter(), [*MLPTOOLS, *map(str, words), "--jobs", "1"]
    with subprocess.Popen(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=cap
    ) as process:
        output = process.stdout.read().decode() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1) or "Traceback" in output:
        raise SystemExit(f"{words[0]} failed under a cap of {cap_mib} MiB:\n{output[-2000:]}")
    took = time.perf_counter() - began
    return Cost(took, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.splitlines())


def measure(label: str, path: Path) -> None:
    took, _, peak, lines = cost_of(["check", path, "--quiet"], _CAP_MIB, path.parent)
    outcome = lines[-1].split()[0].rstrip(":") if lines else "no output"
    print(f"{label:<42} {took:>6.2f} s {peak:>5.0f} MiB  {outcome}, {len(lines)} lines", flush=True)


def logs() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        log, console = Path(scratch, "large.log"), "[rank 0] step 100 | loss 4.2 | lr 0.0008 | 11.5 samples a second\n"
        measure("1 GiB of console text", large_log(log, console, 2**30 // len(console) + 1000))
        measure("A 60 MB progress-bar line", large_log(log, "\r 10%|###          |", 3_000_000))
        passing, failing = text([event("eval_start", samples_count=1)]), text([event("eval_start")])
        measure("100,000 records", large_log(log, passing, 100_000))
        measure("1,000,000 records", large_log(log, passing, 1_000_000))
        measure("1,000,000 failing records", large_log(log, failing, 1_000_000))
        measure("1,000,000 records before the run's own", large_log(log, passing, 1_000_000, place=0))
        measure("A folder of 25,000 logs", many_logs(Path(scratch, "logs"), 25_000, "{index}.log"))
        measure(
            "25,000 logs in 2,500 results", many_logs(Path(scratch, "results"), 25_000, "{folder}/result_{index}.txt")
        )


def commands_on(round: Path) -> dict[str, list[object]]:
    """Return the commands to measure. For --previous, every log of the round was in the round before."""
    previous = shutil.copytree(round, round.with_name(f"before-{round.name}"), copy_function=os.link)
    results = sorted(path.relative_to(round.parent) for path in round.glob("*/results/*/*"))
    return {
        "check, with the search for copied logs": ["check", round],
        "check --previous": ["check", round, "--previous", previous],
        "table --detailed": ["table", round, "--detailed", "--output", "table.csv"],
        "report": ["report", round],
        "compare, every result": ["compare", *results],
    }


def costs_of(commands: Sequence[Sequence[object]], cwd: Path) -> list[Cost]:
    return [cost_of(words, _CAP_MIB_FOR_ROUNDS, cwd) for words in commands]


def rounds() -> None:
    """Measure two commands at a time, each by its own processor time."""
    sizes, too_steep = (_RESULTS_IN_A_ROUND, _RESULTS_IN_A_ROUND * _TIMES), []
    headings = "".join(f"{f'{size * 10:,} logs':>19}" for size in sizes)
    print(f"{f'Processor time and peak, of {_CAP_MIB_FOR_ROUNDS} MiB':<42}{headings}   growth", flush=True)
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(2) as pool:
        scratch = Path(name)
        small, large = (commands_on(generate_round(scratch / str(size), size)) for size in sizes)
        measured = {label: pool.submit(costs_of, [small[label], large[label]], scratch) for label in small}
        for label, future in measured.items():
            one, ten = future.result()
            in_time, in_memory = ten.processor_seconds / one.processor_seconds, ten.peak_mib / one.peak_mib
            costs = "".join(f"{each.processor_seconds:>8.1f} s {each.peak_mib:>4.0f} MiB" for each in (one, ten))
            print(f"{label:<42}{costs}   {in_time:.1f}x time, {in_memory:.1f}x memory", flush=True)
            if in_time > _TIMES * _NOISE or in_memory > _TIMES:
                too_steep.append(label)
    if too_steep:
        sys.exit(f"These grow faster than their input: {'; '.join(too_steep)}")


def main() -> None:
    parts = {"logs": logs, "rounds": rounds}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=parts, help="(default: both parts)")
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
