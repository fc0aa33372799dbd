"""Made-up logs and submissions; no training is behind them. Running this rewrites compliance/samples."""

import json
import random
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Event = dict[str, Any]

SAMPLES = Path(__file__).parent / "samples"
START_MS = 1_788_000_000_000  # 2026-08-29, in round 6.1
EVAL_INTERVAL = 12288

SYSTEM = dict.fromkeys(
    """host_processor_model_name host_processor_frequency host_processor_caches host_processor_interconnect
    host_memory_capacity host_storage_type host_storage_capacity host_networking host_networking_topology
    host_memory_configuration accelerator_model_name accelerator_host_interconnect accelerator_frequency
    accelerator_on-chip_memories accelerator_memory_configuration accelerator_memory_capacity accelerator_interconnect
    accelerator_interconnect_topology cooling hw_notes framework other_software_stack operating_system
    sw_notes""".split(),  # noqa: SIM905
    "made up",
) | {
    "submitter": "SampleOrg",
    "division": "closed",
    "status": "Available on-premise",
    "system_name": "sample",
    "number_of_nodes": "1",
    "host_processors_per_node": "2",
    "host_processor_core_count": "32",
    "host_processor_vcpu_count": "64",
    "accelerators_per_node": "8",
}

LLAMA_SETTINGS = {
    "global_batch_size": 32,
    "gradient_accumulation_steps": 1,
    "micro_batch_size": 4,
    "max_sequence_length": 8192,
    "max_steps": 1_200_000,
    "opt_name": "adamw",
    "opt_base_learning_rate": 0.0008,
    "opt_end_learning_rate": 0.00008,
    "opt_learning_rate_warmup_steps": 128,
    "opt_learning_rate_decay_steps": 1_199_872,
    "opt_learning_rate_decay_schedule": "cosine with linear warmup",
    "opt_adamw_beta_1": 0.9,
    "opt_adamw_beta_2": 0.95,
    "opt_adamw_epsilon": 1e-5,
    "opt_adamw_weight_decay": 0.1,
    "opt_gradient_clip_norm": 1.0,
    "train_samples": 1_574_207_408,
    "eval_samples": 1024,
    "config_filename": "config.sh",
    **{f"lowest_numerical_precision_in_{part}": "bfloat16" for part in ("linear", "attn", "comm")},
    **{f"{kind}_parallelism": 1 for kind in ("tensor", "pipeline", "context", "expert")},
}


def event(key: str, value: Any = None, time_ms: float = START_MS, **metadata: Any) -> Event:
    kind = "INTERVAL_START" if key.endswith("_start") else "INTERVAL_END" if key.endswith("_stop") else "POINT_IN_TIME"
    metadata = {"file": "train.py", "lineno": 1, **metadata}
    return {"namespace": "", "time_ms": time_ms, "event_type": kind, "key": key, "value": value, "metadata": metadata}


def text(events: Iterable[Event | str]) -> str:
    """A string among the events stands for a line of other output."""
    return "".join(f"{each}\n" if isinstance(each, str) else f":::MLLOG {json.dumps(each)}\n" for each in events)


def write(path: Path, events: Iterable[Event | str]) -> Path:
    """Write a log. A result file ends with a line of the framework's output, which keeps the events' line numbers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text([*events, "Training has ended."] if path.match("result_*.txt") else events).encode())
    return path


def llama_run(
    seed: int = 1, minutes: float = 60, evaluations: int = 15, start_ms: int = START_MS, **settings: Any
) -> list[Event]:
    """A closed llama31_8b run that passes rounds 5.1 to 6.1 with no warning, unless `settings` spoil it."""
    noise = random.Random(seed)
    names = {"benchmark": "llama31_8b", "division": "closed", "org": "SampleOrg", "platform": "sample"}
    values = {"cache_clear": True, "init_start": None, "seed": seed}
    values |= {f"submission_{name}": value for name, value in names.items()} | LLAMA_SETTINGS | settings
    events = [event(key, value, start_ms) for key, value in values.items()]
    began, block_ms = start_ms + 120_000, minutes * 60_000 / evaluations
    events += [event("init_stop", None, began), event("run_start", None, began)]
    for done in range(1, evaluations + 1):
        ended, samples = began + round(done * block_ms), done * EVAL_INTERVAL
        trained = ended - round(block_ms / 12)
        loss = round(3.28 + 3.1 * (done**-0.6 - evaluations**-0.6) * noise.uniform(0.97, 1.03), 4)
        events += [
            event("block_start", None, began + round((done - 1) * block_ms), samples_count=samples - EVAL_INTERVAL),
            event("block_stop", None, trained, samples_count=samples),
            event("eval_start", None, trained, samples_count=samples),
            event("eval_accuracy", loss, ended, samples_count=samples),
            event("eval_stop", None, ended, samples_count=samples),
        ]
    return [*events, event("run_stop", None, began + round(minutes * 60_000), status="success")]


def write_result(
    organisation: Path, runs: Iterable[list[Event]], system: str = "sample", place: str = "llama31_8b", **fields: Any
) -> Path:
    """Returns the result's folder. `fields` go in the system file."""
    code = f"benchmarks/{Path(place).name}/implementations/sample"
    for path, contents in (
        (f"systems/{system}.json", json.dumps(SYSTEM | fields, indent=1)),
        ("benchmarks/config.sh", "# Stands for the run's configuration."),
        (f"{code}/run_and_time.sh", "# Stands for the training code."),
        (f"{code}/README.md", "# Running\n\n    source ../../../config.sh && sh run_and_time.sh"),
    ):
        (organisation / path).parent.mkdir(parents=True, exist_ok=True)
        (organisation / path).write_text(contents + "\n")
    folder = organisation / "results" / system / place
    for index, events in enumerate(runs):
        write(folder / f"result_{index}.txt", events)
    return folder


def write_samples(root: Path) -> None:
    write(root / "clean.log", llama_run())
    write(root / "wrong.log", llama_run(opt_learning_rate_decay_steps=1_199_873, opt_adamw_beta_1=0.8999999761581421))
    lengths = [14, 15, 14, 15, 14, 16, 14, 15, 14, 14]
    runs = [llama_run(100 + index, (3.9 + index / 50) * length, length) for index, length in enumerate(lengths)]
    write_result(root / "training_6.1" / "SampleOrg", runs)


if __name__ == "__main__":
    shutil.rmtree(SAMPLES, ignore_errors=True)
    write_samples(SAMPLES)
