"""Output for programs: JSON, GitHub annotations and JUnit."""

import json
import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from mlptools.check.findings import Finding
from mlptools.check.summary import CheckSummary
from mlptools.spec.upstream import release
from mlptools.text import printable

SCHEMA = 1
_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def json_pieces(**fields: Any) -> Iterator[str]:
    """One document, in pieces: an item of a list at a time, so that thousands need little memory."""
    yield f'{{"schema": {SCHEMA}, "mlperf_logging": {json.dumps(release())}'
    for name, value in fields.items():
        yield f",\n {json.dumps(name)}: "
        if isinstance(value, list) and value:
            for index, item in enumerate(value):
                yield f"{',' if index else '['}\n  {json.dumps(_plain(item))}"
            yield "]"
        else:
            yield json.dumps(_plain(value))
    yield "}\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        value = structs.asdict(value)
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def github_annotation(finding: Finding) -> str:
    def escaped(text: str, characters: str = "%") -> str:
        return "".join(f"%{ord(char):02X}" if char in characters else char for char in printable(text))

    place = f"file={escaped(finding.path, '%:,')}" + (f",line={finding.line}" if finding.line else "")
    help = f"%0A{escaped(finding.help)}" if finding.help else ""
    return f"::{_GITHUB_LEVELS[finding.severity]} {place},title={finding.rule}::{escaped(finding.message)}{help}"


def junit(summary: CheckSummary, strict: bool) -> str:
    """A test case for each log and folder. A failing log that its result tolerates is skipped, not failed."""
    from xml.etree import ElementTree as xml

    tolerant = {folder.path.rstrip("/") for folder in summary.folders if folder.verdict == "pass"}
    suite = xml.Element("testsuite", name="mlptools")
    for kind, group in (("log", summary.logs), ("folder", summary.folders)):
        for checked in group:
            case = xml.SubElement(suite, "testcase", classname=f"mlptools.{kind}", name=printable(checked.path))
            findings = checked.findings
            details = "\n".join(
                printable(f"{each.place}: {each.severity}: {each.message} [{each.rule}]") for each in findings
            )
            is_tolerated = kind == "log" and checked.path.rpartition("/")[0] in tolerant
            is_warned = strict and any(finding.severity == "warning" for finding in findings)
            if checked.verdict == "fail" or is_warned:
                message = printable(findings[0].message) if findings else "one of its results fails"
                tag = "skipped" if is_tolerated and not is_warned else "failure"
                xml.SubElement(case, tag, message=message).text = details
            elif details:
                xml.SubElement(case, "system-out").text = details
    for unchecked in summary.unchecked:
        case = xml.SubElement(suite, "testcase", classname="mlptools.unchecked", name=printable(unchecked.path))
        xml.SubElement(case, "error", message=printable(unchecked.reason))
    for attribute, path in (
        ("tests", "testcase"),
        ("failures", "*/failure"),
        ("errors", "*/error"),
        ("skipped", "*/skipped"),
    ):
        suite.set(attribute, str(len(suite.findall(path))))
    root = xml.Element("testsuites", suite.attrib)
    root.append(suite)
    xml.indent(root)
    body: bytes = xml.tostring(root, "us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body.decode()}\n'
