"""From flags to the options for folders, and to the checking of several."""

import argparse
from collections.abc import Callable

from mlptools.check.options import CheckOptions
from mlptools.check.summary import CheckSummary
from mlptools.submission.advice.known_logs import KnownLogs
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.organisation_cache import OrganisationCache
from mlptools.submission.load.results import OnProgress


def submission_options(args: argparse.Namespace, logs: CheckOptions, with_timeline: bool = False) -> SubmissionOptions:
    return SubmissionOptions(
        logs=logs,
        rcp_bypass=getattr(args, "rcp_bypass", False),
        seed_checker_bypass=getattr(args, "seed_checker_bypass", False),
        rcp_bert_train_samples=args.rcp_bert_train_samples,
        jobs=args.jobs,
        with_timeline=with_timeline,
    )


def folder_checker(args: argparse.Namespace, logs: CheckOptions, advance: OnProgress) -> Callable[[str], CheckSummary]:
    """Return a function that checks a folder, and compares its logs with earlier folders' and with --previous."""
    from mlptools.submission.check_folders import check_folder

    options, known, cache = submission_options(args, logs), KnownLogs(), OrganisationCache()
    if args.previous is not None:
        known.read_previous(args.previous, args.jobs)
    return lambda path: check_folder(path, options, advance, known, cache)
