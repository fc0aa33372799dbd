"""Check folders: a result, an organisation or a whole round."""

import glob
import os
from collections.abc import Collection

from msgspec import structs

from mlptools.check.findings import Finding, Verdict, by_severity, has_errors
from mlptools.check.options import check_options
from mlptools.check.summary import CheckSummary, FolderResult, Unchecked, check_logs
from mlptools.errors import CheckError
from mlptools.records.reader import StrPath, refuse_archive
from mlptools.spec import rounds
from mlptools.spec.rounds import Round
from mlptools.submission.advice import FolderTree, ScoredResult, SystemFiles, advice_on
from mlptools.submission.advice.known_logs import KnownLogs
from mlptools.submission.advice.reused_logs import resubmitted
from mlptools.submission.advice.skipped_checks import skipped_check
from mlptools.submission.checks.result import misplaced, official_findings
from mlptools.submission.checks.system_file import check_system_file
from mlptools.submission.checks.waivers import read_waivers, root_findings
from mlptools.submission.load.discover import Layout, Organisation, discover, file_names_in, walk
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.organisation_cache import OrganisationCache
from mlptools.submission.load.results import OnProgress, Result, read_layout
from mlptools.submission.load.system import read_system
from mlptools.submission.score.result import score_result
from mlptools.text import clip, listing, nearest


def check_submission(
    path: StrPath,
    ruleset: str | None = None,
    *,
    usage: str | None = None,
    werror: bool = False,
    rcps: StrPath | None = None,
    rcp_bypass: bool = False,
    seed_checker_bypass: bool = False,
    rcp_bert_train_samples: bool = False,
    jobs: int | None = 1,
) -> CheckSummary:
    """Return the official package checker's verdict (`.ok`), with `.logs` and `.folders`. Nothing is written.

    Raises CheckError if there is nothing to check.
    """
    options = SubmissionOptions(
        logs=check_options(ruleset, usage, werror=werror, rcps=rcps),
        rcp_bypass=rcp_bypass,
        seed_checker_bypass=seed_checker_bypass,
        rcp_bert_train_samples=rcp_bert_train_samples,
        jobs=jobs,
    )
    summary = check_folder(os.fspath(path), options, lambda _: None)
    if summary.unchecked and not (summary.logs and not summary.folders):
        raise CheckError(f"{summary.unchecked[0].path}: {summary.unchecked[0].reason}")
    return summary


def check_folder(
    path: str,
    options: SubmissionOptions,
    on_progress: OnProgress,
    known: KnownLogs | None = None,
    cache: OrganisationCache | None = None,
) -> CheckSummary:
    """Check whatever a folder holds. Folders that are checked with the same `known` logs are compared."""
    refuse_archive(path)
    options = structs.replace(options, for_verdict=True)
    layout = discover(path, options.logs.usage)
    if layout.loose:
        logs = [log for folder in layout.loose for log in folder.logs]
        summary = check_logs(logs, options.logs, options.jobs, on_progress)
        _add_the_rest(summary, path, layout, logs)
        return summary
    return judge(path, layout, read_layout(layout, options, on_progress, cache), options, known, cache)


def judge(
    path: str,
    layout: Layout,
    results: list[Result],
    options: SubmissionOptions,
    known: KnownLogs | None = None,
    cache: OrganisationCache | None = None,
) -> CheckSummary:
    """Return the verdict and the advice on each result and organisation that has been read."""
    judging = _Judging(options, known or KnownLogs(), cache or OrganisationCache())
    by_folder = {result.folder: result for result in results}
    for organisation in layout.organisations:
        judging.add_organisation(organisation, [by_folder[folder] for folder in organisation.results])
    for folder in layout.results:
        judging.add_lone_result(by_folder[folder])
    _add_the_rest(judging.summary, path, layout, [log for folder in layout.results for log in folder.logs])
    if all(map(_why_skipped, results)):
        judging.summary.add_unchecked(Unchecked(path, _why_nothing_is_checked(path, layout, results)))
    return judging.summary


class _Judging:
    """Gathers the verdicts on results and organisations in one summary."""

    def __init__(self, options: SubmissionOptions, known: KnownLogs, cache: OrganisationCache) -> None:
        self.summary = CheckSummary()
        self._options, self._known, self._cache = options, known, cache

    def add_organisation(self, organisation: Organisation, results: list[Result]) -> None:
        """Add each of an organisation's results, and then the whole, which fails if any of them does."""
        walked = walk(organisation.path)
        file_names = file_names_in(walked)
        folders = [self._add_result(result, file_names, []) for result in results]
        asked = self._options.logs.ruleset
        ruleset = results[0].ruleset if results else rounds.choose(asked, organisation.usage, [], None, False).ruleset
        findings = [*organisation.findings, *root_findings(organisation.path, ruleset)]
        findings += _system_findings(organisation, ruleset)
        logs = [run.result for result in results for run in result.runs]
        tree = FolderTree(organisation.path, True, walked, results, {log.path for log in logs})
        unreadable = [finding for log in logs if log.ruleset is None for finding in log.findings]
        findings += advice_on(tree, tree.path, findings + unreadable)
        whole = _folder(organisation.path, "organisation", findings, ruleset)
        if any(folder.verdict == "fail" for folder in folders):
            whole.verdict = "fail"
        whole.official = all(folder.official for folder in folders)
        self.summary.add_folder(whole)

    def add_lone_result(self, result: Result) -> None:
        """Add a result whose organisation is not checked whole, with what of that organisation bears on it."""
        system_file, organisation = result.folder.system_file, result.folder.organisation
        has_configs = any("config_filename" in run.log.settings for run in result.runs)
        file_names = self._cache.file_names(organisation) if organisation and has_configs else None
        findings = list(root_findings(organisation, result.ruleset)) if organisation else []
        findings += _check_systems([system_file], result.ruleset) if system_file else []
        self._add_result(result, file_names, findings)

    def _add_result(
        self, result: Result, file_names: Collection[str] | None, from_above: list[Finding]
    ) -> FolderResult:
        findings = _check_result(result, self._options, file_names, self._known)
        kind = "skipped" if _why_skipped(result) else "result"
        folder = _folder(result.folder.path, kind, from_above + findings, result.ruleset)
        folder.official = all(run.result.official for run in result.runs)
        self.summary.logs += [run.result for run in result.runs]
        self.summary.add_folder(folder)
        return folder


