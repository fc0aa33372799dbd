"""Open a file, and every file within it if it is compressed or an archive."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from mlptools.records.reader import BLOCK_BYTES, GZIP_MAGIC

Members = tuple[str, ...]  # the names that lead to a file within archives
OnFile = Callable[[Members, Iterator[bytes]], None]
OnUnreadable = Callable[[Members, str], None]

_DEEPEST = 8
_PIECE_BYTES = 4096  # the most that a fault can cost
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {GZIP_MAGIC: gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNKNOWN_FORMATS = {b"\x28\xb5\x2f\xfd": "zstd", b"7z\xbc\xaf": "7z", b"Rar!": "rar"}
# zipfile raises RuntimeError for an encrypted member.
_FAULTS = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def read_all_within(path: str, on_file: OnFile, on_unreadable: OnUnreadable) -> None:
    """Call `on_file` with the plain bytes of each file, and `on_unreadable` with the reason if some cannot be had."""

    def visit(members: Members, depth: int, opener: Callable[..., Any], *arguments: Any) -> None:
        try:
            with opener(*arguments) as opened:
                look_into(members, depth + 1, opened)
        except _FAULTS as error:
            on_unreadable(members, getattr(error, "strerror", None) or str(error))

    def look_into(members: Members, depth: int, file: Any) -> None:
        head = file.peek(512)
        if depth > _DEEPEST:
            raise ValueError("its archives are nested too deeply")
        if name := next((name for magic, name in _UNKNOWN_FORMATS.items() if head.startswith(magic)), None):
            raise ValueError(f"{name} files cannot be opened")
        if decompress := next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None):
            visit(members, depth, decompress, file)
        elif head[257:262] == b"ustar":
            with tarfile.open(fileobj=file, mode="r:") as tar:
                for member in filter(tarfile.TarInfo.isfile, tar):
                    visit((*members, member.name), depth, tar.extractfile, member)
        elif head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    visit((*members, entry.filename), depth, archive.open, entry)
        else:
            on_file(members, _blocks(file))

    visit((), 0, open, path, "rb")


def _blocks(file: Any) -> Iterator[bytes]:
    """Yield a file's bytes. Of one that is cut off or damaged, all that can be read comes before the error."""
    block = bytearray()
    try:
        while piece := file.read1(_PIECE_BYTES):
            block += piece
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except _FAULTS:
        yield bytes(block)
        raise
    yield bytes(block)
