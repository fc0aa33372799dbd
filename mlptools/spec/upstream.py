"""Everything that mlptools reads from the installed mlperf-logging, apart from running its rule files.

Some of it is not offered by that package, and is read from its source. A shape that is not expected is an error.
"""

import ast
import functools
import json
import os
import re
from collections.abc import Sequence
from typing import Any

import mlperf_logging
from mlperf_logging import benchmark_meta
from msgspec import Struct

from mlptools.errors import CheckError

_PACKAGE_FOLDER: str = os.path.dirname(mlperf_logging.__file__)
RULES_FOLDER = os.path.join(_PACKAGE_FOLDER, "compliance_checker")


class RcpEntry(Struct, frozen=True):
    """The reference's runs at one batch size: the samples or epochs that each needed, and their settings."""

    batch_size: float
    runs: list[float]
    hyperparameters: dict[str, Any]


class RcpTables(Struct, frozen=True):
    runs: dict[str, dict[str, int]]  # by usage and benchmark; the official check crashes on any other
    counted_in_samples: frozenset[str]


class SystemFields(Struct, frozen=True):
    required: list[str]
    statuses: list[str]


@functools.cache
def release() -> str:
    """Return mlperf-logging's version. Importing importlib.metadata would add a third to the check of one log."""
    names = os.listdir(os.path.dirname(_PACKAGE_FOLDER))
    versions = [match[1] for name in names if (match := re.fullmatch(r"mlperf_logging-(.+)\.dist-info", name))]
    if len(versions) == 1:
        return versions[0]
    from importlib import metadata

    try:
        return metadata.version("mlperf-logging")
    except metadata.PackageNotFoundError:
        return "unknown"  # a checkout on PYTHONPATH


def installed_rounds() -> list[tuple[str, str]]:
    """Return the usage and version of each folder of rule files."""
    matches = (re.fullmatch(r"(training|hpc)_(\d+\.\d+\.\d+)", name) for name in os.listdir(RULES_FOLDER))
    return [(match[1], match[2]) for match in matches if match]


@functools.cache
def benchmarks_of(usage: str, version: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(benchmark_meta.get_allowed_benchmarks(usage, version)))


def required_runs(usage: str, benchmark: str) -> int | None:
    """Return the number of runs in a result, or None for a benchmark that is not MLPerf's."""
    count: int | None = benchmark_meta.get_result_file_counts(usage).get(benchmark)
    return count


@functools.cache
def rcp_entries(usage: str, version: str, benchmark: str) -> tuple[RcpEntry, ...]:
    """Return a benchmark's reference convergence points in their stored order, or none if the round has none."""
    folder, name = os.path.join(_PACKAGE_FOLDER, "rcp_checker", f"{usage}_{version}"), f"rcps_{benchmark}.json"
    if not os.path.isdir(folder) or name not in os.listdir(folder):
        return ()
    try:
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            return tuple(
                RcpEntry(each["BS"], each.get("Epochs to converge") or each["samples to converge"], each["Hyperparams"])
                for each in json.load(file).values()
            )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _unknown_form(name) from None


@functools.cache
def rcp_tables() -> RcpTables:
    """Return the RCP checker's tables. One is local to a function, and importing the other would load scipy."""
    runs, in_samples = [], []
    for node in ast.walk(_source("rcp_checker", before="\nclass RCP_Checker")):
        match node:
            case ast.Assign([ast.Name("submission_runs")], table):
                runs.append(table)
            case ast.Compare(ast.Name("benchmark"), [ast.In()], [ast.Set() | ast.List() as names]):
                in_samples.append(names)
            # 4.1.16 compares the benchmark with each name in turn.
            case ast.BoolOp(ast.Or(), [ast.Compare(ast.Name("benchmark"), [ast.Eq()]), *_] as tests):
                in_samples.append(ast.List([getattr(each, "comparators", [each])[0] for each in tests]))
    return RcpTables(_only_literal(runs, "RCP checker"), frozenset(_only_literal(in_samples, "RCP checker")))


@functools.cache
def system_fields() -> SystemFields:
    """Return the system checker's lists, which are local to a function that only logs its findings."""
    lists: dict[str, list[ast.expr]] = {"required_fields": [], "availability_options": []}
    for node in ast.walk(_source("system_desc_checker")):
        match node:
            case ast.Assign([ast.Name(name)], items) if name in lists:
                lists[name].append(items)
    return SystemFields(*(_only_literal(found, "system checker") for found in lists.values()))


@functools.lru_cache(maxsize=256)
def is_named_by_a_rule(key: str) -> bool:
    """Return whether a rule of any round may read the records of a key."""
    return key in _text_of_rules() and key in _words_of_rules()  # the words take far longer to find


@functools.cache
def _words_of_rules() -> frozenset[str]:
    return frozenset(re.findall(r"[\w./-]+", _text_of_rules()))


@functools.cache
def _text_of_rules() -> str:
    texts = []
    for usage, version in installed_rounds():
        for entry in os.scandir(os.path.join(RULES_FOLDER, f"{usage}_{version}")):
            if entry.name.endswith((".yaml", ".yml")):
                with open(entry.path, encoding="utf-8") as file:
                    texts.append(file.read())
    return "\n".join(texts)


def _source(tool: str, before: str | None = None) -> ast.Module:
    try:
        with open(os.path.join(_PACKAGE_FOLDER, tool, f"{tool}.py"), encoding="utf-8") as file:
            source = file.read()
        return ast.parse(source[: source.index(before)] if before else source)
    except (OSError, ValueError, SyntaxError):
        raise _unknown_form(tool) from None


def _only_literal(nodes: Sequence[ast.expr], part: str) -> Any:
    try:
        (node,) = nodes
        return ast.literal_eval(node)
    except ValueError:
        raise _unknown_form(part) from None


def _unknown_form(part: str) -> CheckError:
    return CheckError(f"the {part} of mlperf-logging {release()} has a form that mlptools does not know")
