"""How submitters' runs of each benchmark go.

The table is fitted to MLCommons' published logs by `python -m benchmarks.forecast --fit`.
See docs/reference/forecasts.md.
"""

from mlptools.spec.curves import Curve, Habit, Habits

HABITS = {
    # Its mean error on held-out companies is 11.4% with a curve, and 21.4% without.
    "bert": Habits(
        usual=Habit(
            end=(1.108, 0.129),
            curve=Curve(
                target=0.72,
                shares=(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
                means=(-1.164, -2.247, -4.07, -4.711, -5.088, -5.422, -5.815, -6.357, -7.344),
                deviations=(0.052, 0.626, 0.433, 0.175, 0.115, 0.09, 0.112, 0.203, 0.592),
            ),
        ),
        levels=(0.088, 0.909),
    ),
    # Its mean error on held-out companies is 3.0% with a curve, and 3.0% without.
    "dlrm_dcnv2": Habits(
        usual=Habit(end=(1.01, 0.046)), by_batch_size={55296: Habit(end=(1.015, 0.049))}, levels=(0.14, 0.756)
    ),
    # Its mean error on held-out companies is 8.5% with a curve, and 5.6% without.
    "flux1": Habits(
        usual=Habit(end=(1.058, 0.047)), by_batch_size={2304: Habit(end=(1.044, 0.045))}, levels=(0.152, 0.872)
    ),
    # Its mean error on held-out companies is 5.4% with a curve, and 6.4% without.
    "llama2_70b_lora": Habits(
        usual=Habit(
            end=(1.026, 0.062),
            curve=Curve(
                target=0.925,
                shares=(0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
                means=(-3.599, -4.193, -4.537, -4.982, -5.632, -6.76),
                deviations=(0.543, 0.214, 0.269, 0.417, 0.604, 1.027),
            ),
        ),
        by_batch_size={
            8: Habit(
                end=(1.031, 0.058),
                curve=Curve(
                    target=0.925,
                    shares=(0.4, 0.5, 0.6, 0.7, 0.8),
                    means=(-3.305, -4.194, -4.539, -4.978, -5.627),
                    deviations=(0.616, 0.217, 0.269, 0.393, 0.592),
                ),
            )
        },
        levels=(0.158, 0.866),
    ),
    # Its mean error on held-out companies is 3.8% with a curve, and 6.3% without.
    "llama31_405b": Habits(
        usual=Habit(
            curve=Curve(
                target=5.6,
                shares=(0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
                means=(0.604, 0.376, 0.095, -0.175, -0.533, -0.923, -1.426, -2.579),
                deviations=(0.022, 0.032, 0.04, 0.046, 0.06, 0.094, 0.167, 0.148),
            )
        )
    ),
    # Its mean error on held-out companies is 4.0% with a curve, and 4.3% without.
    "llama31_8b": Habits(
        usual=Habit(
            end=(1.045, 0.058),
            curve=Curve(
                target=3.3,
                shares=(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
                means=(0.381, -0.302, -0.721, -1.078, -1.428, -1.804, -2.241, -2.825, -4.078),
                deviations=(0.095, 0.078, 0.067, 0.062, 0.065, 0.073, 0.095, 0.149, 0.568),
            ),
        ),
        by_batch_size={
            16: Habit(
                end=(1.088, 0.041),
                curve=Curve(
                    target=3.3,
                    shares=(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
                    means=(0.307, -0.364, -0.772, -1.121, -1.459, -1.828, -2.259, -2.837, -4.091),
                    deviations=(0.044, 0.033, 0.033, 0.035, 0.047, 0.056, 0.076, 0.131, 0.586),
                ),
            ),
            32: Habit(
                end=(1.009, 0.053),
                curve=Curve(
                    target=3.3,
                    shares=(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
                    means=(0.437, -0.252, -0.68, -1.043, -1.406, -1.788, -2.231, -2.825, -4.081),
                    deviations=(0.061, 0.049, 0.045, 0.051, 0.067, 0.081, 0.112, 0.167, 0.555),
                ),
            ),
        },
        levels=(0.092, 0.906),
    ),
    # Its mean error on held-out companies is 4.3% with a curve, and 4.3% without.
    "rgat": Habits(usual=Habit(), levels=(0.124, 0.773)),
}
