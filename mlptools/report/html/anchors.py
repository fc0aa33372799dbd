"""Name each result's place on the page, so that a link still leads to it when the page is written again."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence

from mlptools.submission.load.results import Result

_PLAIN_NAME = re.compile(r"\w+(-\w+)*", re.ASCII)


def anchors(results: Sequence[Result], root: str) -> list[str]:
    """Return an id for each result, such as result-Org--results--system--bert, that needs no escaping anywhere."""
    ids, seen = [], Counter[str]()
    for result in results:
        anchor = _anchor(result, root)
        seen[anchor] += 1
        ids.append(anchor if seen[anchor] == 1 else f"{anchor}---{seen[anchor]}")
    return ids


def _anchor(result: Result, root: str) -> str:
    path = os.path.relpath(result.folder.path, root or os.curdir)
    is_root = path == os.curdir
    names = [result.folder.name] if is_root else path.split(os.sep)
    if not result.folder.is_named_officially:  # loose logs make a result for each benchmark and round
        names += [result.benchmark or "unknown", str(result.ruleset).replace(" ", "_").replace(".", "_")]
    spelt = "--".join(re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-") for name in names)
    if not all(map(_PLAIN_NAME.fullmatch, names)):  # then another folder, a+b beside a.b, may be spelt the same
        spelt += "---" + hashlib.blake2b(ascii(names).encode(), digest_size=3).hexdigest()
    return f"result-{'-' if is_root else ''}{spelt}"  # the root may have a folder of its own name
