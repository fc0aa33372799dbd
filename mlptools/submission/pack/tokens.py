"""Find the lines of a file that seem to hold an access token. What is found never leaves this module."""

import re
from collections.abc import Iterator

from msgspec import Struct

from mlptools.submission.pack.archives import Members, OnUnreadable, read_all_within

_OVERLAP = 1024  # more than any pattern needs to see

# Each pattern starts with plain text, which `re` finds quickly. The group is the part that must look random.
_BY_FORM = {
    "a Hugging Face token": rb"hf_([A-Za-z0-9]{34,64})\b",
    "a GitHub token": rb"g(?:h[pousr]|ithub_pat)_(\w{36})",
    "a GitLab token": rb"glpat-([\w-]{20})",
    "an AWS access key": rb"A[KS]IA([A-Z0-9]{16})\b",
    "an NVIDIA API key": rb"nvapi-([\w-]{40})",
    "a Google API key": rb"AIza([\w-]{35})",
    "a Slack token": rb"xox[abprs]-([\w-]{24})",
    "an API key": rb"sk-(?:(?:proj|ant)-)?([\w-]{40})",
    "a JSON web token": rb"eyJ[\w-]{10,500}\.eyJ([\w-]{20})",
}
# These are looked for in lower case. A value with a dot or a leading slash is code or a path.
_VALUE = rb"""(?:\\?["']?[ \t]{0,9}[=:][ \t]{0,9}| )\\?["']?([a-z0-9][\w+/=-]{19,200})(?![\w+/=.(-])"""
_BY_CONTEXT = [
    ("an access token", rb"token" + _VALUE),
    ("an access token", rb"bearer ([\w+/=.-]{20,200})"),
    ("an API key", rb"a(?:pi|ccess)[_-]?key" + _VALUE),
    ("an API key", rb"wandb login (?:--\w+ )?([0-9a-f]{40})"),
    ("a secret", rb"secret(?:[_-]?key)?" + _VALUE),
    ("a password", rb"""passw(?:or)?d\\?["']?[ \t]{0,9}[=:][ \t]{0,9}\\?["']?([^\s"'$<{(\[/]{8,200})(?![^\s"'])"""),
    ("a password in a URL", rb"://[\w.%+$-]{1,64}:([^\s/@$<{]{8,200})@"),
    ("a signed URL", rb"sig(?:nature)?=([\w%]{40})"),
]
_PRIVATE_KEY = rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_END_OF_A_WORD = re.compile(
    rb"(?<!\\)(?<!%\w)(?<![\[;]\d)(?<![\[;]\d\d)[A-Za-z]"
)  # and not of an escape, such as \n or %3D
_NAME_IN_CODE = re.compile(rb"(?<== )[a-z_]+\d*(?:[._][a-z]*\d*[a-z]?)+[,)]?")


class Sighting(Struct):
    """The lines of a file that seem to hold one kind of secret. `members` lead to the file within an archive."""

    kind: str
    lines: list[int]
    members: Members = ()


def find_secrets(path: str, on_unreadable: OnUnreadable) -> list[Sighting]:
    """Return a sighting for each kind of secret in a file, or in each file of an archive.

    `on_unreadable` is told the members that lead to anything that cannot be searched, and the reason.
    """
    sightings: dict[tuple[Members, str], Sighting] = {}

    def search(members: Members, blocks: Iterator[bytes]) -> None:
        for line, kind in _lines_with_secrets(blocks):
            sightings.setdefault((members, kind), Sighting(kind, [], members)).lines.append(line)

    read_all_within(path, search, on_unreadable)
    return list(sightings.values())


def _lines_with_secrets(blocks: Iterator[bytes]) -> Iterator[tuple[int, str]]:
    """Yield each such line's number, and the kind of its secret, for a file of any size and length of line."""
    text, first_line, last_seen = b"", 1, 0
    for block in blocks:
        first_line += text[:-_OVERLAP].count(b"\n")
        text = _COLOUR.sub(b"", text[-_OVERLAP:] + block.replace(b"\0", b""))  # UTF-16 has a zero beside each letter
        kinds: dict[int, str] = {}
        for kind, line in _matches(text):
            kinds.setdefault(first_line + line, kind)
        for line, kind in sorted(kinds.items()):
            if line > last_seen:  # the overlap shows some lines twice
                last_seen = line
                yield line, kind


def _matches(text: bytes) -> Iterator[tuple[str, int]]:
    """Yield the kind of each secret in the text, the most certain first, and the number of line ends before it."""
    lower = text.lower()
    searches = [("a private key", re.finditer(_PRIVATE_KEY, text))]
    for kind, pattern in _BY_FORM.items():
        searches.append((kind, filter(_stands_alone_and_varies, re.finditer(pattern, text))))
    for kind, pattern in _BY_CONTEXT:
        searches.append((kind, filter(_has_letters_and_digits, re.finditer(pattern, lower))))
    for kind, matches in searches:
        line = position = 0
        for match in matches:
            line += text.count(b"\n", position, match.start())
            position = match.start()
            yield kind, line


def _stands_alone_and_varies(match: re.Match[bytes]) -> bool:
    """Return False for the middle of a word, as in "task-...", and for a stand-in such as hf_xxxx."""
    return not (match.start() and _END_OF_A_WORD.match(match.string, match.start() - 1)) and len(set(match[1])) > 6


def _has_letters_and_digits(match: re.Match[bytes]) -> bool:
    """Return False for a number, for words such as REDACTED or your_token_here, and for a variable's name."""
    if b" = " in match[0] and _NAME_IN_CODE.fullmatch(match.string, *match.span(1)):
        return False
    return bool(re.search(rb"\d", match[1]) and re.search(rb"[a-z]", match[1]))
