"""What a series is: its seed, and digests of its command and of the files that the command names."""

import contextlib
import difflib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from mlptools import messages
from mlptools.distributed.seed_choice import draw_seed
from mlptools.errors import MlptoolsError, os_reason
from mlptools.launch.named_files import exported_function, is_stored_file, shell_texts, words_in
from mlptools.launch.work import Command
from mlptools.submission.load.discover import SERIES_FILE
from mlptools.text import clip, count, listing

_FORMAT = 1
_MEBIBYTE = 2**20
_DIGESTED_MEBIBYTES = 16  # of a larger file, such as a data set, the rest goes by its size
_CODE = (".py", ".sh", ".sub", ".sbatch", ".yaml", ".yml", ".toml")
_GO_ON = "give a new --out, or add --keep-earlier-runs to go on with those runs"


class _Version(msgspec.Struct):
    format: int


class _Stored(_Version):
    """The contents of the series' file. A command may hold a secret, so only digests of its words are kept."""

    seed: int
    command: list[str]
    files: dict[str, str]
    prints_records: bool | None = None  # known once a run has counted


class Identity:
    """The series in a folder, whose runs are to be those of one `command`, with the launcher's `flags` for it."""

    def __init__(self, folder: str, command: Command, flags: Sequence[str], keeps_earlier_runs: bool) -> None:
        self._folder, self._path = folder, os.path.join(folder, SERIES_FILE)
        self._command, self._keeps_earlier_runs = command, keeps_earlier_runs
        self._words = " ".join([*flags, *command]).split()
        self._stored = _read(self._path)

    @property
    def is_known(self) -> bool:
        """False for a new folder, and for one whose runs an earlier release or a loop with tee has made."""
        return self._stored is not None

    @property
    def prints_records(self) -> bool | None:
        """Whether the command prints its runs' records, or only files them. None until one of its runs has counted."""
        return self._stored.prints_records if self._stored else None

    def seed(self, asked: int | None, has_runs: bool) -> int:
        """Return the series' seed. One that `has_runs`, even if they were set aside, cannot be asked for another."""
        stored = self._stored.seed if self._stored else None
        if has_runs and None not in (asked, stored) and asked != stored and not self._keeps_earlier_runs:
            raise MlptoolsError(f"the series in {self._folder} has the seed {stored}; leave --seed out, {_GO_ON}")
        return next(seed for seed in (asked, stored, draw_seed()) if seed is not None)

    def refuse_another_command(self, finished_runs: int) -> None:
        """Raise MlptoolsError if the command or its files are not those of the runs so far."""
        if finished_runs and not self._keeps_earlier_runs and (differences := list(self._differences())):
            runs = count(finished_runs, "finished run")
            raise MlptoolsError(f"{self._folder} holds {runs} of another command: {listing(differences)}; {_GO_ON}")

    def remember(self, seed: int) -> None:
        """Store the seed, and the command and its files as they are now, unless the folder has just that."""
        if self._stored and self._stored.seed == seed and not any(self._differences()):
            return
        digests = {name: _file_digest(name) for name in sorted(self._named_files())}
        files = {name: digest for name, digest in digests.items() if digest}
        self._store(_Stored(_FORMAT, seed, self._word_digests(), files))

    def learn_from_run(self, prints_records: bool | None) -> None:
        """Stop comparing the files, other than code, that changed while the job ran, and note how it logs."""
        assert self._stored
        if outputs := [name for name in self._changed_files() if not _is_code(name)]:
            messages.warn(f"{listing([*map(clip, outputs)])} changed during the run, and is taken for the job's output")
        files = {name: digest for name, digest in self._stored.files.items() if name not in outputs}
        prints_records = self.prints_records if prints_records is None else prints_records
        with contextlib.suppress(MlptoolsError):  # on a full disk, the run must still be settled
            self._store(msgspec.structs.replace(self._stored, files=files, prints_records=prints_records))

    def _differences(self) -> Iterator[str]:
        if self._stored is None:
            return
        matcher = difflib.SequenceMatcher(None, self._stored.command, self._word_digests(), autojunk=False)
        for kind, _, _, start, end in matcher.get_opcodes():
            if kind == "delete":
                yield f"something is missing {f'after `{self._quoted(start - 1, start)}`' if start else 'at its start'}"
            elif kind != "equal":
                yield f"`{self._quoted(start, end)}` is {'new' if kind == 'insert' else 'in the place of other words'}"
        for name in self._changed_files():
            yield f"{clip(name)} {'has changed' if _file_digest(name) else 'is empty or gone'}"

    def _quoted(self, start: int, end: int) -> str:
        masked = re.sub(r"(?i)((?:token|key|secret|password)[= ])\S+", r"\1...", " ".join(self._words))
        return clip(" ".join(masked.split()[start:end]))

    def _word_digests(self) -> list[str]:
        return [_digest(os.fsencode(word)) for word in self._words]

    def _changed_files(self) -> list[str]:
        files = self._stored.files if self._stored else {}
        return [name for name, digest in files.items() if _file_digest(name) != digest]

    def _named_files(self) -> set[str]:
        """Return all that the command names, and the code that its scripts name. Their other files may be outputs."""
        modules = re.findall(r"(?<!\S)-m +([\w.]+)", " ".join(self._command))
        names = {*self._command, *(word.partition("=")[2] for word in self._command)}
        names.update(f"{module.replace('.', '/')}{end}" for module in modules for end in (".py", "/__main__.py"))
        if os.sep not in self._command[0] and (program := shutil.which(self._command[0])) and _is_code(program):
            names.add(program)
        written = set[str]()  # as a configuration is, into which a script puts the seed
        for script, text in shell_texts(self._command):
            names.update(word for word in words_in(text, script) if not script or _is_code(word))
            written.update(re.findall(r"""(?:>|\btee(?: -a)? )\s*["']?([\w./+-]+)""", text))
        return {name for name in names - written if name.isprintable() and not self._is_ours(name)}

    def _is_ours(self, path: str) -> bool:
        folder, name = os.path.split(os.path.abspath(path))
        return folder == os.path.abspath(self._folder) and name.startswith(("result_", SERIES_FILE))

    def _store(self, stored: _Stored) -> None:
        self._stored, draft = stored, Path(f"{self._path}.tmp")
        try:
            os.makedirs(self._folder, exist_ok=True)
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
            draft.replace(self._path)
        except OSError as error:
            raise MlptoolsError(f"cannot write to {self._path}: {os_reason(error)}") from None


def _read(path: str) -> _Stored | None:
    try:
        text = Path(path).read_text("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Version).format) > _FORMAT:
            raise MlptoolsError(f"{path} has the format {version}, which needs a later release of mlptools")
        return msgspec.json.decode(text, type=_Stored)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        reason = os_reason(error) if isinstance(error, OSError) else clip(str(error))
        raise MlptoolsError(f"cannot read {path}: {reason}; restore it, or delete it to go on with new seeds") from None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _file_digest(name: str) -> str:
    """Return the digest of a file or an exported function, or nothing if there is none or it is empty."""
    if function := exported_function(name):
        return _digest(os.fsencode(function))
    with contextlib.suppress(OSError):
        if is_stored_file(name) and (size := os.path.getsize(name)):
            with open(name, "rb") as file:
                blocks = [_digest(file.read(_MEBIBYTE)) for _ in range(_DIGESTED_MEBIBYTES)]
            return _digest(f"{size} {' '.join(blocks)}".encode())
    return ""


def _is_code(name: str) -> bool:
    if name.endswith(_CODE) or exported_function(name):
        return True
    with contextlib.suppress(OSError):
        if is_stored_file(name):
            with open(name, "rb") as file:
                return file.read(2) == b"#!"
    return False
