"""A made-up submission, and its findings once they agree with the official verdict."""

import shutil
import tempfile
from pathlib import Path

import mlptools
from compliance import official
from compliance.make_samples import START_MS, event, llama_run, write, write_result

ORG = Path("Org")


def ten_runs(evaluations=15, **settings):
    return [llama_run(index, 50 + index, evaluations, **settings) for index in range(10)]


def result(runs=None, **options):
    return write_result(ORG, runs or ten_runs(), **options)


def remarks(**flags):
    """The folders' findings, once the verdict is shown to be the official one."""
    summary = mlptools.check_submission(ORG, "6.1.0", **flags)
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(ORG, Path(scratch, "Org"), symlinks=True)
        waivers = {"rcp_bypass": flags.get("rcp_bypass", False), "seed_bypass": flags.get("seed_checker_bypass", False)}
        assert summary.ok == (official.package_verdict(copy, "6.1.0", **waivers) == "pass")
    found = [finding for folder in summary.folders for finding in folder.findings if finding.severity != "note"]
    assert summary.ok != any(finding.severity == "error" for finding in found)
    return [(finding.severity, finding.rule, finding.message) for finding in found]


def only(**flags):
    (finding,) = remarks(**flags)
    return finding


def with_power(folder, skip=(), gap_after=None):
    for index in set(range(10)) - set(skip):
        seconds = [
            second for second in range(1, (50 + index) * 60) if gap_after is None or not 0 < second - gap_after < 60
        ]
        readings = [event("power_reading", 1000, START_MS + second * 1000) for second in seconds]
        marks = [event("power_measurement_start"), event("power_measurement_stop", None, readings[-1]["time_ms"])]
        write(
            folder / f"power/result_{index}/node_0.txt", [event("conversion_eff", 0.5), marks[0], *readings, marks[1]]
        )
        write(folder / f"power/result_{index}/sw_0.txt", [event("interconnect_power_est", 100)])
    return folder
