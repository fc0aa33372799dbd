"""What is known of an unfinished run: its pace, and the forecast of its end."""

from msgspec import Struct


class Pace(Struct, frozen=True):
    """How far an unfinished run has come, and how fast it goes, its evaluations included."""

    progress: float
    unit: str  # "samples", "epochs" or "steps"; "epoch_num" where that field counts samples or tokens
    per_minute: float
    elapsed_minutes: float


class Forecast(Struct, frozen=True, kw_only=True):
    """The expected time to train in minutes, with the 80% interval from `low` to `high`."""

    minutes: float
    low: float | None  # None during the run's first steps
    high: float | None
    progress: float  # at which the run is expected to converge, in its pace's unit
    progress_high: float  # which it passes with a chance of one in ten
    has_reached_target: bool
    batch_size: float
    rcp_minimum: float  # the lowest mean at which a result's runs may converge
    fastest_reference: float
    slowest_reference: float
