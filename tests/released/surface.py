"""Describe what the manual shows of mlptools' interface. To pin a release: python tests/released/surface.py"""

import argparse
import contextlib
import importlib
import importlib.util
import inspect
import io
import json
import re
from pathlib import Path

from mlperf_logging.benchmark_meta import get_allowed_benchmarks

import mlptools
from mlptools.cli import main

SAMPLES = Path(__file__).parents[2] / "compliance/samples"
ORGANISATION = SAMPLES / "training_6.1/SampleOrg"
REFERENCE = Path(__file__).parents[2] / "docs/reference/python.md"


def is_shown(cls, member):
    """Tell whether the Python reference lists a class's field, property or method."""
    entries = re.findall(rf"(?ms)^### {cls}\n(.*?)(?=^##|\Z)", REFERENCE.read_text("utf-8"))
    return any(re.search(rf"(?m)^(- `|    ){member}[:(]", entry) for entry in entries)


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        main(list(map(str, arguments)))
    return output.getvalue()


def parameters(function):
    """Describe each parameter by all that a caller can rely on: its name, its position and its default."""
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*" if each.kind is each.VAR_POSITIONAL else "**"
            continue
        yield each.name if each.default is each.empty else f"{each.name}={each.default!r}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{each.name} at {position}"


def python_names(module=mlptools, names=mlptools.__all__):
    for name in names:
        yield name
        value = getattr(module, name)
        if inspect.isclass(value):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:] if issubclass(base, Exception))
            members = {each: getattr(value, each) for each in dir(value) if not each.startswith("_")}
            members = {each: member for each, member in members.items() if is_shown(name, each)}
            yield from (f"{name}.{each}" for each in members)
            functions = {f"{name}.{each}": member for each, member in members.items() if inspect.isfunction(member)}
            if is_shown(name, "__init__") or any(
                is_shown(name, each) for each in getattr(value, "__annotations__", ())
            ):
                functions[name] = value
        else:
            functions = {name: value} if inspect.isfunction(value) else {}
        yield from (f"{label}({each})" for label, function in functions.items() for each in parameters(function))


def integration_names():
    from mlptools.integrations import lightning, mlperf_common, transformers

    yield from (f"mlperf_common.{name}" for name in python_names(mlperf_common, mlperf_common.__all__))
    for module in (lightning, transformers):  # their other members are the framework's hooks
        names = python_names(module, ["MLPerfCallback"])
        own = (name for name in names if re.fullmatch(r"\w+(\(.*\)|\.run|\.seed)?", name))
        yield from (f"{module.__name__.rpartition('.')[2]}.{name}" for name in own)


def flags():
    for command in re.findall(r"(?m)^    (\w+) ", printed("--help")):
        parser = argparse.ArgumentParser()
        importlib.import_module(f"mlptools.cli.{command}").add_arguments(parser)
        yield command
        for action in parser._actions:
            for flag in action.option_strings:
                yield f"{command} {flag}"
                yield from (f"{command} {flag} {choice}" for choice in action.choices or ())


def rule_names():
    return printed("rules").partition("Rules of mlptools:")[2].partition("\n\n")[0].split()


def fields(value, path):
    yield path
    for name, part in value.items() if isinstance(value, dict) else ():
        yield from fields(part, f"{path}.{name}")
    for part in value if isinstance(value, list) else ():
        yield from fields(part, path)


def output_fields():
    for command in (("check", ORGANISATION, SAMPLES / "wrong.log", SAMPLES / "absent"), ("score", ORGANISATION)):
        yield from fields(json.loads(printed(*command, "--format", "json")), command[0])
    result = ORGANISATION / "results/sample/llama31_8b"
    # The table has a column for each benchmark of the round, and those differ between releases of mlperf-logging.
    others = set(get_allowed_benchmarks("training", "6.1.0")) - {result.name}
    for command in (("table", ORGANISATION), ("compare", result / "result_0.txt", result / "result_1.txt")):
        found = fields(json.loads(printed(*command, "--format", "json")), command[0])
        yield from (name for name in found if name.rpartition(".")[2] not in others)
    yield from (f"env.{name}" for name in json.loads(printed("env", "--format", "json")))
    header = printed("score", ORGANISATION, "--format", "csv").splitlines()[0]
    yield from (f"score column {index}: {name}" for index, name in enumerate(header.split(",")))


def surface():
    parts = {"python": python_names, "flags": flags, "rules": rule_names, "output": output_fields}
    if all(map(importlib.util.find_spec, ("torch", "lightning", "transformers"))):
        parts["integrations"] = integration_names
    return {name: sorted(set(part())) for name, part in parts.items()}


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
