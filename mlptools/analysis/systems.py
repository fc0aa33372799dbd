"""Say what hardware a result ran on."""

import os

from msgspec import Struct, structs

from mlptools.submission.load.discover import surroundings
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.submission.load.system import accelerators_of, read_system


class System(Struct, frozen=True):
    """What a result's place and its system file say, or else its log. What neither says is None."""

    organisation: str | None
    name: str | None  # of its folder
    description: str | None  # its system_name
    accelerator: str | None  # as it is written there
    accelerators: int | None


def system_of(result: Result, run: LoggedRun) -> System:
    """Return the system of one of a result's runs."""
    folder = result.folder
    if folder.organisation is None:  # as for a log that is named by itself
        organisation, system_folder = surroundings(folder.path)
        folder = structs.replace(folder, organisation=organisation, system_folder=system_folder)
    fields = read_system(folder.system_file) or {}
    accelerator, accelerators = accelerators_of(fields)
    return System(
        organisation=_name(folder.organisation) or _text(run.log.submission.get("org")),
        name=_name(folder.system_folder) or _text(run.log.submission.get("platform")),
        description=_text(fields.get("system_name")),
        accelerator=accelerator,
        accelerators=accelerators or accelerators_of(run.log.settings)[1],
    )


def _name(folder: str | None) -> str | None:
    return folder and os.path.basename(os.path.abspath(folder))


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
