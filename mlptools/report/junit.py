"""Verdicts as a JUnit XML test report."""

from collections.abc import Iterator
from xml.etree import ElementTree as xml

from mlptools.check.summary import CheckSummary
from mlptools.report.formats import Style, official_label
from mlptools.text import printable


def check(summary: CheckSummary, style: Style) -> Iterator[str]:
    """Yield a test case for each log and folder. A failing log that its result tolerates is skipped, not failed."""
    tolerated = summary.tolerated_logs()
    suite = xml.Element("testsuite", name=f"mlptools{official_label(summary.why_not_official)}")
    for kind, group in (("log", summary.logs), ("folder", summary.folders)):
        for checked in group:
            case = xml.SubElement(suite, "testcase", classname=f"mlptools.{kind}", name=printable(checked.path))
            findings = checked.findings
            details = "\n".join(
                printable(f"{each.place}: {each.severity}: {each.message} [{each.rule}]") for each in findings
            )
            is_warned = style.strict and any(finding.severity == "warning" for finding in findings)
            if checked.verdict == "fail" or is_warned:
                message = printable(findings[0].message) if findings else "one of its results fails"
                tag = "skipped" if checked.path in tolerated and not is_warned else "failure"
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
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n{body.decode()}\n'
