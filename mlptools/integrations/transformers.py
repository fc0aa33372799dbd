"""A callback that logs an MLPerf run from Hugging Face's Trainer."""

from typing import Any

from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.errors import how_to_install
from mlptools.integrations.in_use import Batching, dataset_size, loader_batch_size, schedule_settings
from mlptools.integrations.session import Session
from mlptools.logger.run import Run
from mlptools.reproduce.rehearsal import has_sampler, layers, outer_sampler

try:
    from accelerate.data_loader import SeedableRandomSampler
    from transformers import TrainerCallback, TrainingArguments, set_seed
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(how_to_install("transformers") or str(error), name=error.name) from None

_STATE_KEY = "mlptools"  # not the class's name, by which the Trainer would make the callback anew


class MLPerfCallback(TrainerCallback):
    """Seeds, logs one run of `trainer.train`, and stops it at the benchmark's target.

    Make it before the model, as it seeds at once. `metric` is the name of the benchmark's accuracy among the
    evaluation's metrics. With `watch=False` it leaves out the checks of `Run.watch`. Other options are those of `Run`,
    but `per_rank` is false unless given.
    """

    def __init__(self, benchmark: str, metric: str = "eval_loss", **options: Any) -> None:
        self._session = Session(benchmark, metric, set_seed, options)
        self._batching = Batching(0, 1, 1)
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
        of_checkpoint = state.stateful_callbacks.get(_STATE_KEY, {}).get("seed")
        self._session.settle_seed(of_checkpoint, is_resumed=state.global_step > 0, loaders=[loader])
        args.seed, state.stateful_callbacks[_STATE_KEY] = self.seed, {"seed": self.seed}
        if args.seed != trainers_seed and args.data_seed is None and has_sampler(loader):
            for sampler in layers(outer_sampler(loader)):
                if isinstance(sampler, SeedableRandomSampler):
                    sampler.initial_seed = self.seed
        self._session.watch(kwargs["model"], loader)
        self._measure_batches(args, state, loader, kwargs["model"])
        in_use = self._batching.settings() | schedule_settings(kwargs["lr_scheduler"])
        in_use |= {"max_steps": state.max_steps, "opt_gradient_clip_norm": args.max_grad_norm or 0.0}
        defaults = {"train_samples": dataset_size(loader), "opt_learning_rate_training_steps": state.max_steps}
        self._session.log_settings(in_use, kwargs["optimizer"], defaults)
        self._session.start()
        self._session.begin_training(state.global_step, self._samples(state), loader)
        if args.eval_on_start:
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
        self._begin_evaluation_if_due(state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._begin_evaluation_if_due(state, control)

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._begin_evaluation_if_due(state, control)  # for one that a later callback has asked for

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._session.phase != "running":
            return
        value = self._session.agreed_metric(kwargs["metrics"])
        if value is None:
            self._other_metrics |= set(kwargs["metrics"])  # of several evaluation sets, a later one may have it
            return
        if not self._session.is_evaluating:  # the script has called trainer.evaluate() itself
            self._session.begin_evaluation(self._samples(state))
        if self._session.end_evaluation(value):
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

    def _measure_batches(self, args: Any, state: Any, loader: Any, model: Any) -> None:
        parallelism = getattr(args, "parallelism_config", None)
        ranks_per_replica = parallelism.non_data_parallel_size if parallelism else getattr(model, "tp_size", None) or 1
        processes = args.world_size // ranks_per_replica
        devices = max(args.n_gpu, 1)  # several under DataParallel
        per_process = loader_batch_size(loader) or state.train_batch_size
        if args.accelerator_config.split_batches:
            per_process = state.train_batch_size // processes
        self._batching = Batching(per_process // devices, args.gradient_accumulation_steps, processes * devices)
        self._batches = state.global_step * args.gradient_accumulation_steps
        if size := dataset_size(loader):
            full = len(loader) * per_process * processes
            is_filled_up = processes > 1 and args.accelerator_config.even_batches
            self._epoch_size = len(loader), full if is_filled_up else min(size, full)

    def _samples(self, state: Any) -> int:
        """Return the samples that all ranks have trained on. The Trainer shows its callbacks no batch."""
        per_batch = self._batching.micro_batch * self._batching.replicas
        if self._epoch_size is None:
            return self._batches * per_batch
        batches_per_epoch, samples_per_epoch = self._epoch_size
        epochs, batches = divmod(round(float(state.epoch or 0) * batches_per_epoch), batches_per_epoch)
        return epochs * samples_per_epoch + batches * per_batch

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
