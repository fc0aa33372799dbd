"""mlptools beside mlperf-logging: python -m benchmarks.speed [ROUND_FOLDER]

ROUND_FOLDER holds organisations and is named as compliance.compare needs, such as training_5.1. Without it,
logs are generated. Each figure is the median of runs that take turns, and a ratio is the time beside it over ours.
"""

import argparse
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

import mlptools
from benchmarks import jobs
from benchmarks.measure import MLPTOOLS, command, in_turns, row
from compliance import official
from compliance.compare import round_of
from compliance.make_samples import event, llama_run, write_result
from mlptools.cli.arguments import positive

_LOGS_IN_A_ROUND, _RECORDS_IN_A_ROUND = 1800, 734_000  # of round 5.1
_PRINTED_MEGABYTES = 200
_LIMIT = "  the limit: only read and decode"


def generate(folder: Path) -> Path:
    """Like round 5.1's logs: about 400 records each, of which three in four are tracked_stats, and console text."""
    for organisation in range(4):
        for system in range(6):
            runs = []
            for seed in range(10):
                lines: list = []
                for each in llama_run(seed, 50 + seed):
                    lines.append(each)
                    for step in range(21) if each["key"] == "block_start" else ():
                        stats = {"train_step_time": 0.4282364845275879, "reduced_train_loss": 8.073261260986328}
                        lines.append(event("tracked_stats", stats, each["time_ms"] + step, step=step))
                        lines += ["[rank 0] step 100 | loss 4.2 | lr 0.0008 | 11.5 samples/s"] * 3
                runs.append(lines)
            write_result(folder / "training_6.1" / f"Org{organisation}", runs, f"system{system}")
    return folder / "training_6.1"


class Sample:
    """A round's folder of organisations, and the commands that both sides run on it."""

    def __init__(self, folder: Path, usage: str, ruleset: str, scratch: Path) -> None:
        self.folder, self.usage, self.ruleset, self.scratch = folder, usage, ruleset, scratch
        self.logs = sorted(folder.glob("*/results/**/result_*.txt"))
        self.records = sum(log.read_bytes().count(b":::MLLOG ") for log in self.logs)

    def ours(self, *words: object, jobs: int = 1) -> Callable[[], None]:
        options = ["--ruleset", self.ruleset, "--usage", self.usage, "--jobs", jobs]
        return command([*MLPTOOLS, *words, *options], self.scratch)

    def theirs(self, tool: str, *words: object) -> Callable[[], None]:
        return command([sys.executable, "-m", f"mlperf_logging.{tool}", *words], self.scratch)


def only_decode(logs: list[Path]) -> None:
    """Do the least that any checker must: read the bytes, and decode each record's JSON."""
    for log in logs:
        for part in log.read_bytes().split(b":::MLLOG ")[1:]:
            try:  # noqa: SIM105 (contextlib.suppress would double the time)
                msgspec.json.decode(part.partition(b"\n")[0])
            except ValueError:
                pass


def organisations(sample: Sample, turns: int) -> None:
    """Time check, table and report on the whole folder. The package checker takes one organisation a command."""
    copy, round = sample.scratch / "copy", (sample.usage, sample.ruleset)
    names = sorted({log.relative_to(sample.folder).parts[0] for log in sample.logs})
    checkers = [sample.theirs("package_checker", copy / name, *round) for name in names]

    def copy_afresh() -> None:
        """The official tools store their factors in the folder, and would find them there the next time."""
        shutil.rmtree(copy, ignore_errors=True)
        writable_copy(sample.folder, copy)

    check, two_cores, checker, table, summarizer, report, limit, start = in_turns(
        turns,
        sample.ours("check", copy),
        sample.ours("check", copy, jobs=2),
        lambda: [run() for run in checkers],
        sample.ours("table", copy, "--detailed", "--output", "ours.csv"),
        sample.theirs("result_summarizer", copy / "{*}", *round, "--csv", "theirs.csv"),
        sample.ours("report", copy),
        lambda: only_decode(sample.logs),
        sample.theirs("package_checker", "--help"),
        least_seconds=1,
        prepare=copy_afresh,
    )
    row(f"check, {len(names)} organisations, beside the package checker", check, checker, "50x")
    row(_LIMIT, limit, checker)
    row(f"  beside the checker less its {len(names)} start-ups", check, checker - len(names) * start)
    row("  --jobs 2 beside --jobs 1", two_cores, check, "1.6x")
    row("table --detailed beside the summarizer", table, summarizer, "50x")
    row(_LIMIT, limit, summarizer)
    row("report beside check", report, check)
    row(_LIMIT, limit, check)


