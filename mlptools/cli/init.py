"""Make an organisation's folders and a system file, and list what is left to fill in. Nothing is overwritten."""

import argparse
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from mlptools.cli import PASSED, arguments
from mlptools.console import complain, write
from mlptools.errors import MlptoolsError
from mlptools.host.inventory import inventory
from mlptools.runlog.model import read_what_is_there
from mlptools.spec import rounds, upstream
from mlptools.spec.rounds import Round
from mlptools.spec.system_answers import SYSTEM_TYPES, unanswered
from mlptools.submission.load.discover import SCALINGS
from mlptools.submission.load.logged_system import logged_system
from mlptools.submission.pack import scaffold
from mlptools.text import count, listing, printable, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("organisation", metavar="ORG_DIR", help="the folder, named after your organisation")
    parser.add_argument("--system", required=True, metavar="NAME", help="names the system's file and its results")
    parser.add_argument(
        "--benchmark",
        action="append",
        default=[],
        metavar="NAME",
        help="a benchmark to make folders for; may be repeated",
    )
    parser.add_argument("--from-log", metavar="LOG", help="describe the system by a :::SYSJSON line, not this machine")
    parser.add_argument("--scaling", choices=SCALINGS, help="the kind of an HPC result (default: strong)")
    arguments.add_round(parser)


def run(args: argparse.Namespace) -> int:
    arguments.apply_settings(args)
    logged = logged_system(args.from_log) if args.from_log is not None else None
    benchmarks = args.benchmark or _benchmark_of(args.from_log)
    ruleset = scaffold.round_for(benchmarks, args.ruleset, args.usage)
    if args.scaling and not ruleset.has_weak_scaling:
        raise MlptoolsError(f"--scaling is for HPC's benchmarks, and this is {ruleset}")
    scaling = (args.scaling or "strong") if ruleset.has_weak_scaling else None
    places = scaffold.plan(args.organisation, args.system, benchmarks, scaling)

    for folder in scaffold.make_folders(places):
        _say(f"Made {folder}{os.sep}")
    if os.path.lexists(places.system_file):
        system = scaffold.read_kept_system(places.system_file)
        _say(f"Kept {places.system_file} as it is")
    else:
        names = {"submitter": os.path.basename(os.path.abspath(args.organisation)), "system_name": args.system}
        answers = names | (inventory() if logged is None else _accepted(logged, ruleset))
        scaffold.write_system(places.system_file, system := scaffold.with_every_field(answers))
        source = "this machine, which may not be the one that trains" if logged is None else args.from_log
        _say(f"Wrote {places.system_file} for {ruleset}, from {source}:")
        for field, value in answers.items():
            _say(f"  {field}: {value if isinstance(value, str) else show(value)}")
    for line in [*_fields_left(system, ruleset), *_steps_left(places, ruleset)]:
        _say(line)
    return PASSED


def _benchmark_of(log: str | None) -> list[str]:
    name = read_what_is_there(log).benchmark if log else None
    return [name] if name and rounds.rounds_with(name) else []


def _accepted(logged: dict[str, Any], ruleset: Round) -> dict[str, Any]:
    """Return a log's answers without a status that the round refuses, such as the "onprem" of earlier rounds."""
    if ruleset.checks_system_status and logged.get("status") not in (None, *upstream.system_fields().statuses):
        complain(f"the log's status, {show(logged['status'])}, is left out: {ruleset} does not accept it")
        return {field: value for field, value in logged.items() if field != "status"}
    return logged


def _fields_left(system: dict[str, Any], ruleset: Round) -> Iterator[str]:
    required, statuses = upstream.system_fields().required, upstream.system_fields().statuses
    left = dict.fromkeys([*unanswered(scaffold.with_every_field(system)), *(f for f in required if f not in system)])
    choices: dict[str, Sequence[str]] = {"division": ("closed", "open"), "system_type": SYSTEM_TYPES}
    choices["status"] = statuses if ruleset.checks_system_status else ()
    yield f"{count(len(left), 'field')} left to fill in:" if left else "No field is left to fill in."
    for field in left:
        hint = listing([show(each) for each in choices.get(field, ())], "or")
        yield f"  {field}: {hint}" if hint else f"  {field}"


def _steps_left(places: scaffold.Scaffold, ruleset: Round) -> Iterator[str]:
    if not places.result_folders:
        yield f"Add --benchmark for a result's folders; {ruleset} has {listing(ruleset.benchmarks, most=20)}."
    for benchmark, results in places.result_folders.items():
        if not os.listdir(code := places.code_folders[benchmark]):
            yield f"Put the code of {benchmark}, and a README with its run command, in {code}"
        if not os.listdir(results):
            runs = upstream.required_runs(ruleset.usage, benchmark)
            yield f"Run it: mlptools launch --runs {runs} --out {shlex.quote(results)} -- COMMAND"


def _say(line: str) -> None:
    write(f"{printable(line)}\n")
