"""Fuzz the reader and engine against the official checker: python -m compliance.fuzz -max_total_time=600 -len_control=0

It needs atheris, and takes libFuzzer's options. An input picks a benchmark and edits its passing log.
"""

import functools
import json
import random
import sys
import tempfile
from pathlib import Path

import atheris
import yaml

with atheris.instrument_imports(include=["mlptools"]):
    import mlptools.check.explain.causes  # noqa: F401
    from mlptools.check.log import LogChecker
    from mlptools.check.options import CheckOptions
    from mlptools.errors import CheckError

from mlperf_logging.benchmark_meta import get_allowed_benchmarks

from compliance import official
from compliance.edits import edited
from compliance.make_samples import text
from compliance.solve import passing_log

BASES = [
    (ruleset, passing_log(ruleset, benchmark, division))
    for ruleset in official.recent_rounds()
    for benchmark in get_allowed_benchmarks("training", ruleset)
    for division in ("closed", "open")
]


def one_input(data: bytes) -> None:
    source = atheris.FuzzedDataProvider(data)
    ruleset, events = source.PickValueInList(BASES)
    seed, block_size = source.ConsumeUInt(2), source.ConsumeIntInRange(40, 20_000)
    log = edited(events, random.Random(seed)) if seed % 2 else text(events).encode()
    lines = log.split(b"\n")
    index, how = source.ConsumeIntInRange(0, len(lines) - 1), source.ConsumeIntInRange(0, 3)
    place = source.ConsumeIntInRange(0, len(lines[index]))
    payload, line = source.ConsumeBytes(source.remaining_bytes()), lines[index]
    as_value = line.replace(b'"value": ', b'"value": ' + payload + b', "old": ' * (seed % 4 < 2))
    as_metadata = line.replace(b'"lineno": 1', b'"lineno": 1, "note": ' + payload)
    lines[index] = (line[:place] + payload + line[place:], line + payload, as_value, as_metadata)[how]
    log = b"\n".join(lines)

    checker = LogChecker("fuzzed", CheckOptions(ruleset=ruleset, werror=seed % 8 == 0))
    try:
        for start in range(0, len(log), block_size):
            checker.feed(log[start : start + block_size])
            if seed % 16 == 1:
                checker.so_far()
        result = checker.finish()
    except CheckError as error:
        if "limit" not in str(error):
            raise
        return
    LOG.write_bytes(log)
    theirs = official.log_verdict(LOG, ruleset, werror=seed % 8 == 0)
    ours = "crash" if checker.crashes_official_checker else result.verdict
    has_cause = any(finding.severity == "error" for finding in result.findings)
    is_safe = all(finding.message.isprintable() for finding in result.findings)
    if ours != theirs or has_cause == result.ok or not is_safe:
        raise AssertionError(
            f"mlptools {ours}, official {theirs}, on {LOG}: {json.dumps(list(map(str, result.findings)))}"
        )


if __name__ == "__main__":
    # The official checker spends most of its time parsing the same few rule files again.
    parse_rules = functools.cache(yaml.load)
    yaml.load = lambda file, Loader: parse_rules(file.read(), Loader)
    LOG = Path(tempfile.mkdtemp(prefix="mlptools-fuzz-"), "last.log")
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
