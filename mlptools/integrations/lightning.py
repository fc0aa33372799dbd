"""A callback that logs an MLPerf run from Lightning's Trainer, under either of its package names."""

import contextlib
import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from fractions import Fraction
from types import ModuleType
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader

from mlptools.distributed.collectives import mean
from mlptools.distributed.generators import generator_states, restore_generators
from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.distributed.setup import LONE_GROUP_UNDER_LIGHTNING
from mlptools.errors import DistError
from mlptools.integrations import in_use
from mlptools.integrations.batching import KEYS, Batching, dataset_size, loader_batch_size
from mlptools.integrations.lightning_trainer import batching_of, clip_norm, takes_own_batches, validation_calls
from mlptools.integrations.session import Session
from mlptools.integrations.versions import is_supported, require_supported
from mlptools.run.run import Run
from mlptools.watch.sampler_copy import has_sampler


def _importable(*names: str) -> Iterator[ModuleType]:
    for name in names:
        with contextlib.suppress(ImportError):  # a broken install of one must not cost the job that uses the other
            yield importlib.import_module(name)


def _top_name(package: ModuleType) -> str:
    return package.__name__.partition(".")[0]


_NAMES = ("lightning.pytorch", "pytorch_lightning")
_INSTALLED = list(_importable(*_NAMES)) or [importlib.import_module(_NAMES[0])]  # for the usual error
_PACKAGES = [each for each in _INSTALLED if is_supported(_top_name(each))] or _INSTALLED

if TYPE_CHECKING:
    from lightning.pytorch import Callback
else:
    # Each package's Trainer tests for its own class.
    Callback = type("Callback", tuple(package.Callback for package in _INSTALLED), {})


