"""Finished runs from published results, and what a follower would have seen of them along the way."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from compliance.compare import organisations
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.log import LogChecker
from mlptools.check.options import CheckOptions


class Run(NamedTuple):
    company: str
    path: Path
    log: ExaminedLog


def company_of(organisation: str) -> str:
    """Return one name for a company's several spellings, and for its partnerships."""
    company = re.split("[-_+]", organisation.lower())[0]
    return {"qct": "quanta"}.get(company, company)


def accepted_runs(roots: Iterable[Path], since: str) -> Iterator[Run]:
    """Yield each run that passes and was evaluated on the clock. One that was submitted twice comes once."""
    seen = set()
    for folder, usage, ruleset in (each for root in roots for each in organisations(root)):
        if usage != "training" or ruleset < since:
            continue
        for path in sorted(folder.glob("results/**/result_*.txt")):
            checker = LogChecker(str(path), CheckOptions(ruleset=ruleset, usage=usage))
            checker.read_file()
            passes, log = checker.finish().ok, checker.examined
            run = log.run
            if not (passes and run.status == "success" and run.minutes and run.evaluations) or run.clock in seen:
                continue
            seen.add(run.clock)
            if run.evaluations[0].time_ms < run.clock.stop_ms and run.evaluations[0].line < run.clock_records[1].line:
                yield Run(company_of(folder.name), path, log)
    if not seen:
        raise SystemExit("no accepted runs were found; give a folder such as training_5.1, or one that holds it")


def replay(run: Run, last_lines: Iterable[int]) -> Iterator[ExaminedLog]:
    """Yield a run's log as far as each of some lines, which must not fall. Each holds until the next is read."""
    checker = LogChecker(str(run.path), CheckOptions(ruleset=run.log.ruleset.version, usage=run.log.ruleset.usage))
    lines, done = run.path.read_bytes().split(b"\n"), 0
    for last in last_lines:
        checker.feed(b"".join(line + b"\n" for line in lines[done:last]))
        checker.so_far()
        done = last
        yield checker.examined


def table(heading: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """Return a table in Markdown."""
    heading = list(heading)
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:], ""])
