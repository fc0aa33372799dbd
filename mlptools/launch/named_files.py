"""Find the files that a command names, itself or through the shell scripts that it calls."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator

from mlptools.launch.work import Command

_LARGEST_SCRIPT = 2**18
_NOT_STORED = ("/dev/", "/proc/", "/sys/")


def shell_texts(command: Command) -> Iterator[tuple[str, str]]:
    """Yield the command's text, then that of each shell script or exported function that it leads to, with its name."""
    texts, read = [("", " ".join(command))], set[str]()
    for name, text in texts:
        yield name, text
        for word in sorted(words_in(text, name) - read):
            read.add(word)
            if script := exported_function(word) or _shell_script(word):
                texts.append((word, script))


def words_in(text: str, script: str = "") -> set[str]:
    """Return the words that may name files, here or where the text changes to, with exported variables filled in.

    A name after any other variable, or after a command, is looked for beside the `script`.
    """
    text = os.path.expandvars(text)
    words, folders = set(re.findall(r"[\w./+-]+", text)), re.findall(r"""\bcd +["']?([\w./+-]+)""", text)
    beside = re.findall(r"""(?:\$\w+|[)}])["']?/([\w./+-]+)""", text)
    elsewhere = [*itertools.product(folders, words), *itertools.product([os.path.dirname(script)], beside)]
    return words | {path for each in elsewhere if os.path.isfile(path := os.path.normpath(os.path.join(*each)))}


def exported_function(name: str) -> str:
    """Return the text of a function that bash has exported, or nothing."""
    return os.environ.get(f"BASH_FUNC_{name}%%", "")


def is_stored_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.abspath(path).startswith(_NOT_STORED)


def _shell_script(path: str) -> str:
    """Return a shell script without its comments, and nothing for any other path."""
    with contextlib.suppress(OSError):
        if is_stored_file(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                text = file.read(_LARGEST_SCRIPT)
            if path.endswith((".sh", ".sub", ".sbatch")) or re.match(r"#!.*sh\b", text):
                return re.sub(r"(?m)(^|\s)#.*", "", text)
    return ""
