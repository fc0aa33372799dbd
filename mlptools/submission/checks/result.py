"""The official package checker's verdict on one result folder."""

import glob
import os
from collections.abc import Iterator

from mlptools.check.findings import Finding, Rule, has_errors
from mlptools.check.symptoms import Symptoms
from mlptools.runlog.model import read_what_is_there
from mlptools.spec import upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.checks.power_files import POWER_FILES, check_power_folder
from mlptools.submission.checks.seeds import SEEDS, seed_findings
from mlptools.submission.checks.waivers import WAIVED, Waivers
from mlptools.submission.load.discover import SCALINGS, is_leftover, other_logs
from mlptools.submission.load.energy import power_files
from mlptools.submission.load.results import Result
from mlptools.submission.rcp.check import Rcp, is_closed
from mlptools.text import clip, count, listing

RUN_COUNT = Rule(
    "run-count",
    "error",
    why="Each benchmark needs an exact number of result_*.txt files; HPC weak scaling needs at least that many.",
    fix="Add the missing runs. With too many, mlptools score names the ones to submit.",
)
FAILED_RUNS = Rule(
    "failed-runs",
    "error",
    why="One log may fail its check (four for unet3d) and is then dropped as the slowest, with a warning. "
    "More fail the result.",
    fix="See those logs' own findings.",
)
OFFICIAL_CRASH = Rule(
    "official-crash",
    "error",
    why="The official package checker stops with a traceback here, so the submission cannot pass it.",
    fix="Correct the cause; a log that crashes the checker is not tolerated as a failed run.",
)
RCP = Rule(
    "rcp",
    "error",
    why="A closed result may not converge much faster than the reference. One that is a little faster has its "
    "score multiplied by a factor, given as a note.",
    fix="Look for differences from the reference, or ask for references at this batch size. "
    "mlptools rules BENCHMARK --batch-size N prints the limits.",
    section="§13",
)


def official_findings(result: Result, rcp: Rcp, waivers: Waivers) -> list[Finding]:
    """Return what the official checker objects to in a result, with each cause once."""
    findings = Symptoms([*misplaced(result), *_read_as_pattern(result), *_run_count(result), *_failed_runs(result)])
    if result.ruleset.checks_seeds and is_closed(result):
        findings += seed_findings(result, waivers.seeds)
    of_rcp = Symptoms(_rcp(result, rcp))
    if rcp.verdict == "fail" and rcp.mean is None:
        causes = {finding.rule for finding in findings if finding.severity == "error"}
        of_rcp.claim(lambda _: not causes.isdisjoint(_causes_of_no_mean(result)))
    findings += of_rcp
    if has_errors(findings):  # then it is no comfort that a failed run would have been tolerated
        findings.claim(lambda each: (each.rule, each.severity) == (FAILED_RUNS.name, "warning"))
    return findings + waivers.findings


def _causes_of_no_mean(result: Result) -> Iterator[str]:
    """Yield the rules whose errors would explain why the RCP check has no mean to compare."""
    yield RUN_COUNT.name
    unconverged = [run.result.ok for run in result.runs if run.convergence is None or run.convergence.point is None]
    if len(unconverged) > benchmark_named(result.benchmark).runs_dropped and not any(unconverged):
        yield FAILED_RUNS.name
    if any(run.result.benchmark is None for run in result.runs):  # an empty or unreadable file
        yield from (SEEDS.name, OFFICIAL_CRASH.name)


def misplaced(result: Result) -> Iterator[Finding]:
    parent = os.path.basename(os.path.dirname(os.path.abspath(result.folder.path)))
    if result.ruleset.has_weak_scaling and result.folder.organisation and parent not in SCALINGS:
        message = f"an HPC result must lie under strong/ or weak/, not {clip(parent)}/"
        yield OFFICIAL_CRASH.found(result.folder.path, message, help="Move the folder.")


