"""Advice on the answers in a system file, which the official checker only asks to see."""

from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.spec.system_answers import is_blank, unanswered
from mlptools.submission.advice import SystemFile, about
from mlptools.submission.checks.system_file import count_in
from mlptools.text import is_size, listing, show

_LEAST_COUNTS = {"number_of_nodes": 1, "host_processors_per_node": 1, "accelerators_per_node": 0}


@advice(
    "blank-fields",
    "warning",
    why="The submission rules want a meaningful answer in these fields of a system file. A system without "
    "accelerators need not describe any.",
    fix='Fill them in, with "N/A" where one does not apply.',
)
@about(SystemFile)
def blank_fields(system: SystemFile) -> Iterator[Remark]:
    """Find the required fields that are blank."""
    if blank := unanswered(system.fields):
        yield Remark(f"can you fill in {listing(blank, most=len(blank))}?")


@advice(
    "system-count",
    "warning",
    why="A system's nodes, processors or accelerators are not given as a whole number. The round's table "
    "multiplies them.",
    fix='Write the number in digits, such as "8".',
)
@about(SystemFile)
def system_count(system: SystemFile) -> Iterator[Remark]:
    """Find a count that is no number, or that is zero where a system needs one."""
    for field, least in _LEAST_COUNTS.items():
        value, number = system.fields.get(field), count_in(system.fields, field)
        if not (is_blank(value) or is_size(value) or (number is not None and number >= least)):
            yield Remark(f"{field} is {show(value)}: how many are there, in digits?", key=field)
