"""What the written rules say of each benchmark, and no rule file holds."""

import math
from typing import Protocol

from msgspec import Struct


class Versioned(Protocol):
    """What a benchmark needs to know of a round."""

    def is_at_least(self, version: str) -> bool: ...


MOST_EPOCHS = 10_000  # an epoch_num beyond this counts samples or tokens


class Schedule(Struct, frozen=True):
    """When the closed division evaluates (training rules §9.4)."""

    since: str  # the first round in which it is known to have held
    samples: int  # between evaluations, before rounding up to whole batches
    skipped: tuple[float, int] | None = None  # (a, b): the first floor(a * batch + b) are left out
    has_fixed_start: bool = True

    def interval(self, batch: float) -> float:
        return math.ceil(self.samples / batch) * batch

    def first(self, batch: float) -> float:
        skipped = math.floor(self.skipped[0] * batch + self.skipped[1]) if self.skipped else 0
        return (skipped + 1) * self.interval(batch)

    def __str__(self) -> str:
        if self.samples == 1:
            return "after every batch"
        words = f"every {self.samples} samples, rounded up to whole batches"
        if self.skipped:
            words += f", skipping the first floor({self.skipped[0]} * global_batch_size + {self.skipped[1]})"
        return words


class Benchmark(Struct, frozen=True, kw_only=True):
    aliases: tuple[str, ...] = ()  # other names of its result folder
    models: dict[str, str] = {}  # from which round on it is which model, where the name does not tell
    runs_dropped: int = 1  # at each end of a result; as many logs may fail their check
    has_rcps: bool = True
    rcp_runs_key: str = "Epochs to converge"  # under which a file of RCPs lists the runs, whatever they count
    rcp_allowance: float = 0  # by which its RCP minimum is lowered
    schedule: Schedule | None = None
    evaluations_per_epoch: int | None = None  # in place of a schedule, in whole batches, rounded down (§9.4)
    evaluates_loss: bool = False  # and not an accuracy or an error rate, whose early course varies widely
    evaluates_offline: bool = False  # on checkpoints, after the clock has stopped
    starts_from_checkpoint: bool = False  # and goes on with its counts; the others that load one count from 0
    has_late_checkpoint: bool = False  # its init_checkpoint_step is above 0, though its counts begin there
    generates_apart: bool = False  # some of the system's accelerators may only generate, and train nothing
    may_count_train_samples: bool = False  # as its convergence, under --rcp-bert-train-samples
    fid_and_clip_target: tuple[float, float] | None = None  # it converges at the first checkpoint that meets both
    per_sample_in_rcps: tuple[str, ...] = ()  # settings that logs give for a batch, and the references for a sample
    epoch_num_counts: str = "epochs"  # in some rounds, which shows in numbers too large to be epochs

    def unit_of(self, progress: float, logged_unit: str) -> str:
        """Return what an amount of progress really counts, whatever the field in which it is logged."""
        return self.epoch_num_counts if logged_unit == "epochs" and progress > MOST_EPOCHS else logged_unit

    def schedule_in(self, ruleset: Versioned, division: str | None) -> Schedule | None:
        """Return the evaluation schedule, where one binds this round and division."""
        is_binding = self.schedule and division == "closed" and ruleset.is_at_least(self.schedule.since)
        return self.schedule if is_binding else None


_PLAIN = Benchmark()

KNOWN = {
    "bert": Benchmark(epoch_num_counts="samples", may_count_train_samples=True),
    "cosmoflow": _PLAIN,
    "deepcam": _PLAIN,
    "deepseekv3_671b": Benchmark(evaluates_loss=True, schedule=Schedule("6.0.0", 1, has_fixed_start=False)),
    "dlrm": _PLAIN,
    "dlrm_dcnv2": Benchmark(evaluations_per_epoch=20),
    "dlrmv4": Benchmark(schedule=Schedule("6.1.0", 2290836, has_fixed_start=False)),
    "flux1": Benchmark(evaluates_loss=True, schedule=Schedule("5.1.0", 262144), rcp_runs_key="samples to converge"),
    "gnmt": _PLAIN,
    "gnn": Benchmark(models={"4.0.0": "rgat"}, evaluations_per_epoch=20),
    "gpt3": Benchmark(evaluates_loss=True, epoch_num_counts="tokens", has_late_checkpoint=True),
    "gpt_oss_20b": Benchmark(evaluates_loss=True, schedule=Schedule("6.0.0", 12288)),
    "llama2_70b_lora": Benchmark(
        evaluates_loss=True,
        schedule=Schedule("4.1.0", 384, (0.125, 2)),
        rcp_runs_key="samples to converge",
    ),
    "llama31_405b": Benchmark(
        evaluates_loss=True, schedule=Schedule("5.1.0", 18432, (0.0026, 12)), rcp_allowance=46080
    ),
    "llama31_8b": Benchmark(
        evaluates_loss=True,
        schedule=Schedule("5.1.0", 12288),
        epoch_num_counts="samples",
    ),
    "maskrcnn": Benchmark(aliases=("mask",)),
    "minigo": Benchmark(
        models={"0.6.0": "minigo on 9x9", "0.7.0": "minigo"},
        has_rcps=False,
        evaluates_offline=True,
        starts_from_checkpoint=True,
    ),
    "ncf": _PLAIN,
    "oc20": _PLAIN,
    "openfold": _PLAIN,
    "qwen35_397b_grpo": Benchmark(evaluates_offline=True, generates_apart=True),
    "resnet": _PLAIN,
    "retinanet": Benchmark(evaluations_per_epoch=1),
    "rgat": Benchmark(evaluations_per_epoch=20),
    "rnnt": Benchmark(models={"1.0.0": "rnnt of 1.0", "1.1.0": "rnnt"}),
    "ssd": Benchmark(models={"0.6.0": "ssd-resnet34", "2.0.0": "retinanet"}),
    "stable_diffusion": Benchmark(
        fid_and_clip_target=(90.0, 0.15), evaluates_offline=True, per_sample_in_rcps=("opt_base_learning_rate",)
    ),
    "transformer": _PLAIN,
    "unet3d": Benchmark(epoch_num_counts="samples", runs_dropped=4),
}


def benchmark_named(name: str | None) -> Benchmark:
    """Return what is known of a benchmark. One that is not known is taken to have nothing special about it."""
    return KNOWN.get(name or "", _PLAIN)


def model_of(name: str | None, ruleset: Versioned) -> str | None:
    """Return a name that results share exactly if their times can be compared, by MLCommons' compatibility table."""
    models = [model for since, model in benchmark_named(name).models.items() if ruleset.is_at_least(since)]
    return models[-1] if models else name


def official_name(alias: str) -> str:
    """Return the name of the benchmark that a result's folder is named for."""
    return next((name for name, each in KNOWN.items() if alias in each.aliases), alias)
