"""A run's energy, and the official checks of a result's power folder."""

import glob
import itertools
import math
import os
import statistics
from collections import Counter
from collections.abc import Sequence

from mlptools.check.findings import Finding, Rule
from mlptools.errors import CheckError, os_reason
from mlptools.records.reader import read_log
from mlptools.records.record import Record
from mlptools.text import duration, is_finite, show

POWER_FILES = Rule(
    "power-files",
    "error",
    why="Each run needs power/<result>/node_N.txt and sw_N.txt, numbered from 0 and as many as the other "
    "runs have. A run without counts as one that fails its check, so one is tolerated, with a warning.",
    fix="Add or rename the files.",
)
POWER_READINGS = Rule(
    "power-readings",
    "warning",
    why="Power is to be read every second over the whole run; energy is extrapolated over whatever is not. "
    "Steady readings up to 2.5 seconds apart are a note.",
    fix="Start the meter before run_start, stop it after run_stop, and sample once a second.",
)

_LONGEST_GAP_MS = 5000
_LEAST_COVERAGE = 0.95


def has_power_folder(log: str) -> bool:
    return os.path.isdir(os.path.join(os.path.dirname(log), "power"))


def readings_folder(log: str) -> str:
    return os.path.join(os.path.dirname(log), "power", os.path.basename(log).split(".")[0])


def measure_energy(log: str, run_ms: float) -> tuple[float | None, list[Finding]]:
    """Joules over all of a run's nodes and switches, or None with the reason."""
    folder = readings_folder(log)
    nodes, switches = (sorted(glob.glob(f"{glob.escape(folder)}/{kind}_*.txt")) for kind in ("node", "sw"))
    if not nodes:
        return None, [POWER_READINGS.found(folder, "no node_*.txt, so the run has no energy")]
    joules, findings = 0.0, list[Finding]()
    for path in nodes + switches:
        try:
            records = list(read_log(path))
            joules += (
                _node_energy(path, records, run_ms, findings) if path in nodes else _switch_energy(records, run_ms)
            )
        except (CheckError, ValueError) as error:
            return None, [POWER_READINGS.found(path, f"no energy: {str(error).removeprefix(f'{path}: ')}")]
        except (TypeError, OverflowError):
            return None, [POWER_READINGS.found(path, "no energy: a reading or conversion_eff is not a number")]
        if not math.isfinite(joules):
            line = next((record.line for record in records if not is_finite(record.value)), None)
            return None, [POWER_READINGS.found(path, "no energy: a value is NaN or infinite", line=line)]
    return joules, findings


def _node_energy(path: str, records: list[Record], run_ms: float, findings: list[Finding]) -> float:
    start = stop = None
    efficiency, watt_ms, previous, readings = 1.0, 0.0, 0.0, []
    for record in sorted(records, key=lambda record: record.time_ms):
        if record.key == "power_measurement_start":
            start = previous = record.time_ms
        elif record.key == "power_measurement_stop":
            stop = record.time_ms
        elif record.key == "conversion_eff":
            efficiency = record.value
        elif record.key == "power_reading" and start is not None and stop is None:
            watt_ms += record.value * (record.time_ms - previous)
            previous = record.time_ms
            readings.append(record)
    if start is None:
        raise ValueError("power_measurement_start is missing")
    has_stop, stop = stop is not None, previous if stop is None else stop
    if stop == start:
        raise ValueError("the measurement stops when it starts")
    if negative := next((record for record in readings if record.value < 0), None):
        message = f"power_reading is {show(negative.value)}, expected 0 or more"
        findings.append(POWER_READINGS.found(path, message, line=negative.line, help="Check the meter."))
    elif not has_stop:
        findings.append(POWER_READINGS.found(path, "power_measurement_stop is missing; the last reading stands for it"))
    findings += _gaps(path, readings, start, stop, run_ms)
    return efficiency * watt_ms * run_ms / (stop - start) / 1000


def _gaps(path: str, readings: list[Record], start: float, stop: float, run_ms: float) -> list[Finding]:
    gaps = [later - earlier for earlier, later in itertools.pairwise([start, *(r.time_ms for r in readings), stop])]
    longest, usual = max(gaps), statistics.median(gaps)
    if longest > _LONGEST_GAP_MS:
        line = readings[min(gaps.index(longest), len(readings) - 1)].line if readings else None
        return [POWER_READINGS.found(path, f"a gap of {duration(longest)} in the power readings", line=line)]
    if stop - start < _LEAST_COVERAGE * run_ms:
        return [
            POWER_READINGS.found(path, f"power is measured for {duration(stop - start)} of a run of {duration(run_ms)}")
        ]
    if usual > 1500:
        message = f"power is read every {duration(usual)}, not every second"
        return [POWER_READINGS.found(path, message, severity="warning" if usual > 2500 else "note")]
    return []


def _switch_energy(records: list[Record], run_ms: float) -> float:
    efficiency = 1.0
    for record in records:
        if record.key == "conversion_eff":
            efficiency = record.value
        elif record.key == "interconnect_power_est":
            return float(efficiency * record.value * run_ms / 1000)
    return 0.0


def check_power_folder(folder: str, logs: Sequence[str]) -> tuple[dict[str, str], str | None]:
    """What is wrong by log, and why the official check would crash, if it would."""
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
