"""Advice on the answers in a system file, which the official checker only asks to see."""

import os
from collections import Counter
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.spec.system_answers import is_blank, unanswered
from mlptools.submission.advice import SystemFiles, about
from mlptools.submission.load.system import count_in
from mlptools.text import clip, is_size, listing, show

_LEAST_COUNTS = {"number_of_nodes": 1, "host_processors_per_node": 1, "accelerators_per_node": 0}


@advice(
    "blank-fields",
    "note",
    why="The submission rules want a meaningful answer in these fields of a system file. A system without "
    "accelerators need not describe any.",
    fix='Fill them in, with "N/A" where one does not apply. mlptools init lists the blanks of one system.',
)
@about(SystemFiles)
def blank_fields(systems: SystemFiles) -> Iterator[Remark]:
    """Find the required fields that are blank, in one remark for all the files."""
    blanks = {path: blank for path, fields in systems.by_path.items() if (blank := unanswered(fields))}
    fields = [field for field, _ in Counter(field for blank in blanks.values() for field in blank).most_common()]
    if len(blanks) == 1:
        yield Remark(f"can you fill in {listing(fields, most=len(fields))}?", path=next(iter(blanks)))
    elif blanks:
        names = listing([clip(os.path.basename(path)) for path in blanks], most=3)
        yield Remark(f"can you fill in {listing(fields, most=len(fields))}? There are blanks in {names}")


@advice(
    "system-count",
    "warning",
    why="A system's nodes, processors or accelerators are not given as a whole number. The round's table "
    "multiplies them.",
    fix='Write the number in digits, such as "8".',
)
@about(SystemFiles)
def system_count(systems: SystemFiles) -> Iterator[Remark]:
    """Find a count that is no number, or that is zero where a system needs one."""
    for path, fields in systems.by_path.items():
        for field, least in _LEAST_COUNTS.items():
            value, number = fields.get(field), count_in(fields, field)
            if not (is_blank(value) or is_size(value) or (number is not None and number >= least)):
                yield Remark(f"{field} is {show(value)}: how many are there, in digits?", key=field, path=path)
