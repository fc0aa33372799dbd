"""Make a passing log for any benchmark from its rule files alone, by trying values until each rule holds."""

import ast
import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from mlperf_logging.compliance_checker import mlp_compliance

from compliance.make_samples import Event, event

_TIMELINE = ("init_start", "init_stop", "run_start", "run_stop")


def passing_log(ruleset: str, benchmark: str, division: str) -> list[Event]:
    folder = Path(mlp_compliance.__file__).parent / f"training_{ruleset}"
    values: dict[str, Any] = {"cache_clear": True, "init_start": None, "seed": 1}
    values |= {"submission_division": division, "submission_benchmark": benchmark}
    evaluations: list[Event] = []
    for name in (f"{division}_{benchmark}", f"{division}_common", "common"):  # the strictest rule picks the value
        blocks = yaml.load((folder / f"{name}.yaml").read_text(), yaml.BaseLoader) or []
        names: dict[str, Any] = {"s": {}, "math": math, "is_integer": mlp_compliance.is_integer}
        for block in blocks:
            rule = block.get("KEY", {})
            key = rule.get("NAME", "")
            if "BEGIN" in block:
                exec(block["BEGIN"]["CODE"].strip(), names)
            elif "ATLEAST_ONE_CHECK" in rule:
                evaluations.append(_solved(rule, names))
            elif key not in (*values, *_TIMELINE, "eval_accuracy") and not key.endswith(("_start", "_stop")):
                values[key] = _solved(rule, names)["value"]
    if all(each["key"] != "eval_accuracy" for each in evaluations):
        evaluations.append(event("eval_accuracy", 0.5, samples_count=1, epoch_num=1))
    progress = {"samples_count": 0, "epoch_num": 1}
    return [
        *(event(key, value) for key, value in values.items()),
        *map(event, ("init_stop", "run_start")),
        *(event(key, **progress) for key in ("block_start", "block_stop", "eval_start")),
        *evaluations,
        event("eval_stop", **progress),
        event("run_stop", status="success"),
    ]


def _solved(rule: dict[str, Any], names: dict[str, Any]) -> Event:
    fields = [rule.get(field, []) for field in ("CHECK", "FIRST_CHECK", "ATLEAST_ONE_CHECK")]
    tests = [test.strip() for field in fields for test in ([field] if isinstance(field, str) else field)]
    guesses = list(_guesses(tests, names))
    if rule["NAME"] == "num_prompts_per_step":  # a later rule multiplies it by 16
        guesses = [16]
    counts = [guess for guess in guesses if type(guess) is int] if "ATLEAST_ONE_CHECK" in rule else [0]
    for value in guesses:
        for samples in counts:
            found = event(rule["NAME"], value, samples_count=samples, epoch_num=1, tensor="weights")
            if all(_evaluated(test, names, found) is True for test in tests):
                exec(rule.get("POST", "").strip(), names, {"v": found})
                return found
    raise ValueError(f"no value found for {rule['NAME']}")


def _guesses(tests: list[str], names: dict[str, Any]) -> Iterator[Any]:
    """Every part of the rule that can be worked out, and its neighbours."""
    yield from (256, 1, 0.5, "sample", *(math.nextafter(256 * 8e-5 / 1152, side) for side in (0, 1)), 256 * 8e-5 / 1152)
    yield 16
    for node in (node for test in tests for node in ast.walk(ast.parse(test, mode="eval"))):
        value = _evaluated(ast.unparse(node), names, None) if isinstance(node, ast.expr) else None
        if isinstance(value, int | float):
            yield from (value, value * 0.99, value * 1.01)
        elif isinstance(value, str):
            yield value


def _evaluated(source: str, names: dict[str, Any], record: Event | None) -> Any:
    try:
        return eval(source, copy.copy(names), {"v": record})
    except Exception:
        return None
