"""How a submission is to be read and checked."""

from msgspec import Struct

from mlptools.check.options import CheckOptions


class SubmissionOptions(Struct, frozen=True, kw_only=True):
    logs: CheckOptions = CheckOptions()
    rcp_bypass: bool = False
    seed_checker_bypass: bool = False
    rcp_bert_train_samples: bool = False
    for_verdict: bool = False  # and not only for scores: the summarizer is never given the root's werror
    jobs: int | None = 1
    with_timeline: bool = False  # keep each run's blocks and evaluations
    with_pace: bool = False  # work out each run's `timing`, `progress` and `is_complete`
