"""From flags to the options for folders."""

import argparse

from mlptools.check.options import CheckOptions
from mlptools.submission.load import SubmissionOptions


def submission_options(args: argparse.Namespace, logs: CheckOptions, with_course: bool = False) -> SubmissionOptions:
    return SubmissionOptions(
        logs=logs,
        rcp_bypass=getattr(args, "rcp_bypass", False),
        seed_checker_bypass=getattr(args, "seed_checker_bypass", False),
        rcp_bert_train_samples=args.rcp_bert_train_samples,
        jobs=args.jobs,
        with_course=with_course,
    )
