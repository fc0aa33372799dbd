"""Files without records, and records that the official checker cannot read or never sees."""

from collections.abc import Iterator

from mlptools.check.case import Case
from mlptools.check.findings import Finding, Rule
from mlptools.check.order import depends_on
from mlptools.check.rulepass import Failure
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

_COMPRESSIONS = {
    GZIP_MAGIC: "gzip",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
    b"PK\x03\x04": "zip",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def no_records(path: str, scanner: Scanner) -> Finding:
    head = scanner.head
    compression = next((name for magic, name in _COMPRESSIONS.items() if head.startswith(magic)), None)
    cause, help = "", None
    if not head:
        cause = ": the file is empty"
    elif compression:
        cause, help = f": the file is compressed with {compression}", "Unpack it."
    elif encoding := _wide_encoding(head):
        cause = f": the file is {encoding}, which the official checker cannot read"
        help = f"Save it as UTF-8, for instance with iconv -f {encoding} -t UTF-8."
    elif scanner.saw_other_format and not scanner.legacy:
        cause, help = ": the records are in round 0.6's format", "Check it with --ruleset 0.6.0."
    elif head.startswith(b"version https://git-lfs"):
        cause, help = ": the file is a Git LFS pointer", "Fetch the log with git lfs pull."
    elif b"\0" in head:
        cause = ": the file is binary data"
    return NO_RECORDS.found(path, f"no MLLOG records{cause}", help=help)


def _wide_encoding(head: bytes) -> str | None:
    if head.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        return "UTF-32"
    every_other_is_zero = any(
        head[start::2].count(0) > 0.4 * len(head) > head[1 - start :: 2].count(0) for start in (0, 1)
    )
    return "UTF-16" if head.startswith((b"\xff\xfe", b"\xfe\xff")) or every_other_is_zero else None


def lost_records(case: Case, explained_line: int | None) -> Iterator[Finding]:
    """One finding for each kind of damage, and one for each required record that it cost."""
    by_kind: dict[str, list[Flaw]] = {}
    unreadable = {flaw.line for flaw in case.facts.flaws.values() if flaw.fails}
    for flaw in case.facts.flaws.values():
        is_explained = flaw.line == explained_line if flaw.kind == "cut" else flaw.line in unreadable and not flaw.fails
        if is_explained and not flaw.fails:
            _claim_loss(case, flaw)
        if not is_explained:
            by_kind.setdefault(flaw.kind, []).append(flaw)
    for kind, flaws in by_kind.items():
        costly = [flaw for flaw in flaws if _claim_loss(case, flaw)]
        first = flaws[0] if flaws[0].fails or not costly else costly[0]
        key, others = clip(first.key) if first.key else None, case.facts.flaw_counts[kind] - 1
        also_lost = [clip(flaw.key) for flaw in costly if flaw is not first and flaw.key]
        likewise = f" (likewise {count(others, 'more record')}{': ' * bool(also_lost)}{listing(also_lost)})" * bool(
            others
        )
        if first.fails:
            help = "A record needs time_ms, key, value and metadata, as mllog writes it." if kind == "shape" else None
            yield UNREADABLE_RECORD.found(case.path, first.detail + likewise, line=first.line, key=key, help=help)
        else:
            is_missing = costly and first.key not in case.facts.by_key
            subject = f"{key} is missing" if is_missing else f"a record{f' of {key}' * bool(key)} is lost"
            yield LOST_RECORD.found(
                case.path,
                f"{subject}: {first.detail}{likewise}",
                line=first.line,
                key=key,
                help=UNREADABLE_RECORD.fix if kind == "overwritten" else None,
                severity="error" if costly else "warning",
            )


def _claim_loss(case: Case, flaw: Flaw) -> bool:
    if flaw.key is None:
        return False
    key, kept = flaw.key, case.facts.all(flaw.key)
    was_the_last = not kept or case.facts.last_flaws.get(key, flaw).line >= kept[-1].line

    def is_symptom(failure: Failure) -> bool:
        if failure.kind in ("missing", "too-few"):
            return key in failure.keys
        if failure.kind == "snippet" and failure.record is None:
            return key in depends_on(failure)
        return failure.kind == "target" and failure.key == key and was_the_last

    return bool(case.claim(is_symptom))
