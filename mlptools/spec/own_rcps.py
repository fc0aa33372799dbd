"""Reference convergence points of the user's own, in a file of the official format."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from mlptools.errors import CheckError, os_reason
from mlptools.spec import rounds
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.upstream import RcpEntry
from mlptools.text import clip, count, listing, nearest, show

# The official search for the minimum never ends where neighbouring floats are further apart than its tolerance.
_Runs = list[Annotated[float, Meta(gt=0, lt=1e11)]]
_BatchSize = Annotated[float, Meta(ge=1, lt=1e9, multiple_of=1)]


class OwnRcps(Struct, frozen=True):
    """A file of references, which replace the installed ones of each benchmark that it names."""

    path: str
    by_benchmark: dict[str, tuple[RcpEntry, ...]]

    def __hash__(self) -> int:
        return hash(self.path)

    def why_unused(self, benchmarks: Iterable[str | None]) -> str:
        """Return the words for a file that has no references for any of these benchmarks."""
        names = sorted({clip(name) for name in benchmarks if name})
        others = f", not for {listing(names, 'or')}" if names else ", and no log names that benchmark"
        return f"--rcps {self.path}: it holds references for {listing(list(self.by_benchmark))}{others}"


def read_own_rcps(path: str) -> OwnRcps:
    """Read a file as the official checker's --custom_rcps takes it. Raise CheckError if it cannot be used."""
    try:
        with open(path, "rb") as file:
            document = json.loads(file.read())
    except OSError as error:
        raise CheckError(f"--rcps {path}: {os_reason(error)}") from None
    except (ValueError, RecursionError) as error:
        raise CheckError(f"--rcps {path}: it is not valid JSON: {error}") from None
    if not (document and isinstance(document, dict) and all(isinstance(each, dict) for each in document.values())):
        form = '{"NAME": {"Benchmark": ..., "BS": ..., ...}}'
        raise CheckError(f"--rcps {path}: expected entries by name, {form}, as score --format rcp writes them")
    by_benchmark: dict[str, tuple[RcpEntry, ...]] = {}
    for name, fields in document.items():
        try:
            benchmark = _benchmark(fields)
            by_benchmark[benchmark] = (*by_benchmark.get(benchmark, ()), _entry(fields, benchmark))
        except ValueError as error:
            raise CheckError(f"--rcps {path}: in the entry {show(name)}, {error}") from None
    return OwnRcps(path, by_benchmark)


def _benchmark(fields: dict[str, Any]) -> str:
    name: str = _field(fields, "Benchmark", str, "a benchmark's name")
    if not rounds.rounds_with(name):
        meant = nearest(name, {each for ruleset in rounds.installed() for each in ruleset.benchmarks})
        hint = f"; the nearest is {meant}" if meant else ""
        raise ValueError(rounds.lacks_benchmark(name) or f"{clip(name)} is no benchmark{hint}")
    return name


def _entry(fields: dict[str, Any], benchmark: str) -> RcpEntry:
    known = benchmark_named(benchmark)
    batch_size = _field(fields, "BS", _BatchSize, "a positive whole number, without quotes")
    runs = _field(fields, known.rcp_runs_key, _Runs, "a list of numbers above 0 and below 1e11")
    if len(runs) <= 2 * known.runs_dropped:
        raise ValueError(f"{count(len(runs), 'run')} cannot give a mean that drops {known.runs_dropped} at each end")
    return RcpEntry(int(batch_size), runs, _field(fields, "Hyperparams", dict, "an object"))


def _field(fields: dict[str, Any], key: str, kind: Any, expected: str) -> Any:
    if key not in fields:
        raise ValueError(f'"{key}" is missing')
    try:
        return msgspec.convert(fields[key], kind)
    except msgspec.ValidationError:
        raise ValueError(f'"{key}" is {show(fields[key])}, expected {expected}') from None
