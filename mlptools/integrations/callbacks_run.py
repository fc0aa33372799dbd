"""The `Run` of a callback, which learns its seed, its settings and its loader later than a script's own does."""

from collections.abc import Mapping
from typing import Any

from mlptools import environment
from mlptools.distributed.collectives import mean
from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.parallelism import is_earlier_stage, megatron_state
from mlptools.run.agreement import Result
from mlptools.run.run import Run, open_run


class CallbacksRun(Run):
    """A run that a callback has opened, and that the next one closes if a failed training has left it open.

    It logs its seed late, since a trainer reads its checkpoint, and with it that run's seed, only after it has opened.
    """

    _has_logged_seed = False
    has_settings = False

    def settle_seed(self, seed: int, per_rank: bool) -> None:
        """Log the seed that training will use, unless that is done."""
        if not self._has_logged_seed:
            self._has_logged_seed, self._streams.per_rank = True, per_rank
            self._change_seed(seed)
            super()._log_seed()

    def log_settings(self, values: Mapping[str, Any]) -> None:
        """Log the trainer's settings. They are checked by `start`, or at once if the clock runs already."""
        self.log_all(values)
        self.has_settings = True
        if self.state.phase == "running":
            with current_group().waiting_in("the check of the settings"):
                self._check_settings()

    def watch_trainer(self, model: Any, loader: Any, with_hooks: bool) -> None:
        """Do what `watch` does. On the clock, check only the sampler's seed, unless this is a try of `reproduce`."""
        if self.state.phase == "running" and not environment.read(environment.TRACE):
            self._watcher().look_at_seed(loader)
        else:
            self._look(model, loader, with_hooks)

    def agreed_metric(self, name: str, metrics: Mapping[str, Any]) -> Result | None:
        """Return the metric's mean over the ranks that have it, or None if none has. A pipeline's last stage wins."""
        own = float(metrics[name]) if name in metrics else None
        result = self._agree_on(given := None if is_earlier_stage() else own, {})
        if result is None and megatron_state():
            result = self._agree_on(given := own, {})
        if result and result.difference:
            warn_on_rank_0(
                f"{name} differs between the ranks, so their mean is logged; "
                "if that is not the whole set's value, reduce it yourself"
            )
            return self._agree_on(mean(given), {})
        return result

    def log_metric(self, result: Result) -> bool:
        """Log what `agreed_metric` has returned, and return whether it reaches the target."""
        return self._log_result(result, {})

    def close(self, error: BaseException | None = None) -> None:
        if open_run() is self:
            self.settle_seed(self.seed, bool(self._streams.per_rank))  # of a run that ends before it trains
        super().close(error)

    def _log_seed(self) -> None:
        pass

    def _check_settings(self) -> None:
        if self.has_settings:
            super()._check_settings()
        elif self._check_mode != "off" and current_group().rank == 0:
            self._early_check.keep_up("init_stop")  # so that the checker is not loaded on the clock
            self.state.rulebook.read_references()