def full_round(sample: Sample, turns: int) -> None:
    """Time check on the organisations repeated up to a real round's size, where start-up counts for less."""
    full = sample.scratch / "full"
    copies = math.ceil(min(_LOGS_IN_A_ROUND / len(sample.logs), _RECORDS_IN_A_ROUND / sample.records))
    for organisation in filter(Path.is_dir, sample.folder.iterdir()):
        for index in range(copies):
            writable_copy(organisation, full / f"{organisation.name}-{index}")
    logs = sorted(full.glob("*/results/**/result_*.txt"))
    one, two, limit = in_turns(
        turns, sample.ours("check", full), sample.ours("check", full, jobs=2), lambda: only_decode(logs)
    )
    row(f"check, {len(logs)} logs in results, --jobs 2 beside --jobs 1", two, one, "1.6x")
    row(f"  only read and decode {copies * sample.records:,} records, beside --jobs 1", limit, one, "under 3x")


def loose_logs(sample: Sample, turns: int) -> None:
    """Time the logs one by one. The official checker runs in a loop, and is not charged for its start-up."""
    logs, usage, ruleset = sample.logs, sample.usage, sample.ruleset
    theirs, whole, loop, limit = in_turns(
        turns,
        lambda: [official.log_verdict(log, ruleset, usage) for log in logs],
        sample.ours("check", *logs),
        lambda: [mlptools.check_log(log, ruleset, usage=usage) for log in logs],
        lambda: only_decode(logs),
        least_seconds=1,
    )
    row(f"{len(logs)} loose logs, the whole command", whole, theirs, "25x")
    row("  check_log in a loop", loop, theirs)
    row(_LIMIT, limit, theirs)


def one_log(sample: Sample, turns: int) -> None:
    """Time both whole commands on the log of median size."""
    log = sorted(sample.logs, key=lambda path: path.stat().st_size)[len(sample.logs) // 2]
    ours, theirs, start, limit = in_turns(
        turns,
        sample.ours("check", log),
        sample.theirs("compliance_checker", log, "--ruleset", sample.ruleset, "--usage", sample.usage),
        command([sys.executable, "-c", "import msgspec"], sample.scratch),
        lambda: only_decode([log]),
    )
    row(f"The median log ({log.stat().st_size // 1000} kB), the whole command", ours, theirs, "1.25x")
    row("  the limit: start Python, read and decode", start + limit, theirs)


def writable_copy(source: Path, target: Path) -> None:
    """Copy a folder without its permissions, as published results may be read-only."""
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)


def main() -> None:
    parts: dict[str, tuple[Callable[[Sample, int], None], int]] = {
        "organisations": (organisations, 3),
        "full-round": (full_round, 5),
        "loose": (loose_logs, 3),
        "one-log": (one_log, 41),
        "output": (lambda sample, turns: jobs.output(sample.scratch, _PRINTED_MEGABYTES, turns), 3),
        "events": (lambda sample, _: jobs.events(sample.scratch), 1),  # last, as it loads torch; it sets its own turns
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, metavar="ROUND_FOLDER")
    parser.add_argument("--only", action="append", choices=parts, help="(default: every part)")
    parser.add_argument("--turns", type=positive, help="for each median (default: from 3 to 41, by the part)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = args.folder.resolve() if args.folder else generate(scratch)
        round = round_of(folder)
        if round is None or not (sample := Sample(folder, *round, scratch)).logs:
            parser.error(f"{folder} is not a folder such as training_5.1, with organisations in it")
        size, records = sum(log.stat().st_size for log in sample.logs), sample.records
        print(f"{len(sample.logs)} logs, {size / 1e6:.0f} MB, {records:,} records; --jobs 1 unless a row says 2")
        print(f"{'':<58} {'mlptools':>10} {'beside':>10} {'ratio':>8}  target")
        for part, (measure, turns) in parts.items():
            if part in (args.only or parts):
                measure(sample, args.turns or turns)


if __name__ == "__main__":
    main()
