"""Write the upload: a gzipped tar through `openssl enc -e -aes256`, and its `sha1sum` line."""

import contextlib
import gzip
import hashlib
import os
import shutil
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, NamedTuple

from mlptools.errors import MlptoolsError, os_reason
from mlptools.records.reader import BLOCK_BYTES
from mlptools.submission.pack.contents import Member


class Upload(NamedTuple):
    """The paths of the two files that are handed in."""

    tarball: str
    checksum: str


def upload_of(organisation_name: str, folder: str) -> Upload:
    """Return the paths, in `folder`, that the submission rules give an organisation's files."""
    if not organisation_name.isprintable() or "\\" in organisation_name:  # sha1sum would spell such a name otherwise
        raise MlptoolsError(f"{organisation_name!r} cannot be part of the tarball's name; rename the folder")
    stem = os.path.join(folder, f"mlperf_submission_{organisation_name}")
    return Upload(f"{stem}.tar.gz", f"{stem}.sha1")


def find_openssl() -> str:
    """Return the path of the openssl command, or raise MlptoolsError."""
    if path := shutil.which("openssl"):
        return path
    raise MlptoolsError("the openssl command, which encrypts the tarball, is not on PATH; install it")


def write_upload(members: Sequence[Member], upload: Upload, password: str) -> str:
    """Write both files, and return the SHA-1. Neither gets its name until both are whole."""
    folder, name = os.path.split(upload.tarball)
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".mlptools-pack-", dir=folder) as drafts:
            draft = Upload(os.path.join(drafts, "tarball"), os.path.join(drafts, "checksum"))
            with open(draft.tarball, "wb") as file:
                digest = _encrypt(members, password, file)
                file.flush()
                os.fsync(file.fileno())  # a network file system may only now say that it is full
            with open(draft.checksum, "wb") as file:
                file.write(os.fsencode(f"{digest}  {name}\n"))
            for source, target in zip(draft, upload, strict=True):
                os.replace(source, target)
    except OSError as error:
        raise MlptoolsError(f"cannot write {upload.tarball}: {os_reason(error)}") from None
    return digest


def _encrypt(members: Sequence[Member], password: str, output: IO[bytes]) -> str:
    """Write the encrypted tarball, and return its SHA-1."""
    digest = hashlib.sha1(usedforsecurity=False)
    with _start_openssl(password) as openssl, ThreadPoolExecutor(1) as thread:
        assert openssl.stdin and openssl.stdout and openssl.stderr
        try:
            archiving = thread.submit(_archive, members, openssl.stdin)
            while block := openssl.stdout.read(BLOCK_BYTES):
                digest.update(block)
                output.write(block)
            complaints = openssl.stderr.read().decode(errors="replace").strip()
            if status := openssl.wait():
                raise MlptoolsError(f"openssl failed with status {status}: {' '.join(complaints.split())}")
            archiving.result()
        finally:
            openssl.kill()  # which also ends the thread, at its next write
    return digest.hexdigest()


def _start_openssl(password: str) -> "subprocess.Popen[bytes]":
    """Start openssl with the password in a pipe, since others can see a process's arguments."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(os.fsencode(password) + b"\n")
        # No -pbkdf2, though openssl asks for it: the chair's command could not open the file.
        command = [find_openssl(), "enc", "-e", "-aes256", "-pass", f"fd:{reading}"]
        piped = subprocess.PIPE
        return subprocess.Popen(command, stdin=piped, stdout=piped, stderr=piped, pass_fds=[reading])
    finally:
        os.close(reading)


def _archive(members: Sequence[Member], pipe: IO[bytes]) -> None:
    with (
        pipe,
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=pipe) as compressed,
        tarfile.open(fileobj=compressed, mode="w|") as archive,
    ):
        for member in members:
            try:
                with contextlib.nullcontext() if member.is_folder else open(member.path, "rb") as file:
                    archive.addfile(_header(member), file)
            except OSError as error:
                _refuse_if_changed(member)
                raise MlptoolsError(f"cannot pack {member.path}: {os_reason(error)}") from None
            _refuse_if_changed(member)


def _header(member: Member) -> tarfile.TarInfo:
    """Return a header with no owner, and with permissions that let the official checker write beside the logs."""
    header = tarfile.TarInfo(member.name)
    header.mtime = int(member.status.st_mtime)
    header.mode = 0o755 if member.is_folder or member.status.st_mode & stat.S_IXUSR else 0o644
    header.type, header.size = (tarfile.DIRTYPE, 0) if member.is_folder else (tarfile.REGTYPE, member.status.st_size)
    return header


def _refuse_if_changed(member: Member) -> None:
    with contextlib.suppress(OSError):
        now, before = os.stat(member.path), member.status
        if member.is_folder or (now.st_size, now.st_mtime_ns) == (before.st_size, before.st_mtime_ns):
            return
    raise MlptoolsError(f"{member.path} has changed since the check; is a job still writing to it?")
