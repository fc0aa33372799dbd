"""The official tools as an oracle. Those that take a folder write to it, so give them a copy."""

import contextlib
import csv
import io
import logging
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from mlperf_logging.compliance_checker import mlp_compliance

CRASH = "crash"

Kept = dict[str, Any]  # the summarizer's answers, by a result's place under results/


def recent_rounds() -> list[str]:
    """Return the installed Training rounds from 5.1 on, for which `solve` can make passing logs."""
    folders = os.listdir(os.path.dirname(mlp_compliance.__file__))
    versions = [name.removeprefix("training_") for name in sorted(folders) if re.fullmatch(r"training_[\d.]+", name)]
    return [version for version in versions if [int(part) for part in version.split(".")] >= [5, 1]]


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    root = logging.getLogger()
    level, handler = root.level, logging.NullHandler()
    root.addHandler(handler)
    root.setLevel(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        root.setLevel(level)
        root.removeHandler(handler)


def _attempt(call: Callable[[], Any]) -> Any:
    mlp_compliance.enqueued_configs.clear()  # a crash leaves the queue to the next log
    with _quiet():
        try:
            return call()
        except Exception:
            return CRASH


def _verdict(outcome: Any) -> str:
    return CRASH if outcome == CRASH else "pass" if outcome else "fail"


def log_verdict(path: Any, ruleset: str, usage: str = "training", werror: bool = False, config: str = "") -> str:
    checker = mlp_compliance.make_checker(usage, ruleset, True, werror)
    return _verdict(_attempt(lambda: checker.check_file(os.fspath(path), config or f"{usage}_{ruleset}/common.yaml")))


def root_flags(organisation: str) -> list[str]:
    """The words that bash makes of the root's package_checker_params, read by lines as the verify scripts read it."""
    path = Path(organisation, "package_checker_params")
    if not path.is_file():
        return []
    loop = r'while IFS= read -r entry; do printf "%s\n" --$entry; done'
    done = subprocess.run(["bash", "-c", loop], input=path.read_bytes(), capture_output=True, check=False)
    return os.fsdecode(done.stdout).split("\n")[:-1]


def counts_train_samples(organisation: Any) -> bool:
    return "--rcp-bert-train-samples" in root_flags(organisation)


def package_verdict(
    copy: Any,
    ruleset: str,
    usage: str = "training",
    rcp_bypass: bool = False,
    seed_bypass: bool = False,
    bert: bool = False,
) -> str:
    """The package checker's verdict with the verify script's flags. It only logs that, so this joins its two halves."""
    from mlperf_logging.package_checker import package_checker

    folder = os.fspath(copy)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            flags = [] if ruleset.startswith("0.") else root_flags(folder)
            given = package_checker.get_parser().parse_args([folder, usage, ruleset, *flags])
    except SystemExit:
        return CRASH
    rcp_bypass, seed_bypass = rcp_bypass or given.rcp_bypass, seed_bypass or given.seed_checker_bypass
    bert = bert or given.rcp_bert_train_samples

    def check() -> bool:
        systems = ruleset.startswith("0.") or package_checker.check_systems(folder, usage, ruleset)
        results = package_checker.check_training_result_files(
            folder, usage, ruleset, True, given.werror, rcp_bypass, bert, seed_bypass
        )
        return bool(systems and results)

    return _verdict(_attempt(check))


def rcp(copy: Any, ruleset: str, usage: str = "training", bert: bool = False, own: str | None = None) -> Any:
    """(passed, factor), or CRASH. Without set_scaling it would delete /scaling.json."""
    from mlperf_logging.rcp_checker import rcp_checker

    with open(own) if own else contextlib.nullcontext() as custom_rcps:
        found = _attempt(
            lambda: rcp_checker.check_directory(
                os.fspath(copy), usage, ruleset, False, bert, custom_rcps, rcp_pass="pruned_rcps", set_scaling=True
            )
        )
    return CRASH if found == CRASH else (bool(found[0]), float(found[2]))


def score(
    folder: Any, benchmark: str, ruleset: str, usage: str = "training", weak: bool = False, kept: Kept | None = None
) -> Any:
    """A dict of minutes and energy_joules, or for weak scaling of minutes, models and instance_scale; or CRASH.

    The summarizer's own answer goes into `kept`, for `tables`.
    """
    from mlperf_logging.result_summarizer import result_summarizer as summarizer

    def compute() -> dict[str, Any]:
        arguments = benchmark, "", summarizer._has_power(os.fspath(folder)), os.fspath(folder), usage, ruleset
        answer = getattr(summarizer, f"_compute_{'weak' if weak else 'strong'}_score_standalone")(*arguments)
        if kept is not None:
            kept[_place(folder)] = answer
        if not weak:
            return {"minutes": answer[0], "energy_joules": answer[1]}
        scores, _ = answer
        names = {"minutes": "time_to_train_all", "models": "number_of_models", "instance_scale": "instance_scale"}
        return {ours: scores.get(f"{benchmark}:{theirs}") for ours, theirs in names.items()}

    return _attempt(compute)


def _place(folder: Any) -> str:
    return os.fspath(folder).rpartition("/results/")[2]


def tables(copy: Any, ruleset: str, usage: str = "training", kept: Kept | None = None) -> dict[str, list[list[str]]]:
    """The rows of the summarizer's "plain" and "detailed" CSV, as far as it writes them before any crash.

    `copy` is an organisation's folder, or ROUND/{*}. A result in `kept` is not scored again, which is the slow part.
    """
    from mlperf_logging.result_summarizer import result_summarizer as summarizer

    def reusing(name: str) -> Any:
        compute = getattr(summarizer, name)
        return mock.patch.object(summarizer, name, lambda *given: (kept or {}).get(_place(given[3])) or compute(*given))

    with (
        tempfile.TemporaryDirectory() as scratch,
        reusing("_compute_strong_score_standalone"),
        reusing("_compute_weak_score_standalone"),
        mock.patch("sys.argv", ["summarizer", os.fspath(copy), usage, ruleset, "--csv", f"{scratch}/table.csv"]),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        _attempt(summarizer.main)
        files = {"plain": Path(scratch, "table.csv"), "detailed": Path(scratch, "table_detailed.csv")}
        return {kind: csv_rows(path.read_bytes().decode()) for kind, path in files.items() if path.exists()}


def csv_rows(text: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text, newline="")))
