"""Write the file that --output names."""

import contextlib
import os
import shutil
from collections.abc import Iterable

from mlptools.errors import MlptoolsError, os_reason


def save(contents: bytes, output: str, inputs: Iterable[str]) -> None:
    """Write a file whole or not at all. Refuse to replace one of the `inputs` that it is made from."""
    if os.path.realpath(output) in map(os.path.realpath, inputs):
        raise MlptoolsError(f"{output} is a file that the output is read from; choose another name")
    try:
        if os.path.exists(output) and not os.path.isfile(output):  # a pipe or a device must not be replaced
            with open(output, "wb") as file:
                file.write(contents)
        else:
            _replace(os.path.realpath(output), contents)
    except OSError as error:
        raise MlptoolsError(f"cannot write {output}: {os_reason(error)}") from None


def _replace(path: str, contents: bytes) -> None:
    """Write through a draft, so that a failure leaves the file as it was."""
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(draft, "xb") as file:
            file.write(contents)
        if os.path.exists(path):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