def _why_nothing_is_checked(path: str, layout: Layout, results: list[Result]) -> str:
    if not os.path.isdir(path):
        return "there is no such folder"
    if results:
        return f"no benchmark was checked: {_why_skipped(results[0])}"
    if layout.organisations:
        scaling = "<strong or weak>/" if layout.organisations[0].usage == "hpc" else ""
        return f"nothing to check: there is no results/<system>/{scaling}<benchmark> folder"
    return "nothing to check: it holds no logs"


def judge_each_alone(path: str, layout: Layout, results: list[Result]) -> CheckSummary:
    """Return the verdict on loose logs that have been read, each of which must pass by itself."""
    summary = CheckSummary()
    for run in (run for result in results for run in result.runs):
        summary.add_log(run.result)
    _add_the_rest(summary, path, layout, [log.path for log in summary.logs])
    return summary


def _add_the_rest(summary: CheckSummary, path: str, layout: Layout, logs: list[str]) -> None:
    """Add the findings on what lies outside any organisation and is none of the `logs`."""
    tree = FolderTree(path, False, walk(path, apart={each.path for each in layout.organisations}), [], set(logs))
    findings = layout.findings + advice_on(tree, path, layout.findings)
    summary.add_folder(_folder(path, "folder", findings), when=bool(findings))


def _check_result(
    result: Result, options: SubmissionOptions, file_names: Collection[str] | None, known: KnownLogs
) -> list[Finding]:
    if why := _why_skipped(result):
        return [*misplaced(result), skipped_check.found(result.folder.path, f"the official checker skips it: {why}")]
    waivers = read_waivers(result.folder, options)
    score = score_result(result, waivers.rcp)
    findings = official_findings(result, score.rcp, waivers)
    subject = ScoredResult(result, score, file_names, known.add(result), known.in_previous(result))
    advice = advice_on(subject, result.folder.path, findings)
    old = [run.result for run in result.runs if known.previous_holders(result, run.fingerprint)]
    for log in old:
        log.findings = _as_resubmitted(log.findings)
    return findings + (_as_resubmitted(advice) if old and len(old) == len(result.runs) else advice)


def _as_resubmitted(findings: list[Finding]) -> list[Finding]:
    """Say in each piece of advice that an earlier round has had the same logs."""
    return [
        each
        if each.severity == "error" or each.rule == resubmitted.name
        else structs.replace(each, message=f"{each.message} (resubmitted)")
        for each in findings
    ]


def _why_skipped(result: Result) -> str | None:
    name, benchmarks = result.folder.name, result.ruleset.benchmarks
    if result.folder.organisation is None or name in benchmarks or not result.has_official_rules:
        return None
    if having := rounds.rounds_with(name):
        hint = f"it is in {having[0].usage} {listing([each.version for each in having], most=20)}"
    else:
        meant = nearest(name, benchmarks) or (result.benchmark if result.benchmark in benchmarks else None)
        hint = f"the nearest is {meant}" if meant else f"those are {listing(benchmarks, most=20)}"
    return f"{clip(name)} is not a benchmark of {result.ruleset}; {hint}"


def _system_findings(organisation: Organisation, ruleset: Round) -> list[Finding]:
    paths = {folder.system_file for folder in organisation.results if folder.system_file}
    if ruleset.checks_system_fields:
        paths.update(glob.glob(os.path.join(glob.escape(organisation.path), "systems", "*.json")))
    return _check_systems(sorted(paths), ruleset) if paths else []


def _check_systems(paths: list[str], ruleset: Round) -> list[Finding]:
    findings = [finding for path in paths for finding in check_system_file(path, ruleset)]
    readable = {path: fields for path in paths if ruleset.checks_system_fields and (fields := read_system(path))}
    return findings + advice_on(SystemFiles(readable), os.path.dirname(paths[0]), findings)


def _folder(path: str, kind: str, findings: list[Finding], ruleset: Round | None = None) -> FolderResult:
    verdict: Verdict = "fail" if has_errors(findings) else "pass"
    usage, version = (ruleset.usage, ruleset.version) if ruleset else (None, None)
    return FolderResult(path, verdict, by_severity(findings), kind, usage, version)
