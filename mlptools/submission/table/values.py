"""The values in a round's table: those that describe a system, and those that describe one of its results."""

import math
import os
import re
from typing import Any

from mlptools.spec import references
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.rounds import Round
from mlptools.submission.load.results import Result
from mlptools.submission.rcp.check import Rcp, is_closed
from mlptools.submission.score.result import Score
from mlptools.text import is_number

Value = str | int | float | None
Values = dict[str, Value]

SYSTEM_COLUMNS = (
    "division",
    "availability",
    "submitter",
    "system",
    "number_of_nodes",
    "host_processor_model_name",
    "host_processors_count",
    "accelerator_model_name",
    "accelerators_count",
    "framework",
    "notes",
    "private_id",
)
LINK_COLUMNS = ("details_url", "code_url")
STRONG_METRICS = ("time_to_train", "Energy", "GBS", "samples_to_converge", "RCP", "rcp_scaling_factor")
WEAK_METRICS = ("number_of_models", "instance_scale", "time_to_train_all")
PRECISIONS = tuple(f"lowest_numerical_precision_in_{part}" for part in ("linear", "attn", "comm"))
PARALLELISMS = tuple(f"{kind}_parallelism" for kind in ("tensor", "pipeline", "context", "expert"))


def system_values(system: dict[str, Any], path: str, private_id: Any, ruleset: Round) -> Values:
    """Return the values for the system file at `path`. What it lacks, or gives in an unusable form, is None."""
    name, accelerator, framework, submitter = (
        _text(system.get(field)) for field in ("system_name", "accelerator_model_name", "framework", "submitter")
    )
    if name == "tpu-v3" and (cores := _product(2, system.get("accelerators_per_node"))) is not None:
        name = f"TPUv3.{cores}"
    if framework and "TensorFlow" in framework:
        framework = re.sub(r" commit hash = .*", "", framework)
    nodes = system.get("number_of_nodes")
    repository = f"https://github.com/mlcommons/{ruleset.usage}_results_v{ruleset.version.removesuffix('.0')}"
    return {
        "division": _text(system.get("division")),
        "availability": _text(system.get("status")),
        "submitter": submitter,
        "system": name,
        "number_of_nodes": _text(nodes),
        "host_processor_model_name": _text(system.get("host_processor_model_name")),
        "host_processors_count": _product(nodes, system.get("host_processors_per_node")),
        "accelerator_model_name": "TPUv3" if accelerator == "tpu-v3" else accelerator,
        "accelerators_count": _product(nodes, system.get("accelerators_per_node")),
        "framework": framework,
        "notes": ";".join(str(system[field]) for field in ("hw_notes", "sw_notes") if system.get(field)),
        "private_id": _text(private_id) or "",
        "details_url": submitter and f"{repository}/blob/main/{submitter}/systems/{os.path.basename(path)}",
        "code_url": submitter and f"{repository}/blob/master/{submitter}/benchmarks",
    }


def result_values(result: Result, score: Score) -> Values:
    """Return a result's values by metric, for the plain table and the detailed one."""
    if result.is_weak_scaling:
        rate = score.throughput
        figures = (rate.models, rate.logged_scale, score.minutes) if rate else (None, None, None)
        return dict(zip(WEAK_METRICS, map(_float, figures), strict=True))
    has_rcp = result.ruleset.checks_rcp and is_closed(result) and benchmark_named(result.benchmark).has_rcps
    return {
        "time_to_train": _float(score.minutes),
        "Energy": _float(score.energy_joules),
        "GBS": _batch_size(result) if has_rcp else None,
        "samples_to_converge": _convergence(score) if has_rcp else None,
        "RCP": _rcp_word(result, score.rcp),
        "rcp_scaling_factor": _float(score.scaling_factor),
        **{key: _setting(result, key) for key in (*PRECISIONS, *PARALLELISMS)},
    }


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _float(value: Any) -> float | None:
    return float(value) if is_number(value) and math.isfinite(value) else None


def _product(first: Any, second: Any) -> int | None:
    """Multiply two counts, read as the summarizer reads them: 8, "8" and 8.0 are all eight."""
    try:
        product = int(first) * int(second)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(product) if is_number(product) else None


def _batch_size(result: Result) -> float | None:
    sizes = {_float(run.convergence and run.convergence.batch_size) for run in result.runs}
    return sizes.pop() if len(sizes) == 1 else None


def _convergence(score: Score) -> float | None:
    """Return the mean without one run at each end, which is all that the summarizer drops even for unet3d."""
    kept = sorted(math.inf if run.convergence is None else run.convergence for run in score.runs)[1:-1]
    if math.inf in kept:
        return _float(score.rcp.mean)  # the summarizer averages in 1e9 for each such run
    return _float(sum(kept) / len(kept)) if kept else None


def _rcp_word(result: Result, rcp: Rcp) -> str | None:
    """Return the summarizer's word for the outcome of the RCP check."""
    if rcp.verdict != "fail":
        return "Pass" if rcp.verdict == "pass" else None
    if not references.reference_points(result.rcps):
        return "No RCP"
    if rcp.batch_size is None:
        return "Unknown state"
    limit = references.limit_for(result.rcps, rcp.batch_size)
    return {"exact": "Fail", "interpolated": "Interp. Fail", "smallest": "Missing"}[limit.basis] if limit else "Missing"


def _setting(result: Result, key: str) -> Value:
    """Return the value that the runs log for a key, or all their values if they differ."""
    logged = (run.log.settings[key] for run in result.runs if key in run.log.settings)
    values = {str(value): value for value in logged}
    if len(values) == 1 and _float(only := next(iter(values.values()))) is not None:
        return int(only) if only == int(only) else float(only)
    return ", ".join(sorted(values)) or None
