"""Advice on logs that another result holds too, in this round or in an earlier one."""

import os
import re
from collections.abc import Iterator
from typing import Any

from mlptools.check.findings import Remark, advice
from mlptools.spec.system_answers import flattened, is_blank
from mlptools.submission.advice import ScoredResult, about
from mlptools.submission.advice.known_logs import Listing, Overlap
from mlptools.submission.load.discover import ResultFolder
from mlptools.submission.load.results import Result
from mlptools.submission.load.system import read_system
from mlptools.text import clip, listing, printable, show

_HARDWARE = (
    "accelerator_model_name",
    "accelerators_per_node",
    "number_of_nodes",
    "host_processor_model_name",
    "host_processors_per_node",
)
_OF_A_POWER_LISTING = {"power", "ac", "dc", "with", "without", "no"}  # words that do not name a machine
_LONGEST_CHANGE = 90


@advice(
    "same-logs",
    "warning",
    why="Two results hold runs that agree on every accuracy and time, but their system files describe different "
    "machines. One organisation may list a machine twice, such as with and without power.",
    fix="Submit each machine's own runs.",
)
@about(ScoredResult)
def same_logs(subject: ScoredResult) -> Iterator[Remark]:
    """Find a result checked before this one that has the same runs on another machine."""
    result = subject.result
    for overlap in subject.also_in:
        own = Listing(result.folder, read_system(result.folder.system_file) or {}, result.ruleset)
        if field := _what_tells_apart(own, overlap.listing):
            values = f"{show(own.system.get(field))} here, {show(overlap.listing.system.get(field))} there"
            where = f"{_share(overlap, result)} also in {_place(overlap.listing.folder)}"
            yield Remark(
                f"{where}: which machine ran them? {field} is {values}", other_path=overlap.listing.folder.path
            )
            return


def _what_tells_apart(one: Listing, other: Listing) -> str | None:
    """Return a field that shows two machines to be different, or None if they look like one."""
    for field in _HARDWARE:
        values = [each.system.get(field) for each in (one, other)]
        if not any(map(is_blank, values)) and _spelt_plainly(values[0]) != _spelt_plainly(values[1]):
            return field
    submitters = [_spelt_plainly(each.system.get("submitter")) for each in (one, other)]
    if submitters[0] not in submitters[1] and submitters[1] not in submitters[0]:  # partners submit as "A+B"
        return "submitter"
    is_renamed = _names(one).isdisjoint(_names(other))
    return "system_name" if is_renamed and one.ruleset == other.ruleset else None  # names change between rounds


def _names(each: Listing) -> set[str]:
    names = (each.system.get("system_name"), os.path.basename(os.path.abspath(each.folder.system_folder or "")))
    return {"".join(word for word in _words(name) if word not in _OF_A_POWER_LISTING) for name in names} - {""}


@advice(
    "resubmitted",
    "warning",
    why="With --previous: an earlier round's logs may be submitted again only with exactly the same system file. It "
    "is a note if the file is the same, or differs only in case, spaces and punctuation.",
    fix="Use the earlier system file, or run again on the system as it is now.",
)
@about(ScoredResult)
def resubmitted(subject: ScoredResult) -> Iterator[Remark]:
    """Find the earlier result that these logs come from, and say how the system file has changed since."""
    if not subject.submitted_before:
        return
    result = subject.result
    now = flattened(read_system(result.folder.system_file) or {})
    source = min(
        subject.submitted_before, key=lambda each: (-each.runs, len(_changed(flattened(each.listing.system), now)))
    )
    before = flattened(source.listing.system)
    origin = f"{_share(source, result)} resubmitted from the earlier {_place(source.listing.folder)}"
    changed = _changed(before, now)
    in_substance = [field for field in changed if _spelt_plainly(before.get(field)) != _spelt_plainly(now.get(field))]
    if not (before and now):
        yield Remark(f"{origin}: is the system the same? A system file cannot be read", severity="note")
    elif not changed:
        yield Remark(f"{origin}, with the same system file", severity="note", help="Nothing needs to be done.")
    else:
        fields = in_substance or changed
        changes = [
            f"{clip(field)} was {show(before.get(field, ''))}, is {show(now.get(field, ''))}" for field in fields
        ]
        shown = [changes[0] if len(changes[0]) <= _LONGEST_CHANGE else clip(fields[0]), *map(clip, fields[1:])]
        question = "is it the same system? Changed" if in_substance else "can the system file stay as it was? Respelt"
        help = f"{resubmitted.fix} In full: {'; '.join(changes)}."
        yield Remark(
            f"{origin}: {question}: {listing(shown, most=4)}", help=help, severity=None if in_substance else "note"
        )


def _changed(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Return the fields that differ: first the hardware, then other answers, and last those added or removed."""
    fields = [field for field in before | now if before.get(field) != now.get(field)]
    return sorted(fields, key=lambda field: (field not in _HARDWARE, field not in before or field not in now))


def _words(value: Any) -> list[str]:
    """Return a value's words and numbers in lower case. A number keeps its points, so that 1.5 is not 15."""
    text = "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
    return re.findall(r"\d+(?:\.\d+)*|[^\W\d_]+", text.lower())


def _spelt_plainly(value: Any) -> str:
    return "".join(_words(value))


def _share(overlap: Overlap, result: Result) -> str:
    if overlap.runs == len(result.runs):
        return "the logs are"
    return f"{overlap.runs} of {len(result.runs)} logs {'is' if overlap.runs == 1 else 'are'}"


def _place(folder: ResultFolder) -> str:
    """Return a result's path from its organisation's name on."""
    if folder.organisation is None:
        return printable(folder.path)
    return printable(os.path.relpath(folder.path, os.path.dirname(os.path.abspath(folder.organisation))))