def _read_as_pattern(result: Result) -> Iterator[Finding]:
    """The official checker globs a result's path without escaping it, so some names make it miss the logs."""
    folder = result.folder
    if folder.organisation is None:
        return
    above = os.path.dirname(os.path.abspath(folder.organisation))
    path = os.path.relpath(folder.path, above)
    found = len(glob.glob(os.path.join(glob.escape(above), path, "result_*.txt"), recursive=True))
    names = [clip(name) for name in path.split(os.sep) if glob.escape(name) != name]
    if names and found != len(glob.glob(os.path.join(glob.escape(folder.path), "result_*.txt"))):
        message = f"the official checker reads the brackets or wildcards in {listing(names)} as a pattern"
        help = "Rename it without [, ], * and ?. A system's file takes the name of its folder."
        yield OFFICIAL_CRASH.found(folder.path, f"{message}, and so finds {count(found, 'log')}", help=help)


def _run_count(result: Result) -> Iterator[Finding]:
    required = upstream.required_runs(result.ruleset.usage, result.benchmark or "")
    found, is_weak = len(result.runs), result.is_weak_scaling
    if required and result.has_official_rules and (found < required or (found > required and not is_weak)):
        message = f"{found} of {required} runs" if found < required else f"{found} runs, expected exactly {required}"
        others = [clip(os.path.basename(log)) for log in _finished_runs(result.folder.path)] if found < required else []
        help = f"If {listing(others, most=3)} are runs, rename them." if others else None
        yield RUN_COUNT.found(result.folder.path, f"{message} (files named result_*.txt)", help=help)


def _finished_runs(folder: str) -> list[str]:
    """Return the logs under other names that renaming could make runs of a result."""
    logs = [log for log in other_logs(folder) if not is_leftover(log) and not log.endswith(".gz")]
    return [log for log in logs if read_what_is_there(log).is_finished]


def _failed_runs(result: Result) -> Iterator[Finding]:
    path, tolerated = result.folder.path, benchmark_named(result.benchmark).runs_dropped
    power_faults: dict[str, str] = {}
    if os.path.exists(power := os.path.join(path, "power")):
        power_faults, crash = check_power_folder(power, result.folder.logs)
        if crash:
            yield POWER_FILES.found(power, f"{crash}, which crashes the official checker")
            power_faults = {}
    failed_logs = [run.name for run in result.runs if not run.result.ok]
    failing = [run.name for run in result.runs if not run.result.ok or run.result.path in power_faults]
    is_tolerated = len(failing) <= tolerated and result.has_official_rules and len(failing) < len(result.runs)
    yield from _power_failures(result, power_faults, tolerated, is_tolerated)
    if crashing := [run.name for run in result.runs if run.crashes]:
        yield OFFICIAL_CRASH.found(path, f"{listing(crashing)} would crash the official checker")
    if failed_logs and not is_tolerated:
        yield FAILED_RUNS.found(
            path, f"{count(len(failing), 'failed run')}, the limit is {tolerated}: {listing(failing)}"
        )
    elif is_tolerated and not crashing and failed_logs:
        message = f"{listing(failed_logs)} failed, which is tolerated; a failed run is dropped as the slowest"
        yield FAILED_RUNS.found(path, message, severity="warning")


def _power_failures(result: Result, faults: dict[str, str], limit: int, is_tolerated: bool) -> Iterator[Finding]:
    passing = {run.result.path for run in result.runs if run.result.ok}
    for log, fault in faults.items():
        message = f"{fault}, which counts as a failed run; the limit is {limit}"
        stops = log in passing and not power_files(log, "node")
        help = f"{POWER_FILES.fix} The official summarizer stops on a run that has no node_*.txt." if stops else None
        yield POWER_FILES.found(log, message, help=help, severity="warning" if is_tolerated else "error")


def _rcp(result: Result, rcp: Rcp) -> Iterator[Finding]:
    path = result.folder.path
    if rcp.official_crash:
        help = "Correct the record if it is yours. mlptools score still gives the result."
        yield OFFICIAL_CRASH.found(path, f"the official RCP check would crash: {rcp.official_crash}", help=help)
    if rcp.waived:
        yield WAIVED.found(path, f"RCP failure waived: {rcp.explanation}")
    elif rcp.verdict == "fail":
        yield RCP.found(path, f"the RCP check fails: {rcp.explanation}")
    elif rcp.factor and rcp.factor > 1:
        help = "The score is multiplied by it from round 2.1 on."
        yield RCP.found(path, f"the RCP factor is {rcp.factor:.6g}: {rcp.explanation}", help=help, severity="note")
    for note in rcp.notes:
        yield RCP.found(path, note, help="The verdict is found as the official checker finds it.", severity="note")
