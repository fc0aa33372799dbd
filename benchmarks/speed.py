"""mlptools beside mlperf-logging: python -m benchmarks.speed [ROUND_FOLDER]

ROUND_FOLDER holds organisations and is named as compliance.compare needs, such as training_5.1. Without it,
logs are generated.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec

import mlptools
from benchmarks.measure import MLPTOOLS, command, in_turns, row
from compliance import official
from compliance.compare import round_of
from compliance.make_samples import event, llama_run, write_result

_ENOUGH_LOGS = 2000


def generate(folder: Path) -> Path:
    """Like real logs, mostly console text and records that no rule reads."""
    for organisation in range(4):
        for system in range(6):
            runs = []
            for seed in range(10):
                lines: list = []
                for each in llama_run(seed, 50 + seed):
                    stats = event("tracked_stats", {"loss": 4.2, "throughput": 11.5}, each["time_ms"], step=seed)
                    lines += [each, stats, *["[rank 0] step 100 | loss 4.2 | lr 0.0008 | 11.5 samples/s"] * 8]
                runs.append(lines)
            write_result(folder / "training_6.1" / f"Org{organisation}", runs, f"system{system}")
    return folder / "training_6.1"


def many_logs(logs: list[Path], usage: str, ruleset: str, scratch: Path) -> None:
    check = [*MLPTOOLS, "check", "--ruleset", ruleset, "--usage", usage, "--jobs"]

    def only_decode() -> None:
        for log in logs:
            for part in log.read_bytes().split(b":::MLLOG ")[1:]:
                try:  # noqa: SIM105 (contextlib.suppress would double the time)
                    msgspec.json.decode(part.partition(b"\n")[0])
                except ValueError:
                    pass

    theirs, whole, loop, floor, start = in_turns(
        7,
        lambda: [official.log_verdict(log, ruleset, usage) for log in logs],
        command([*check, 1, *logs], scratch),
        lambda: [mlptools.check_log(log, ruleset, usage=usage) for log in logs],
        only_decode,
        command([*check, 1, logs[0]], scratch),
        least_seconds=2,
    )
    row(f"{len(logs)} logs, the whole command with --jobs 1", whole, theirs, "25x")
    row("  check_log in a loop", loop, theirs)
    row("  the limit: only read the bytes and decode the JSON", floor, theirs)
    row("  start-up: the command on one of them", start)
    enough = logs * -(-_ENOUGH_LOGS // len(logs))
    one, two = in_turns(9, command([*check, 1, *enough], scratch), command([*check, 2, *enough], scratch))
    row(f"{len(enough)} logs, --jobs 2 beside --jobs 1", two, one, "1.6x")


def one_log(logs: list[Path], usage: str, ruleset: str, scratch: Path) -> None:
    log = sorted(logs, key=lambda path: path.stat().st_size)[len(logs) // 2]
    arguments = [log, "--ruleset", ruleset, "--usage", usage]
    theirs = [sys.executable, "-m", "mlperf_logging.compliance_checker", *arguments]
    times = in_turns(61, command([*MLPTOOLS, "check", *arguments], scratch), command(theirs, scratch))
    row(f"The median log ({log.stat().st_size // 1000} kB), the whole command", *times, "1.25x")


def submission(organisation: Path, usage: str, ruleset: str, scratch: Path) -> None:
    copy = shutil.copytree(organisation, scratch / "copy", copy_function=shutil.copyfile)
    ours = [command([*MLPTOOLS, name, copy, "--ruleset", ruleset], scratch) for name in ("check", "score")]
    tools = ("package_checker", "result_summarizer")
    theirs = [
        command([sys.executable, "-m", f"mlperf_logging.{tool}", copy, usage, ruleset], scratch) for tool in tools
    ]
    times = in_turns(3, lambda: [run() for run in ours], lambda: [run() for run in theirs])
    row(f"Check, then score {organisation.name}", *times, "6x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--organisation", help="the one to check and score (default: the first)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = args.folder.resolve() if args.folder else generate(scratch)
        logs, round = sorted(folder.glob("*/results/**/result_*.txt")), round_of(folder)
        if not logs or round is None:
            parser.error(f"{folder} is not a folder such as training_5.1, with organisations in it")
        print(f"{'':<58} {'mlptools':>10} {'beside':>10} {'ratio':>8}  target")
        many_logs(logs, *round, scratch)
        one_log(logs, *round, scratch)
        submission(folder / (args.organisation or logs[0].relative_to(folder).parts[0]), *round, scratch)


if __name__ == "__main__":
    main()
