"""Where a run that has not ended is heading."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, Rule, advice
from mlptools.check.pace import Forecast, Pace
from mlptools.text import rounded

_WELL_BEFORE = 0.95  # times the fastest reference; the limit binds a result's mean, and single runs fall below it
_FAR_PAST = 1.25  # times the slowest reference

MAY_HANG = Rule(
    "may-hang",
    "warning",
    why="A followed or launched run has logged nothing for five times its longest step, block or evaluation, and for "
    "at least ten seconds.",
    fix="See whether every rank is alive and busy; one that has died or waits on storage stalls the others.",
)


def forecast_of(log: ExaminedLog) -> tuple[Pace | None, Forecast | None]:
    """Return a run's pace and forecast. A finished run has neither, and does not load the code for them."""
    if log.run.is_finished:
        return None, None
    if log.pace_and_forecast is None:
        from mlptools.check.forecast.estimate import pace_and_forecast

        log.pace_and_forecast = pace_and_forecast(log)
    return log.pace_and_forecast


@advice(
    "converging-too-fast",
    "warning",
    why="An unfinished run of the closed division is nine in ten sure to converge below the RCP minimum, and 5% sooner "
    "than any of the reference's runs. A result of such runs fails the RCP check.",
    fix="Compare the hyperparameters, the data and the logged batch size and counts with the reference's.",
)
def converging_too_fast(log: ExaminedLog) -> Iterator[Remark]:
    pace, forecast = forecast_of(log) if log.division == "closed" else (None, None)
    if not (pace and forecast):
        return
    if forecast.progress_high < min(forecast.rcp_minimum, _WELL_BEFORE * forecast.fastest_reference):
        verb = "has converged by" if forecast.has_reached_target else "is set to converge at"
        yield Remark(
            f"the run {verb} {rounded(forecast.progress)} {pace.unit}, faster than the RCP minimum of "
            f"{rounded(forecast.rcp_minimum)} for batch size {rounded(forecast.batch_size)} allows"
        )


@advice(
    "past-slowest-reference",
    "warning",
    why="An unfinished run of the closed division has trained a quarter more than the slowest of the reference's "
    "runs, and has not reached the target.",
    fix="See whether the accuracy still improves, and compare the hyperparameters with the reference's.",
)
def past_slowest_reference(log: ExaminedLog) -> Iterator[Remark]:
    pace, forecast = forecast_of(log) if log.division == "closed" and log.has_evaluated else (None, None)
    if pace and forecast and not forecast.has_reached_target and pace.progress > _FAR_PAST * forecast.slowest_reference:
        yield Remark(
            f"the run is short of its target after {rounded(pace.progress)} {pace.unit}, far past the "
            f"{rounded(forecast.slowest_reference)} of the slowest reference for batch size "
            f"{rounded(forecast.batch_size)}"
        )
