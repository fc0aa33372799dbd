"""A callback that logs an MLPerf run from Hugging Face's Trainer."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.errors import how_to_install
from mlptools.integrations.batching import Batching, Seen, dataset_size, loader_batch_size, settle
from mlptools.integrations.in_use import are_replicas_known, lora_settings, parallelism_settings, schedule_settings
from mlptools.integrations.session import Session
from mlptools.integrations.versions import require_supported
from mlptools.parallelism import loaded
from mlptools.run.run import Run
from mlptools.watch.sampler_copy import has_sampler, layers, outer_sampler

try:
    import accelerate.data_loader  # noqa: F401
    from transformers import TrainerCallback, TrainingArguments, set_seed
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(how_to_install("transformers") or str(error), name=error.name) from None

_STATE_KEY = "mlptools"  # not the class's name, by which the Trainer would make the callback anew


class MLPerfCallback(TrainerCallback):
    """Seeds, logs one run of `trainer.train`, and stops it at the benchmark's target.

    Make it before the model, as it seeds at once. `metric` is the name of the benchmark's accuracy among the
    evaluation's metrics. With `watch=False` it leaves out the checks of `Run.watch`. With `follow_schedule=True` the
    Trainer evaluates when the rules ask, whatever its own arguments say. Other options are those of `Run`, but
    `per_rank` is false unless given.
    """

    def __init__(self, benchmark: str, metric: str = "eval_loss", **options: Any) -> None:
        require_supported("transformers", "accelerate")
        self._session = Session(benchmark, metric, set_seed, options)
        self._batching = Batching()  # until the trainer shows its batches
        self._epoch_size: tuple[int, int] | None = None  # in batches and in samples, unless the data is a stream
        self._batches = 0
        self._other_metrics: set[str] = set()  # from the open evaluation

    @property
    def run(self) -> Run:
        """The run, which takes further records once the Trainer is made."""
        return self._session.run

    @property
    def seed(self) -> int:
        """The seed that training uses and the log holds."""
        return self._session.seed

    def on_init_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._open(args)

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        loader, trainers_seed = kwargs["train_dataloader"], args.seed
        self._open(args)  # `add_callback` comes too late for on_init_end
        if self._session.phase != "init":
            return
        # The Trainer saves this dict in each checkpoint, and has loaded it by now.
        saved = getattr(state, "stateful_callbacks", {})  # which Transformers has from 4.41 on
        of_checkpoint = saved.get(_STATE_KEY, {}).get("seed")
        self._session.settle_seed(of_checkpoint, is_resumed=state.global_step > 0, loaders=[loader])
        args.seed, saved[_STATE_KEY] = self.seed, {"seed": self.seed}
        if args.seed != trainers_seed and args.data_seed is None and has_sampler(loader):
            for sampler in layers(outer_sampler(loader)):
                if isinstance(sampler, loaded("accelerate.data_loader", "SeedableRandomSampler")):
                    sampler.initial_seed = self.seed
        self._session.watch(kwargs["model"], loader)
        in_use = _parallelism(args, kwargs["model"]) | lora_settings(kwargs["model"])
        self._measure_batches(args, state, loader, in_use)
        in_use |= schedule_settings(kwargs["lr_scheduler"]) | {"max_steps": state.max_steps}
        defaults = {"train_samples": dataset_size(loader), "opt_learning_rate_training_steps": state.max_steps}
        # DeepSpeed clips by a configuration of its own.
        (defaults if args.deepspeed else in_use)["opt_gradient_clip_norm"] = args.max_grad_norm or 0.0
        self._session.log_settings(self._batching, in_use, kwargs["optimizer"], defaults)
        if (points := self._evaluation_points(args, state)) is not None:
            self._session.compare_schedule(points)
        self._session.start()
        self._session.begin_training(state.global_step, self._samples(state), loader)
        if getattr(args, "eval_on_start", False):
            self._session.begin_evaluation(self._samples(state))

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._session.phase == "running":
            self._end_evaluation_without_result()
            self._session.begin_block()
            self._session.own_streams.begin_step(0, state.global_step)

    def on_substep_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._batches += 1

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._batches += 1
        self._session.own_streams.end_step()
        self._count_and_decide(state, control, ends_epoch=False)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._count_and_decide(state, control, ends_epoch=float(state.epoch or 0).is_integer())

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._begin_evaluation_if_due(state, control)  # for one that a later callback has asked for

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._session.phase != "running":
            return
        result = self._session.run.agreed_metric(self._session.metric, kwargs["metrics"])
        if result is None:
            self._other_metrics |= set(kwargs["metrics"])  # of several evaluation sets, a later one may have it
            return
        if not self._session.is_evaluating:  # the script has called trainer.evaluate() itself
            self._session.begin_evaluation(self._samples(state))
        if self._session.end_evaluation(result):
            control.should_training_stop = True

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._session.phase == "running":
            self._end_evaluation_without_result()
            self._session.stop_short(self._samples(state))
        self.run.close()

    def _open(self, args: Any) -> None:
        """Open the run, and make the Trainer use its seed."""
        is_other_seed = args.seed not in (self.seed, TrainingArguments.seed)
        self._session.open()
        if self._session.phase != "init":
            return
        if is_other_seed:
            warn_on_rank_0(
                f"TrainingArguments has seed {args.seed}, but the callback has {self.seed}, which is used; "
                "give it seed= to choose"
            )
        if args.data_seed not in (None, self.seed):
            warn_on_rank_0(
                f"data_seed={args.data_seed} orders the data, and not the logged seed, {self.seed}; leave it unset"
            )
        if args.seed != self.seed:
            args.seed = self.seed
            set_seed(self.seed)

    def _measure_batches(self, args: Any, state: Any, loader: Any, parallelism: dict[str, Any]) -> None:
        config = getattr(args, "parallelism_config", None)
        sharing = config.non_data_parallel_size if config else parallelism.get("tensor_parallelism", 1)
        processes = args.world_size // sharing
        devices = max(args.n_gpu, 1)  # several under DataParallel
        per_process = loader_batch_size(loader) or state.train_batch_size
        sharing_out = args.accelerator_config  # which 4.38 leaves a dict, if it was given one
        sharing_out = sharing_out if isinstance(sharing_out, dict) else vars(sharing_out)
        if is_split := sharing_out.get("split_batches"):
            per_process = state.train_batch_size // processes
        calls, declared = args.gradient_accumulation_steps, self._session.declared
        is_exact, is_known = (
            bool(is_split or loader_batch_size(loader)),
            are_replicas_known(processes, declared | parallelism),
        )
        self._batching = settle(Seen(per_process // devices, is_exact, calls, processes * devices, is_known), declared)
        self._batches, self._epoch_size = state.global_step * calls, None
        if (size := dataset_size(loader)) and self._batching.samples_per_call == per_process * processes:
            full = len(loader) * per_process * processes
            is_filled_up = processes > 1 and sharing_out.get("even_batches", True)
            self._epoch_size = len(loader), full if is_filled_up else min(size, full)

    def _samples(self, state: Any) -> int:
        """Return the samples that all ranks have trained on. The Trainer shows its callbacks no batch."""
        if self._epoch_size is None:
            return self._samples_in(self._batches)
        return self._samples_in(round(float(state.epoch or 0) * self._epoch_size[0]))

    def _samples_in(self, batches: int) -> int:
        epochs, rest = divmod(batches, self._epoch_size[0]) if self._epoch_size else (0, batches)
        return epochs * (self._epoch_size or (0, 0))[1] + round(rest * self._batching.samples_per_call)

    def _evaluation_points(self, args: Any, state: Any) -> Iterator[int] | None:
        """Return the samples at which the Trainer's own arguments make it evaluate, or None if they cannot be told."""
        strategy = getattr(args, "eval_strategy", None) or args.evaluation_strategy
        delay, calls = args.eval_delay or 0, self._batching.calls_per_step
        if strategy == "epoch":
            size = self._epoch_size and self._epoch_size[1]
            return itertools.count(max(1, math.ceil(delay)) * size, size) if size else None
        if strategy != "steps":
            return iter(())
        steps = itertools.count(max(1, math.ceil(delay / state.eval_steps)) * state.eval_steps, state.eval_steps)
        return (self._samples_in(step * calls) for step in steps)

    def _count_and_decide(self, state: Any, control: Any, ends_epoch: bool) -> None:
        if self._session.phase == "running":
            is_due = self._session.is_evaluation_due(self._samples(state), ends_epoch)
            control.should_evaluate = is_due if self._session.follows_schedule else control.should_evaluate
        self._begin_evaluation_if_due(state, control)

    def _begin_evaluation_if_due(self, state: Any, control: Any) -> None:
        if self._session.phase == "running" and control.should_evaluate and not self._session.is_evaluating:
            self._other_metrics = set()
            self._session.begin_evaluation(self._samples(state))

    def _end_evaluation_without_result(self) -> None:
        if not self._session.is_evaluating:
            return
        if self._other_metrics:
            error = self._session.missing_metric(self._other_metrics)
            self.run.close(error)
            raise error
        self._session.end_evaluation(None)  # a later callback has called it off


def _parallelism(args: Any, model: Any) -> dict[str, Any]:
    """Return the degrees of parallelism that the model shows, or that the Trainer has built its device mesh with."""
    config = getattr(args, "parallelism_config", None)
    found = {"tensor_parallelism": config.tp_size, "context_parallelism": config.cp_size} if config else {}
    if (size := getattr(model, "tp_size", None) or 1) > 1:
        found["tensor_parallelism"] = size
    return found | parallelism_settings(model)
