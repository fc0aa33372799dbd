"""Time and memory on very large inputs, under a cap of 150 MiB: python -m benchmarks.scale (Linux, 1.2 GB of disk)"""

import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measure import MLPTOOLS
from compliance.make_samples import event, llama_run, text, write

_CAP_BYTES = 150 * 2**20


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


def measure(label: str, path: Path) -> None:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (_CAP_BYTES, _CAP_BYTES))

    began = time.perf_counter()
    command = [*MLPTOOLS, "check", str(path), "--jobs", "1", "--quiet"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=cap)
    lines = process.stdout.read().decode().splitlines() if process.stdout else []
    _, _, usage = os.wait4(process.pid, 0)
    outcome = lines[-1].split()[0].rstrip(":") if lines else "no output"
    took = time.perf_counter() - began
    print(f"{label:<42} {took:>6.2f} s {usage.ru_maxrss / 1024:>5.0f} MiB  {outcome}, {len(lines)} lines", flush=True)


def main() -> None:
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


if __name__ == "__main__":
    main()
