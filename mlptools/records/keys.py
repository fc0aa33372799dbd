"""The keys and metadata fields that mark a run's timeline."""

from typing import Any

from mlptools.records.record import TRACKED_STATS

TRAINING_KEYS = ("block_start", "block_stop", "epoch_start", "epoch_stop")
EVALUATION_KEYS = ("eval_start", "eval_stop", "eval_accuracy")
DATA_SET_KEYS = ("train_samples", "eval_samples")  # settings that may be known only once the clock runs
CLOCK_KEYS = ("init_start", "init_stop", "run_start", "run_stop")
AFTER_INIT_KEYS = CLOCK_KEYS[1:]
JOB_SCRIPT_KEYS = ("cache_clear", "init_start", "submission_")  # prefixes of what is logged ahead of a run
TIMELINE_KEYS = (*CLOCK_KEYS, *TRAINING_KEYS, *EVALUATION_KEYS)
STEP_KEYS = (TRACKED_STATS, "train_loss")  # which jobs log every few steps, often with the samples so far
ACCURACY_KEYS = ("eval_accuracy", "eval_error")  # CosmoFlow and OpenCatalyst log an error

INTERRUPTED_BY = "interrupted_by"  # in run_stop's metadata, when the run did not end by its own choice
PROGRESS_UNITS = {"samples_count": "samples", "epoch_num": "epochs", "step_num": "steps"}  # in order of preference
RESUMED = "resumed_from_checkpoint"
SUSPENDED = "suspended"  # the process has left, and another is to evaluate the run and stop its clock


def comes_after_init(key: Any) -> bool:
    """Tell whether a key is logged only once a run is past its initialisation, as run_start and eval_stop are."""
    return key != "init_start" and (key in TIMELINE_KEYS or key in ACCURACY_KEYS)


def is_said_by_scripts(key: str) -> bool:
    """Tell whether a key is one that job scripts log around a run, and so is no sign of the training itself."""
    return key != "init_start" and key.startswith(JOB_SCRIPT_KEYS)


def is_setting_key(key: Any) -> bool:
    """Tell whether a key tells neither of the submission nor of the run's timeline."""
    return isinstance(key, str) and not comes_after_init(key) and not key.startswith(JOB_SCRIPT_KEYS)