class MLPerfCallback(Callback):
    """Seeds, logs one run of `trainer.fit`, and stops it at the benchmark's target.

    Make it before the model, as it seeds at once. `metric` is the name under which the module logs the benchmark's
    accuracy in validation. With `watch=False` it leaves out the checks of `Run.watch`. With `follow_schedule=True` the
    Trainer validates when the rules ask, whatever its own interval. Other options are those of `Run`, but `per_rank`
    is false unless given.
    """

    def __init__(self, benchmark: str, metric: str = "val_loss", **options: Any) -> None:
        require_supported(_top_name(_PACKAGES[0]))
        self._session = Session(benchmark, metric, _seed_lightning, options)
        self._batching = Batching()  # until the trainer shows its batches
        self._are_batches_measurable = False
        self._samples = 0  # of all ranks, when they were last added up
        self._own_batches = Fraction()  # of this rank since then; a short one counts as its share
        self._calls = 0  # of training_step since then, which are the same on every rank
        self._step = 0  # at which the schedule was last asked
        self._checkpoint: dict[str, Any] = {}  # this callback's part of the one that training goes on from
        self._has_watched_loader = False

    @property
    def run(self) -> Run:
        """The run, which takes further records from the `setup` hook on."""
        return self._session.run

    @property
    def seed(self) -> int:
        """The seed that training uses and the log holds."""
        return self._session.seed

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        require_supported(*(_top_name(each) for each in _INSTALLED if isinstance(trainer, each.Trainer)))
        if trainer.world_size > 1 and current_group().is_joined and current_group().size == 1:
            raise DistError(LONE_GROUP_UNDER_LIGHTNING)
        if (other := os.environ.get("PL_GLOBAL_SEED")) not in (None, str(self.seed)):
            warn_on_rank_0(
                f"seed_everything({other}) came after the callback, so the logged seed, {self.seed}, "
                "misses what was built since; remove it, or give the callback seed="
            )
        self._session.open()

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        # This is the last hook that is sure to come before Lightning begins to load training batches.
        if self._session.phase != "init":
            return
        if getattr(trainer.train_dataloader, "num_workers", 0):
            warn_on_rank_0(
                "the data's workers were started before the clock; do not read trainer.estimated_stepping_batches"
            )
        # A loader that a hook makes, and a checkpoint's optimizer, are not there until the clock runs.
        loader = trainer.fit_loop._data_source.instance
        is_resumed = bool(trainer.ckpt_path)
        self._session.settle_seed(self._checkpoint.get("seed"), is_resumed, [loader, trainer.train_dataloader])
        # Nor is the sampler, where Lightning puts in its own.
        gets_other_sampler = trainer._data_connector._requires_distributed_sampler
        self._has_watched_loader = has_sampler(loader) and not gets_other_sampler(loader)
        self._session.watch(trainer.strategy.model, loader if self._has_watched_loader else None, with_hooks=False)
        if not is_resumed and self._can_settle_batching(trainer, loader):
            self._log_settings(trainer, loader)
        self._session.start()
        # Lightning keeps no generators, so under the checkpoint's seed the first epoch's draws would come again.
        if is_resumed and "generators" in self._checkpoint:
            with contextlib.suppress(DistError):  # the checkpoint is from another kind of device
                restore_generators(self._checkpoint["generators"])

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self._session.phase != "running":
            return
        loader = trainer.train_dataloader
        if not self._session.run.has_settings and (
            self._can_settle_batching(trainer, loader) or takes_own_batches(trainer)
        ):
            self._log_settings(trainer, loader)
        # Every rank makes the call, as the ranks' loaders may be of different kinds.
        self._session.watch(None, None if self._has_watched_loader else loader)
        # A checkpoint that was saved without this callback tells only its steps.
        self._samples = self._samples or trainer.global_step * self._batching.global_batch
        self._step = trainer.global_step
        self._session.begin_training(trainer.global_step, self._samples, loader, self._checkpoint.get("evaluated"))
        if self._session.run.has_settings:
            self._compare_schedule(trainer)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if self._session.phase != "running":
            return
        if not self._session.run.has_settings:
            self._log_settings(trainer, trainer.train_dataloader, _measured_size(batch))
            self._compare_schedule(trainer)
        self._session.begin_block()
        self._session.own_streams.begin_step(trainer.current_epoch, batch_idx)
        if probe := self._session.probe:  # and no hook, as training_step need not call the module's forward
            probe.begin(batch)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self._session.phase != "running":
            return
        self._session.own_streams.end_step()
        if probe := self._session.probe:
            probe.end(outputs)
        # A batch's first dimension need not count its samples, so it is believed once it has matched the loader's.
        size = None if takes_own_batches(trainer) else _measured_size(batch)
        full = self._batching.micro_batch * self._batching.accumulation // self._batching.calls_per_step
        self._are_batches_measurable |= size == full
        self._own_batches += Fraction(size, full) if size and self._are_batches_measurable else 1
        self._calls += 1
        is_within_step = trainer.global_step == self._step and pl_module.automatic_optimization
        self._step = trainer.global_step
        if self._session.follows_schedule:
            is_due = not is_within_step and self._is_evaluation_due(trainer)
            trainer.check_val_every_n_epoch = trainer._val_check_time_interval = None
            trainer.val_check_batch = 1 if is_due else sys.maxsize
        elif not is_within_step:
            self._session.is_evaluation_due(self._estimated_samples(), trainer.is_last_batch)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._session.own_streams.end_step()  # one that the module has cut short

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if self._session.phase == "running" and not trainer.sanity_checking:
            self._session.begin_evaluation(self._add_up_samples())

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if not self._session.is_evaluating:
            return
        result = self._session.run.agreed_metric(self._session.metric, trainer.callback_metrics)
        if result is None:
            raise self._session.missing_metric(trainer.callback_metrics)
        if self._session.end_evaluation(result):
            trainer.should_stop = True

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self._session.phase == "running":
            self._session.stop_short(self._add_up_samples())

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.run.close(exception)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self._session.phase != "init":  # the Tuner ends a fit early, and the real one follows
            self.run.close()

    def state_dict(self) -> dict[str, Any]:
        # No collective: after SIGTERM or an exception, not every rank saves.
        progress = {"samples": self._estimated_samples(), "evaluated": self.run.state.progress.evaluated}
        return progress | {"seed": self.seed, "generators": generator_states()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._samples, self._own_batches = state_dict["samples"], Fraction()
        self._checkpoint = state_dict

    def _estimated_samples(self) -> int:
        """Return the samples of all ranks, if the others' batches since the last sum were like this one's."""
        return self._samples + round(self._own_batches * self._batching.samples_per_call)

    def _add_up_samples(self) -> int:
        if self._calls:
            self._samples += round(mean(self._own_batches) * self._batching.samples_per_call)
        self._own_batches, self._calls = Fraction(), 0
        return self._samples

    def _is_evaluation_due(self, trainer: Any) -> bool:
        """Decide alike on every rank. Their batches may differ, so the samples are added up wherever one may be due."""
        most = self._samples + round(self._calls * self._batching.samples_per_call)
        if trainer.is_last_batch or self.run.state.progress.would_be_due_at(most):
            return self._session.is_evaluation_due(self._add_up_samples(), trainer.is_last_batch)
        return self._session.is_evaluation_due(most, ends_epoch=False)

    def _can_settle_batching(self, trainer: Any, loader: Any) -> bool:
        """Tell whether the sizes are as well known now as they will be with the first batch."""
        declared = self._session.declared
        is_declared = all(key in declared for key in KEYS[:2])
        if takes_own_batches(trainer) and is_declared and "train_samples" in declared:
            return True
        return bool(loader_batch_size(loader) or (is_declared and isinstance(loader, DataLoader)))

    def _compare_schedule(self, trainer: Any) -> None:
        if self._session.follows_schedule and not trainer.enable_validation:
            warn_on_rank_0("follow_schedule=True can do nothing, as the Trainer has no validation to run")
        elif (calls := validation_calls(trainer)) is not None:
            self._session.compare_schedule(float(call * self._batching.samples_per_call) for call in calls)

    def _log_settings(self, trainer: Any, loader: Any, measured: int | None = None) -> None:
        module, declared = trainer.lightning_module, self._session.declared
        used = in_use.parallelism_settings(module, getattr(module, "device_mesh", None)) | in_use.lora_settings(module)
        self._batching = batching_of(trainer, loader, measured, declared | used)
        used["opt_gradient_clip_norm"] = clip_norm(trainer)
        for config in trainer.lr_scheduler_configs[:1]:
            if config.interval == "step":
                used |= in_use.schedule_settings(config.scheduler)
        # The Trainer's max_steps only cuts training off, so it need not be the schedule's.
        max_steps = trainer.max_steps if trainer.max_steps > 0 else None
        validation = trainer.val_dataloaders
        if validation is None:
            validation = trainer.fit_loop.epoch_loop.val_loop._data_source.instance
        defaults = {
            "train_samples": dataset_size(loader) if _is_whole(trainer.limit_train_batches) else None,
            "eval_samples": dataset_size(validation) if _is_whole(trainer.limit_val_batches) else None,
            "max_steps": max_steps,
            "opt_learning_rate_training_steps": max_steps,
        }
        self._session.log_settings(self._batching, used, next(iter(trainer.optimizers), None), defaults)


def _seed_lightning(seed: int) -> None:
    """Seed in Lightning's way, from which its samplers, workers and spawned ranks take their seeds."""
    seed_everything = _PACKAGES[0].seed_everything
    quiet = {"verbose": False} if "verbose" in inspect.signature(seed_everything).parameters else {}
    seed_everything(seed, workers=os.environ.get("PL_SEED_WORKERS") != "0", **quiet)


def _is_whole(limit: float) -> bool:
    """Tell whether a limit on batches leaves them all: 1.0 does, and 1 leaves one."""
    return isinstance(limit, float) and limit == 1


def _measured_size(batch: Any) -> int | None:
    """Return the first dimension of the batch's first tensor, as Lightning's `log` takes it."""
    sizes = _PACKAGES[0].utilities.data._extract_batch_size(batch)
    return next((size for size in sizes if size is not None), None)
