"""The official check of a result's power folder."""

import os
from collections import Counter
from collections.abc import Sequence

from mlptools.check.findings import Rule
from mlptools.errors import os_reason

POWER_FILES = Rule(
    "power-files",
    "error",
    why="Each run needs power/<result>/node_N.txt and sw_N.txt, numbered from 0 and as many as the other "
    "runs have. A run without counts as one that fails its check, so one is tolerated, with a warning.",
    fix="Add or rename the files.",
)


def check_power_folder(folder: str, logs: Sequence[str]) -> tuple[dict[str, str], str | None]:
    """Return what is wrong by log, and why the official check would crash, if it would."""
    logs = sorted(logs)
    faults: dict[str, str] = {}
    counts: dict[str, list[int]] = {"node": [], "sw": []}
    for log in logs:
        name = os.path.splitext(os.path.basename(log))[0]
        try:
            files = os.listdir(os.path.join(folder, name))
        except (FileNotFoundError, NotADirectoryError):
            faults[log] = f"power/{name} is missing"
            continue
        except OSError as error:
            return faults, f"power/{name} cannot be read: {os_reason(error)}"
        for kind, seen in counts.items():
            own = [file for file in files if file.startswith(kind)]
            try:
                numbers = [int(os.path.splitext(file)[0].split("_")[-1]) for file in own]
            except ValueError:
                return faults, f"a {kind} file in power/{name} is not named {kind}_N.txt"
            if not all(0 <= number < len(own) for number in numbers):
                faults[log] = f"the {kind} files in power/{name} are not numbered from 0 to {len(own) - 1}"
            seen.append(len(own))
    if not counts["node"]:
        return faults, "power/ has a folder for none of the runs"
    for kind, seen in counts.items():
        usual = Counter(seen).most_common(1)[0][0]
        # As in the official check, a missing folder shifts the blame for the runs after it by one.
        for log, number in zip(logs, seen, strict=False):
            if number != usual:
                faults.setdefault(log, f"it has {number} {kind} power files, the other runs {usual}")
    return faults, None
