"""Made-up runs of benchmarks that count epochs."""

from compliance.make_samples import event

HPC_START_MS = 1_695_000_000_000  # in round 3.0


def one_epoch_run(benchmark, seed, start_ms, minutes, settings, evaluation):
    """Return a closed run whose only evaluation is `evaluation`, a key, a value and an epoch_num."""
    names = {"benchmark": benchmark, "division": "closed", "org": "SampleOrg", "platform": "sample", "status": "onprem"}
    values = {"cache_clear": True, "init_start": None, "seed": seed}
    values |= {f"submission_{name}": value for name, value in names.items()} | settings
    key, value, epoch = evaluation
    stop_ms = start_ms + minutes * 60_000
    return [
        *(event(name, setting, start_ms) for name, setting in values.items()),
        event("init_stop", None, start_ms),
        event("run_start", None, start_ms),
        event("epoch_start", None, start_ms, epoch_num=epoch),
        event("epoch_stop", None, stop_ms, epoch_num=epoch),
        event("eval_start", None, stop_ms, epoch_num=epoch),
        event(key, value, stop_ms, epoch_num=epoch),
        event("eval_stop", None, stop_ms, epoch_num=epoch),
        event("run_stop", None, stop_ms, status="success"),
    ]


def oc20_run(index):
    """Return a run that starts `index` minutes after the first, and takes `index` minutes longer."""
    settings = {"number_of_nodes": 4, "accelerators_per_node": 8, "train_samples": 2_000_000, "eval_samples": 1_000_000}
    settings |= {"global_batch_size": 256, "opt_name": "AdamW", "opt_base_learning_rate": 0.0004}
    schedule = {"warmup_steps": 31252, "warmup_factor": 0.2, "decay_boundary_steps": [125008], "decay_factor": 0.1}
    settings |= {f"opt_learning_rate_{name}": value for name, value in schedule.items()}
    start_ms = HPC_START_MS + index * 60_000
    return one_epoch_run("oc20", index + 1, start_ms, 90 + index, settings, ("eval_error", 0.035, 21))
