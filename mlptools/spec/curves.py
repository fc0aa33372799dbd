"""How far from its target a typical run is along its way.

The table is fitted to MLCommons' published logs by `python -m benchmarks.forecast --fit`; see docs/forecast.md.
"""

import bisect
import math

from msgspec import Struct


class Curve(Struct, frozen=True):
    """A learning curve that holds for one target.

    At each share of the progress that a run needs in all, it gives the mean logarithm of the distance from the
    target, and that logarithm's standard deviation between runs.
    """

    target: float
    shares: tuple[float, ...]
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    def at(self, share: float) -> tuple[float, float]:
        """Return the mean and deviation at a share. Beyond the table the mean goes straight on, ever less surely."""
        index = bisect.bisect(self.shares, share, 1, len(self.shares) - 1)
        (start, end), (first_mean, last_mean), (first_deviation, last_deviation) = (
            column[index - 1 : index + 1] for column in (self.shares, self.means, self.deviations)
        )
        along = math.log(share / start) / math.log(end / start)
        within, rise = min(1.0, max(0.0, along)), last_mean - first_mean
        deviation = first_deviation + within * (last_deviation - first_deviation)
        return first_mean + along * rise, math.hypot(deviation, (along - within) * rise)


CURVES = {
    "bert": Curve(
        0.72,
        (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        (-1.169, -2.213, -4.307, -4.815, -5.148, -5.417, -5.776, -6.211, -6.926),
        (0.034, 0.372, 0.138, 0.103, 0.119, 0.106, 0.131, 0.095, 0.261),
    ),
    "dlrm_dcnv2": Curve(
        0.80275,
        (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        (-4.529, -4.998, -5.343, -5.645, -5.96, -6.362, -6.763, -7.371, -7.966),
        (0.018, 0.063, 0.055, 0.076, 0.073, 0.119, 0.223, 0.386, 0.412),
    ),
    "flux1": Curve(
        0.586,
        (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        (-2.777, -3.389, -3.86, -4.245, -4.516, -4.843, -5.201, -5.605, -6.13),
        (0.041, 0.05, 0.042, 0.048, 0.065, 0.042, 0.059, 0.078, 0.168),
    ),
    "llama2_70b_lora": Curve(
        0.925,
        (0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        (-3.599, -4.188, -4.535, -4.979, -5.62, -7.596),
        (0.543, 0.221, 0.283, 0.45, 0.641, 1.848),
    ),
    "llama31_405b": Curve(
        5.6,
        (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
        (0.626, 0.408, 0.135, -0.129, -0.471, -0.826, -1.256),
        (0.003, 0.004, 0.005, 0.006, 0.01, 0.016, 0.022),
    ),
    "llama31_8b": Curve(
        3.3,
        (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        (0.432, -0.258, -0.683, -1.048, -1.406, -1.788, -2.228, -2.819, -4.089),
        (0.09, 0.071, 0.063, 0.06, 0.07, 0.082, 0.109, 0.169, 0.587),
    ),
    "retinanet": Curve(
        0.34, (0.3, 0.4, 0.5, 0.6, 0.7), (-2.522, -2.811, -3.034, -4.077, -4.958), (0.036, 0.068, 0.095, 0.268, 0.422)
    ),
}
