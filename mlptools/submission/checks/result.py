"""The official package checker's verdict on one result folder."""

import os
from collections.abc import Iterator

from mlptools.check.findings import Finding, Rule, has_errors
from mlptools.spec import upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.checks.waivers import WAIVED, Waivers
from mlptools.submission.discover import SCALINGS, other_logs
from mlptools.submission.energy import POWER_FILES, check_power_folder
from mlptools.submission.load import Result
from mlptools.submission.rcp.check import Rcp, is_closed
from mlptools.text import clip, count, likewise, listing, show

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
    fix="Mend the cause; a log that crashes the checker is not tolerated as a failed run.",
)
SEEDS = Rule(
    "seeds",
    "error",
    why="Every closed run must log a seed, and no seed may be logged twice from one line of source.",
    fix="Draw a new seed for each run, and log it once; mlptools launch --runs does.",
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
    findings = [*misplaced(result), *_run_count(result), *_failed_runs(result)]
    if result.ruleset.checks_seeds and is_closed(result):
        faults = list(_seed_faults(result))
        if faults and waivers.seeds:
            findings.append(WAIVED.found(result.folder.path, f"seed check waived: {faults[0]}", key="seed"))
        else:
            is_from_failed_runs = {run.result.ok for run in result.runs if run.seed_fault} == {False}
            help = "A failed run is tolerated only if its seed can be read. Mend its log, or repeat it."
            for index, fault in enumerate(faults):
                own_help = help if is_from_failed_runs and index == 0 else None
                findings.append(SEEDS.found(result.folder.path, fault, key="seed", help=own_help))
    if not _only_repeats(result, rcp, findings):
        findings += _rcp(result, rcp)
    if has_errors(findings):  # then it is no comfort that a failed run would have been tolerated
        findings = [each for each in findings if (each.rule, each.severity) != (FAILED_RUNS.name, "warning")]
    return findings + waivers.findings


def _only_repeats(result: Result, rcp: Rcp, findings: list[Finding]) -> bool:
    """An RCP check that fails for want of runs, or of converged ones, adds nothing to the error about those."""
    errors = {finding.rule for finding in findings if finding.severity == "error"}
    unconverged = [run for run in result.runs if run.convergence is None or run.convergence.point is None]
    are_failed_runs = len(unconverged) > benchmark_named(result.benchmark).runs_dropped and not any(
        run.result.ok for run in unconverged
    )
    is_explained = RUN_COUNT.name in errors or (FAILED_RUNS.name in errors and are_failed_runs)
    if any(run.result.benchmark is None for run in result.runs):  # an empty or unreadable file
        is_explained |= not errors.isdisjoint((SEEDS.name, OFFICIAL_CRASH.name))
    return rcp.verdict == "fail" and rcp.mean is None and is_explained


def misplaced(result: Result) -> Iterator[Finding]:
    parent = os.path.basename(os.path.dirname(os.path.abspath(result.folder.path)))
    if result.ruleset.usage == "hpc" and result.folder.organisation and parent not in SCALINGS:
        message = f"an HPC result must lie under strong/ or weak/, not {clip(parent)}/"
        yield OFFICIAL_CRASH.found(result.folder.path, message, help="Move the folder.")


def _run_count(result: Result) -> Iterator[Finding]:
    required = upstream.required_runs(result.ruleset.usage, result.benchmark or "")
    found, is_weak = len(result.runs), result.folder.scaling == "weak"
    if required and result.is_official and (found < required or (found > required and not is_weak)):
        message = f"{found} of {required} runs" if found < required else f"{found} runs, expected exactly {required}"
        others = [clip(os.path.basename(log)) for log in other_logs(result.folder.path)] if found < required else []
        help = f"If {listing(others, most=3)} are runs, rename them." if others else None
        yield RUN_COUNT.found(result.folder.path, f"{message} (files named result_*.txt)", help=help)


def _failed_runs(result: Result) -> Iterator[Finding]:
    path, tolerated = result.folder.path, benchmark_named(result.benchmark).runs_dropped
    power_faults: dict[str, str] = {}
    if os.path.exists(power := os.path.join(path, "power")):
        power_faults, crash = check_power_folder(power, result.folder.logs)
        if crash:
            yield POWER_FILES.found(power, f"{crash}, which crashes the official checker")
            power_faults = {}
    failing = [run.name for run in result.runs if not run.result.ok or run.result.path in power_faults]
    is_tolerated = len(failing) <= tolerated and result.is_official and len(failing) < len(result.runs)
    for log, fault in power_faults.items():
        message = f"{fault}, which counts as a failed run; the limit is {tolerated}"
        yield POWER_FILES.found(log, message, severity="warning" if is_tolerated else "error")

    if crashing := [run.name for run in result.runs if run.crashes]:
        yield OFFICIAL_CRASH.found(path, f"{listing(crashing)} would crash the official checker")
    if failing and not is_tolerated and not (power_faults and all(run.result.ok for run in result.runs)):
        yield FAILED_RUNS.found(
            path, f"{count(len(failing), 'failed run')}, the limit is {tolerated}: {listing(failing)}"
        )
    elif is_tolerated and not crashing and (logs := [run.name for run in result.runs if not run.result.ok]):
        message = f"{listing(logs)} failed, which is tolerated; a failed run is dropped as the slowest"
        yield FAILED_RUNS.found(path, message, severity="warning")


def _seed_faults(result: Result) -> Iterator[str]:
    by_fault: dict[str, list[str]] = {}
    by_seed: dict[tuple[str, int], list[str]] = {}
    for run in result.runs:
        if run.seed_fault:
            by_fault.setdefault(run.seed_fault, []).append(run.name)
        for seed in run.seeds:
            by_seed.setdefault(seed, []).append(run.name)
    shared = {seed: list(dict.fromkeys(names)) for (_, seed), names in by_seed.items() if len(set(names)) > 1}
    doubled = list(dict.fromkeys(names[0] for names in by_seed.values() if len(names) > 1 and len(set(names)) == 1))
    for fault, names in by_fault.items():
        yield f"each of {listing(names)} {fault}" if len(names) > 1 else f"{names[0]} {fault}"
    for number, names in list(shared.items())[:1]:
        others = likewise(len(shared) - 1, "more seed")
        yield f"{len(names)} runs share seed {show(number)}: {listing(names)}{others}"
    if doubled:
        yield f"one seed is logged more than once in {listing(doubled)}; the official check counts that as sharing it"


def _rcp(result: Result, rcp: Rcp) -> Iterator[Finding]:
    path = result.folder.path
    if rcp.official_crash:
        help = "Mend the record if it is yours. mlptools score still gives the result."
        yield OFFICIAL_CRASH.found(path, f"the official RCP check would crash: {rcp.official_crash}", help=help)
    if rcp.waived:
        yield WAIVED.found(path, f"RCP failure waived: {rcp.explanation}")
    elif rcp.verdict == "fail":
        yield RCP.found(path, f"the RCP check fails: {rcp.explanation}")
    elif rcp.factor and rcp.factor > 1:
        help = "The score is multiplied by it from round 2.1 on."
        yield RCP.found(path, f"the RCP factor is {rcp.factor:.6g}: {rcp.explanation}", help=help, severity="note")
    for note in rcp.notes:
        yield RCP.found(path, note, help="mlptools follows the official checker.", severity="note")
