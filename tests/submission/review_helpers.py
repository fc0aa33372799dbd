"""A made-up submission that raises no question, and the advice on it."""

from pathlib import Path

import mlptools
from compliance.make_samples import START_MS, llama_run

ORG = Path("Org")
HOUR_MS = 3_600_000


def ten_runs(seeds=range(10), hours=range(10), **settings):
    return [
        llama_run(seed, 1 + index / 10, start_ms=START_MS + hour * HOUR_MS, **settings)
        for index, (seed, hour) in enumerate(zip(seeds, hours, strict=True))
    ]


def found(path=ORG):
    """Return the advice on a submission that passes."""
    summary = mlptools.check_submission(path)
    assert summary.ok
    return [(each.severity, each.rule, each.message) for each in summary.findings()]


def only(severity, rule):
    (finding,) = found()
    assert finding[:2] == (severity, rule)
    return finding[2]
