"""Files without records, and records that the official checker cannot read or never sees."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.explain.key_order import depends_on
from mlptools.check.findings import Finding, Rule, Severity
from mlptools.check.official.rulepass import Failure
from mlptools.records.reader import GZIP_MAGIC
from mlptools.records.record import Flaw
from mlptools.records.scanner import Scanner
from mlptools.text import clip, count, listing

NO_RECORDS = Rule(
    "no-records",
    "error",
    why="No line holds a record. The official checker reads uncompressed text with one byte a character.",
    fix="Check that this is the file that the logger wrote.",
)
UNREADABLE_RECORD = Rule(
    "unreadable-record",
    "error",
    why="One record that is not a whole JSON object, alone at the end of its line, fails the log.",
    fix="Log to a file of its own (COMPLIANCE_FILE), away from progress bars and other ranks' output.",
)
LOST_RECORD = Rule(
    "lost-record",
    "error",
    why="mllog drops a value that it cannot encode, and the official checker reads only the last record of "
    "a line. It is a warning when no rule needed the record.",
    fix="Log plain values, one record a line. mlptools converts tensors for you.",
)

_PLAIN_LOG = "Get the plain log with docker logs CONTAINER or kubectl logs POD"
_HELP = {
    "shape": "A record needs time_ms, key, value and metadata, as mllog writes it.",
    "wrapped": f"{_PLAIN_LOG}, or take the text out of this file. For Docker's: jq -j .log FILE > run.log.",
    "chunked": f"{_PLAIN_LOG}, which joins the parts. Or join them in this file: "
    r"""perl -lne '/ (\w+) ([PF]) (.*)/; $s{$1} .= $3; print delete $s{$1} if $2 eq "F"' FILE > run.log.""",
}
_COMPRESSIONS = {
    GZIP_MAGIC: "gzip",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
    b"PK\x03\x04": "zip",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def no_records(path: str, scanner: Scanner) -> Finding:
    """Return the finding for a file without records, with the reason where its first bytes show one."""
    head = scanner.head
    compression = next((name for magic, name in _COMPRESSIONS.items() if head.startswith(magic)), None)
    cause, help = "", None
    if not head:
        cause = ": the file is empty"
    elif compression:
        cause, help = f": the file is compressed with {compression}", "Unpack it."
    elif encoding := wide_encoding(head):
        cause = f": the file is {encoding}, which the official checker cannot read"
        help = f"Save it as UTF-8, for instance with iconv -f {encoding} -t UTF-8."
    elif scanner.saw_other_format and not scanner.legacy:
        cause, help = ": the records are in round 0.6's format", "Check it with --ruleset 0.6.0."
    elif head.startswith(b"version https://git-lfs"):
        cause, help = ": the file is a Git LFS pointer", "Fetch the log with git lfs pull."
    elif b"\0" in head:
        cause = ": the file is binary data"
    return NO_RECORDS.found(path, f"no MLLOG records{cause}", help=help)


def wide_encoding(head: bytes) -> str | None:
    """Return "UTF-16" or "UTF-32" if a file's first bytes look like either, else None."""
    if head.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        return "UTF-32"
    every_other_is_zero = any(
        head[start::2].count(0) > 0.4 * len(head) > head[1 - start :: 2].count(0) for start in (0, 1)
    )
    return "UTF-16" if head.startswith((b"\xff\xfe", b"\xfe\xff")) or every_other_is_zero else None


def lost_records(log: ExaminedLog, explained_line: int | None) -> Iterator[Finding]:
    """Yield a finding for each kind of damage, except for a record cut short on `explained_line`."""
    unreadable_lines = {flaw.line for flaw in log.records.flaws.values() if flaw.fails}
    by_kind: dict[str, list[Flaw]] = {}
    for flaw in log.records.flaws.values():
        if not flaw.fails and flaw.line in unreadable_lines:
            _claim_loss(log, flaw)
        elif (flaw.kind, flaw.line) != ("cut", explained_line):
            by_kind.setdefault(flaw.kind, []).append(flaw)
    for flaws in by_kind.values():
        yield _finding(log, flaws, costly=[flaw for flaw in flaws if _claim_loss(log, flaw)])


def _finding(log: ExaminedLog, flaws: list[Flaw], costly: list[Flaw]) -> Finding:
    """Return one finding for flaws of one kind. `costly` are those that lost a record which the rules need."""
    first = costly[0] if costly and not flaws[0].fails else flaws[0]
    key, detail = first.key and clip(first.key), first.detail
    if others := log.records.flaw_counts[first.kind] - 1:
        also_lost = listing([clip(flaw.key) for flaw in costly if flaw is not first and flaw.key])
        detail += f" (likewise {count(others, 'more record')}{f': {also_lost}' if also_lost else ''})"
    if first.fails:
        return UNREADABLE_RECORD.found(log.path, detail, line=first.line, key=key, help=_HELP.get(first.kind))

    if costly and first.key not in log.records.by_key:
        message = f"{key} is missing: {detail}"
    else:
        message = f"a record of {key} is lost: {detail}" if key else f"a record is lost: {detail}"
    help = UNREADABLE_RECORD.fix if first.kind == "overwritten" else None
    severity: Severity = "error" if costly else "warning"
    return LOST_RECORD.found(log.path, message, line=first.line, key=key, help=help, severity=severity)


def _claim_loss(log: ExaminedLog, flaw: Flaw) -> bool:
    """Claim the failures that follow from losing the flaw's record, and return whether there were any."""
    if flaw.key is None:
        return False
    key, kept = flaw.key, log.records.all(flaw.key)
    was_the_last = not kept or log.records.last_flaws.get(key, flaw).line >= kept[-1].line

    def is_symptom(failure: Failure) -> bool:
        if failure.kind in ("missing", "too-few"):
            return key in (*failure.keys, failure.logged_key)
        if failure.kind == "snippet":
            is_half_merged = failure.key != failure.logged_key == key
            return is_half_merged or (key in depends_on(failure) and (failure.record is None or not kept))
        return failure.kind == "target" and failure.logged_key == key and was_the_last

    return bool(log.unexplained.claim(is_symptom))
