"""Write the manual's generated pages: the Python interface, the commands and the rule catalogue.

The text depends on the source alone. Docstrings are read without importing their modules, and argparse's own
formatter is not used, since its output changes with Python's version and the terminal's width.
"""

import argparse
import importlib
import re
from collections.abc import Iterator
from pathlib import Path

import griffe

from mlptools.cli import COMMANDS
from mlptools.report.catalogue import catalogue_markdown

ROOT = Path(__file__).parents[1]
# The public names of each integration. Its other modules and names are private.
INTEGRATIONS = {
    "lightning": ["MLPerfCallback"],
    "transformers": ["MLPerfCallback"],
    "mlperf_common": ["MLLoggerWrapper", "PyTCommunicationHandler", "mllogger"],
}
# Members of public classes that only mlptools' own modules use.
_INTERNAL = {
    "LaunchConfig": ["shape"],
    "Run": ["state"],
    "RunLog": ["__init__", "clock_records", "date_ms", "detach", "last_ms"],
}
_WIDTH = 110


def pages() -> dict[str, str]:
    """Return each generated page's text, by its path in the repository."""
    return {
        "docs/reference/python.md": "\n\n".join(_python_page()) + "\n",
        "docs/reference/commands.md": "\n\n".join(_commands_page()) + "\n",
        "docs/reference/rules.md": catalogue_markdown(),
    }


def _python_page() -> Iterator[str]:
    package = griffe.load("mlptools", search_paths=[ROOT], allow_inspection=False)
    for name, members in _INTERNAL.items():
        for member in members:
            del package[name].final_target.members[member]
    yield "# Python reference"
    yield "`make docs` writes this page from the docstrings. Modules and members that it does not name are private."
    yield "## mlptools"
    names = sorted(map(str, package.exports), key=str.lower)
    yield ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
    for name in names:
        yield from _entry(package[name].final_target)
    for module, names in INTEGRATIONS.items():
        yield f"## mlptools.integrations.{module}"
        yield _docstring(package["integrations"][module])
        for name in names:
            yield from _entry(package["integrations"][module][name])


def _entry(thing: griffe.Object) -> Iterator[str]:
    yield f"### {thing.name}"
    if thing.is_function:
        yield f"```py\n{_signature(thing)}\n```"
    elif thing.is_class:
        yield f"```py\n{_class_head(thing)}\n```"
    yield _docstring(thing)
    if thing.is_class and (members := list(_members(thing))):
        yield "\n".join(members)


def _class_head(cls: griffe.Class) -> str:
    """Return a class's line, then its fields if it is a record, or else how to make one."""
    bases = ", ".join(str(base) for base in cls.bases if str(base) != "Struct")
    lines = [f"class {cls.name}({bases})" if bases else f"class {cls.name}"]
    fields = [each for each in cls.attributes.values() if _is_field(each)]
    if fields:
        lines += [f"    {cls.lines_collection[cls.filepath][each.lineno - 1].strip()}" for each in fields]
    elif "__init__" in cls.members:
        lines += [f"    {line}" for line in _signature(cls["__init__"]).splitlines()]
    return "\n".join(lines)


def _is_field(attribute: griffe.Attribute) -> bool:
    is_record = "dataclass" in attribute.parent.labels or "Struct" in map(str, attribute.parent.bases)
    return is_record and "property" not in attribute.labels and not attribute.name.startswith("_")


def _members(cls: griffe.Class) -> Iterator[str]:
    """Yield an item for each public method and property, but not for the hooks that only a framework calls."""
    for name, member in cls.members.items():
        is_method = member.is_function and cls.name != "MLPerfCallback"
        if not name.startswith("_") and (is_method or "property" in member.labels):
            head = _signature(member, width=None) if is_method else f"{name}: {member.annotation}"
            yield f"- `{head}`: {' '.join(_docstring(member).split())}"


def _signature(function: griffe.Function, width: int | None = _WIDTH) -> str:
    parameters = list(_parameters(function))
    returns = f" -> {function.returns}" if function.returns and str(function.returns) != "None" else ""
    line = f"{function.name}({', '.join(parameters)}){returns}"
    if width is None or len(line) <= width:
        return line
    return "\n".join([f"{function.name}(", *(f"    {each}," for each in parameters), f"){returns}"])


def _parameters(function: griffe.Function) -> Iterator[str]:
    kinds, is_after_star = griffe.ParameterKind, False
    for each in function.parameters:
        if each.kind is kinds.keyword_only and not is_after_star:
            yield "*"
        is_after_star |= each.kind in (kinds.keyword_only, kinds.var_positional)
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind, "")
        default = f" = {each.default}" if each.default is not None and not stars else ""
        if each.name != "self":
            yield f"{stars}{each.name}: {each.annotation}{default}"


def _docstring(thing: griffe.Object) -> str:
    if not thing.docstring:
        raise SystemExit(f"{thing.path} is public, and needs a docstring")
    return thing.docstring.value


def _commands_page() -> Iterator[str]:
    yield "# Command reference"
    yield "`make docs` writes this page from the commands' help. `mlptools COMMAND --help` prints one entry."
    yield "Unless a command says otherwise, its exit status is 0 for passed, 1 for failed, and 2 for unusable input."
    rows = (f"| [`{name}`](#mlptools-{name}) | {_cell(summary)} |" for name, summary in COMMANDS.items())
    yield "\n".join(["| Command | Use it to |", "|---|---|", *rows])
    for name in COMMANDS:
        yield from _command(name)


def _command(name: str) -> Iterator[str]:
    module = importlib.import_module(f"mlptools.cli.{name}")
    parser = argparse.ArgumentParser(f"mlptools {name}", add_help=False)
    module.add_arguments(parser)
    actions = [each for each in parser._actions if each.help != argparse.SUPPRESS]
    needed = [_spelling(each) for each in actions if each.required or not each.option_strings]
    usage = parser.usage % {"prog": parser.prog} if parser.usage else " ".join([parser.prog, *needed, "[options]"])
    yield f"## {parser.prog}"
    yield f"```text\n{usage}\n```"
    yield module.__doc__.strip()
    rows = (f"| `{_escaped(_spelling(each))}` | {_cell(_help(parser.prog, each))} |" for each in actions)
    yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows])


def _spelling(action: argparse.Action) -> str:
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    if not action.option_strings:
        return {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(action.nargs, value)
    return ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")


def _help(command: str, action: argparse.Action) -> str:
    if not action.help:
        raise SystemExit(f"{command}: {_spelling(action)} needs a help text")
    return action.help % {"default": action.default}


def _cell(text: str) -> str:
    """Return plain help as a table's cell, with its flags set as code."""
    return re.sub(r"--[a-z](?:[\w=-]*\w)?", r"`\g<0>`", _escaped(text))


def _escaped(text: str) -> str:
    return text.replace("|", r"\|")


if __name__ == "__main__":
    for path, text in pages().items():
        (ROOT / path).write_text(text, "utf-8")
