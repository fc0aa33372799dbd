"""What the tests of verdicts share."""

from mlperf_logging.benchmark_meta import get_allowed_benchmarks

from compliance import official

RECENT = [
    (ruleset, benchmark, division)
    for ruleset in official.recent_rounds()
    for benchmark in get_allowed_benchmarks("training", ruleset)
    for division in ("closed", "open")
]
