"""A run's energy, from the power readings beside its log."""

import glob
import itertools
import math
import os
import statistics

from mlptools.check.findings import Remark
from mlptools.errors import CheckError
from mlptools.records.reader import read_log
from mlptools.records.record import Record
from mlptools.text import clip, count, duration, is_finite, nearest, show

_LONGEST_GAP_MS = 5000
_LEAST_COVERAGE = 0.95
_FEWEST_READINGS = 60
_NODE_KEYS = ("power_measurement_start", "power_measurement_stop", "power_reading", "conversion_eff")
_SWITCH_KEYS = ("interconnect_power_est", "conversion_eff")
_FOR_A_SWITCH = "Log the switch's power, in watts, as interconnect_power_est."
_HOW_TO_CONVERT = (
    "Convert the meter's output to MLLOG records, in plain UTF-8: power_measurement_start, a power_reading in watts "
    "for each second, and power_measurement_stop."
)


def has_power_folder(log: str) -> bool:
    return os.path.isdir(os.path.join(os.path.dirname(log), "power"))


def readings_folder(log: str) -> str:
    return os.path.join(os.path.dirname(log), "power", os.path.basename(log).split(".")[0])


def power_files(log: str, kind: str) -> list[str]:
    """Return the paths of a run's readings of one kind, which is "node" or "sw"."""
    return sorted(glob.glob(f"{glob.escape(readings_folder(log))}/{kind}_*.txt"))


def measure_energy(log: str, run_ms: float) -> tuple[float | None, list[Remark]]:
    """Return the joules over all of a run's nodes and switches, or None with the reason.

    A remark has a key only if it is about a misspelling of one.
    """
    nodes, switches = power_files(log, "node"), power_files(log, "sw")
    if not nodes:
        return None, [_no_energy(readings_folder(log), "there is no node_*.txt")]
    joules, remarks = 0.0, list[Remark]()
    for path in nodes + switches:
        misspelt, others = list[Remark](), list[Remark]()
        try:
            records = list(read_log(path))
            if not records and path in nodes:
                return None, [_no_energy(path, "the file holds no MLLOG record", _HOW_TO_CONVERT)]
            misspelt = _misspelt_keys(path, records, _NODE_KEYS if path in nodes else _SWITCH_KEYS)
            joules += (_node_energy if path in nodes else _switch_energy)(path, records, run_ms, others)
        except (CheckError, ValueError) as error:
            return None, misspelt or [_no_energy(path, str(error).removeprefix(f"{path}: "))]
        except (TypeError, OverflowError):
            return None, [_no_energy(path, "a reading or conversion_eff is not a number")]
        if not math.isfinite(joules):
            line = next((record.line for record in records if not is_finite(record.value)), None)
            return None, [Remark("no energy: a value is NaN or infinite", line=line, path=path)]
        remarks += misspelt or others  # which the misspelling would explain
    return joules, remarks


def _no_energy(path: str, cause: str, help: str | None = None) -> Remark:
    return Remark(f"no energy: {cause}, and the official summarizer stops on that", help=help, path=path)


def _misspelt_keys(path: str, records: list[Record], known: tuple[str, ...]) -> list[Remark]:
    """Return a remark on each unknown key that looks like a known key which the file lacks."""
    first_lines = {record.key: record.line for record in reversed(records)}
    lacking = [key for key in known if key not in first_lines]
    return [
        Remark(f"{clip(key)} is not counted in the energy: did you mean {meant}?", line, clip(key), path=path)
        for key, line in first_lines.items()
        if key not in known and (meant := nearest(key, lacking))
    ]


def _node_energy(path: str, records: list[Record], run_ms: float, remarks: list[Remark]) -> float:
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
        remarks.append(Remark(message, line=negative.line, help="Check the meter.", path=path))
    elif not has_stop:
        remarks.append(Remark("power_measurement_stop is missing; the last reading stands for it", path=path))
    remarks += _gaps(path, readings, start, stop, run_ms)
    return efficiency * watt_ms * run_ms / (stop - start) / 1000


def _gaps(path: str, readings: list[Record], start: float, stop: float, run_ms: float) -> list[Remark]:
    gaps = [later - earlier for earlier, later in itertools.pairwise([start, *(r.time_ms for r in readings), stop])]
    longest, usual = max(gaps), statistics.median(gaps)
    if longest > _LONGEST_GAP_MS:
        line = readings[min(gaps.index(longest), len(readings) - 1)].line if readings else None
        return [Remark(f"a gap of {duration(longest)} in the power readings", line=line, path=path)]
    if stop - start < _LEAST_COVERAGE * run_ms:
        return [Remark(f"power is measured for {duration(stop - start)} of a run of {duration(run_ms)}", path=path)]
    if len(readings) < _FEWEST_READINGS:
        help = "Let a run this short train on after run_stop, with the meter running, until there are enough."
        message = f"power is measured with {count(len(readings), 'reading')}, and needs {_FEWEST_READINGS}"
        return [Remark(message, help=help, path=path)]
    if usual > 1500:
        message = f"power is read every {duration(usual)}, not every second"
        return [Remark(message, severity="warning" if usual > 2500 else "note", path=path)]
    return []


def _switch_energy(path: str, records: list[Record], run_ms: float, remarks: list[Remark]) -> float:
    efficiency = 1.0
    for record in records:
        if record.key == "conversion_eff":
            efficiency = record.value
        elif record.key == "interconnect_power_est":
            return float(efficiency * record.value * run_ms / 1000)
    lack = "interconnect_power_est is missing" if records else "the file holds no MLLOG record"
    remarks.append(Remark(f"{lack}, so the switch adds no energy", help=_FOR_A_SWITCH, path=path))
    return 0.0
