"""One run under a framework's trainer: the part that the callbacks have in common."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from mlptools import environment
from mlptools.check_mode import check_mode
from mlptools.distributed.collectives import first_and_least, from_rank_0
from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.distributed.seed_choice import early_seed
from mlptools.errors import MlptoolsError
from mlptools.integrations.batching import Batching
from mlptools.integrations.callbacks_run import CallbacksRun
from mlptools.integrations.in_use import reconciled
from mlptools.integrations.own_streams import OwnStreams
from mlptools.records.keys import RESUMED
from mlptools.run.agreement import Result
from mlptools.run.optimizer import is_recognised, optimizer_name, optimizer_settings
from mlptools.run.run import open_run
from mlptools.run.state import Phase
from mlptools.spec.benchmarks import benchmark_named
from mlptools.watch.sampler_copy import has_sampler, layers, outer_sampler

if TYPE_CHECKING:
    from mlptools.reproduce.probe.batches import Passes

_POINTS_COMPARED = 50


class Session:
    """Drives a Run from a trainer's hooks. Every rank makes the same calls.

    `apply_seed` is the framework's way to seed. `options` are those of Run, `watch` and `follow_schedule`.
    """

    def __init__(
        self, benchmark: str, metric: str, apply_seed: Callable[[int], object], options: Mapping[str, Any]
    ) -> None:
        self.metric = metric
        self._benchmark = benchmark
        self._apply_seed = apply_seed
        self._options = dict(options)
        self.declared = dict(self._options.pop("hyperparameters", None) or {})
        self._per_rank = bool(self._options.pop("per_rank", False))
        self._is_watching = self._options.pop("watch", True)
        self.follows_schedule = self._options.pop("follow_schedule", False)
        self._options["check"] = check_mode(self._options.get("check"))  # here, for ranks that are spawned too
        self.seed = early_seed(self._options.pop("seed", None), self.declared.pop("seed", None))
        self._prepare_run()
        apply_seed(self.seed)

    def _prepare_run(self) -> None:
        # Each rank's own streams wait for `begin_training`.
        self.run = CallbacksRun(self._benchmark, seed=self.seed, per_rank=False, **self._options)
        self.own_streams = OwnStreams()

    @property
    def phase(self) -> Phase:
        return self.run.state.phase

    @property
    def is_evaluating(self) -> bool:
        return "eval" in self.run.state.open_intervals

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the Run, which holds locks and weak references: a spawned rank makes its own."""
        return {name: value for name, value in vars(self).items() if name != "run"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare_run()

    def open(self) -> None:
        """Log the start of initialisation. The ranks' group must exist."""
        if self.phase == "init":
            return
        if self.phase == "stopped":
            warn_on_rank_0(
                "this callback's run has ended, so further training is not logged; make a new callback for each run"
            )
            return
        if isinstance(earlier := open_run(), CallbacksRun):
            earlier.close()
        if self.phase != "new":
            self._prepare_run()  # that training was this callback's, and this is another try
        self.run.open()
        if first_and_least(None if self.seed == self.run.seed else True)[1]:
            warn_on_rank_0(
                f"the ranks began with different seeds, and now use rank 0's, {self.run.seed}; "
                "export MLPTOOLS_SEED or use mlptools launch"
            )
        self.seed = self.run.seed
        self._apply_seed(self.seed)

    def settle_seed(self, of_checkpoint: int | None, is_resumed: bool, loaders: Iterable[Any]) -> None:
        """Log the seed. A resumed run takes its checkpoint's, or it would reshuffle the epoch that it is in."""
        if is_resumed and of_checkpoint is None:
            warn_on_rank_0(
                f"the checkpoint holds no seed, so the data is shuffled with {self.seed}; "
                "unless that was its seed, give the callback seed="
            )
        elif is_resumed and of_checkpoint is not None and of_checkpoint != self.seed:
            warn_on_rank_0(
                f"the run takes its checkpoint's seed, {of_checkpoint}; if the script has drawn anything that the "
                f"checkpoint lacks, such as a split of the data, give the callback seed={of_checkpoint}"
            )
            for loader in filter(has_sampler, loaders):
                _reseed_sampler(loader, self.seed, of_checkpoint)
            self.seed = of_checkpoint
            self._apply_seed(self.seed)
        self.run.settle_seed(self.seed, self._per_rank)

    def watch(self, model: Any, loader: Any, with_hooks: bool = True) -> None:
        """Do what `Run.watch` does, unless the callback was given `watch=False`."""
        if self._is_watching:
            self.run.watch_trainer(model, loader, with_hooks)

    @property
    def probe(self) -> "Passes | None":
        """What reads the batches and outputs, in a watched try of `mlptools reproduce`."""
        if not (self._is_watching and environment.read(environment.TRACE)):
            return None
        from mlptools.reproduce.probe.batches import passes

        return passes

    def log_settings(
        self, batching: Batching, in_use: Mapping[str, Any], optimizer: Any, defaults: Mapping[str, Any]
    ) -> None:
        """Log each setting once. `in_use` overrules what is declared, and `defaults` does not."""
        rulebook = self.run.state.rulebook
        is_readable = hasattr(optimizer, "param_groups")
        name = {"opt_name": rulebook.spelling_of_optimizer(optimizer_name(optimizer))} if is_readable else {}
        keys = list(dict.fromkeys([*rulebook.keys_with(name), "global_batch_size", *self.declared]))

        def wanted(values: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in values.items() if key in keys and value is not None}

        of_optimizer = optimizer_settings(optimizer, keys) | name if is_readable else {}
        sizes = batching.settings()
        certain = (of_optimizer if is_recognised(optimizer) else {}) | {key: sizes[key] for key in batching.certain}
        values = (
            wanted(of_optimizer | sizes)
            | wanted(defaults)
            | reconciled(self.declared, wanted(certain) | wanted(in_use))
        )
        self.run.log_settings({key: values[key] for key in keys if key in values})
        if self.follows_schedule:
            self.run.should_evaluate()  # so that an unknown schedule raises now

    def compare_schedule(self, points: Iterable[float]) -> None:
        """Warn if the trainer will evaluate at other `points`, in samples, than the closed division's rules give."""
        state = self.run.state
        if self.follows_schedule or state.division != "closed" or (schedule := state.progress.schedule) is None:
            return
        own = [round(point) for point in itertools.islice(points, _POINTS_COMPARED)]
        if not own and benchmark_named(state.benchmark).evaluates_offline:
            return
        batch = state.progress.sizes["global_batch_size"]
        slack = batch if state.rulebook.evaluations_per_epoch else 0  # an epoch need not be of whole batches
        gaps = [later - earlier for earlier, later in itertools.pairwise(own)]
        is_first_right = own and (not schedule.has_fixed_start or abs(own[0] - schedule.first) <= slack)
        if not is_first_right or any(abs(gap - schedule.interval) > slack for gap in gaps):
            theirs = (
                f"will evaluate at {', '.join(map(str, own[:3]))} samples" if own else "has no evaluations scheduled"
            )
            odd = next((later for later, gap in zip(own[1:], gaps, strict=True) if gap != gaps[0]), None)
            warn_on_rank_0(
                f"the trainer {theirs}{f', and out of step at {odd}' if odd else ''}, but the rules' schedule is at "
                f"{schedule.first} samples, then every {schedule.interval}; give the callback follow_schedule=True"
            )

    def is_evaluation_due(self, samples: int, ends_epoch: bool) -> bool:
        """Count the `samples` that all ranks have trained on so far, and return whether to evaluate on the schedule."""
        self._advance_to(samples)
        if ends_epoch:
            self.run.state.progress.note_end_of_epoch()
        return bool(self.follows_schedule and self.run.should_evaluate())

    def start(self) -> None:
        """Start the clock."""
        if self._per_rank:
            self.own_streams.prepare()
        self.run.start()
        self.run.advance(0)

    def begin_training(self, step: int, samples: int, loader: Any, evaluated: int | None = None) -> None:
        """Begin the first block, after the `step` and `samples` of a checkpoint, and the samples it had `evaluated`."""
        if self._per_rank:
            self.own_streams.begin_training(self.seed, step, loader)  # only now, as the samplers need one seed
        if step:
            warn_on_rank_0(
                f"the run resumes at step {step}, so its clock misses the earlier part and gives no time to train"
            )
            self.run.log(RESUMED, step, samples_count=samples)
        self.run.state.progress.go_on_from(samples, None, evaluated)
        self.begin_block()

    def begin_block(self) -> None:
        """Begin a block, unless one is open."""
        if "block" not in self.run.state.open_intervals:
            self.run.begin_block()

    def begin_evaluation(self, samples: int) -> None:
        """End the block, with `samples` trained on so far by all ranks, and begin an evaluation."""
        self._end_block(samples)
        self.run.begin_evaluation()

    def end_evaluation(self, result: Result | None) -> bool:
        """Log the result, if there is one. At the target, stop the clock and return True."""
        has_reached_target = result is not None and self.run.log_metric(result)
        self.run.end_evaluation()
        if has_reached_target:
            self.run.stop(True)
        return has_reached_target

    def missing_metric(self, names: Iterable[str]) -> MlptoolsError:
        """Return the error for an evaluation whose metrics, `names`, lack the one to be logged."""
        found = ", ".join(sorted(names)) or "nothing"
        return MlptoolsError(f"the evaluation gave no {self.metric!r}, but {found}; name one with metric=")

    def stop_short(self, samples: int) -> None:
        """Stop the clock of a run whose training has ended before the target, unless it is evaluated afterwards."""
        self._end_block(samples)
        if benchmark_named(self._benchmark).evaluates_offline and from_rank_0(self.run.state.awaits_evaluation()):
            self.run.suspend()
            return
        warn_on_rank_0('training ended short of a known target, so the run is "aborted"')
        self.run.stop(False)

    def _end_block(self, samples: int) -> None:
        self._advance_to(samples)
        if "block" in self.run.state.open_intervals:
            self.run.end_block()

    def _advance_to(self, samples: int) -> None:
        self.run.advance(samples - (self.run.state.progress.samples or 0))


def _reseed_sampler(loader: Any, old: int, new: int) -> None:
    """Give a sampler the new seed wherever it was made with the old one."""
    for layer in layers(outer_sampler(loader)):
        if getattr(layer, "seed", None) == old:
            layer.seed = new
        generator: Any = getattr(layer, "generator", None)
        if hasattr(generator, "initial_seed") and generator.initial_seed() == old:
            generator.manual_seed(new)
