"""The default's constants. None has a unit, and one set serves all data."""

from typing import NamedTuple

# The convex mixes behind the base forecast.
POLY, SLOW, FAST = range(3)
N_VOICES = 3
# The members that the top blends.
BASE, REGRESSION, SHARED_REGRESSION, SHARED_MIX, PRIOR_MIX = range(5)
N_MEMBERS = 5
MEMBERS = ("base", "regression", "shared regression", "shared mix", "prior mix")


class Recipe(NamedTuple):
    voices: tuple[float, ...] = (1.0, 1.0, 1.0)  # Prior masses; 0 leaves one out.
    members: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 0.5)
    slow_memory: float = 0.98  # The share of a record that is kept from one row to the next.
    fast_memory: float = 0.8
    shared_memory: float = 0.97
    newcomer_rows: float = 3.0  # Every expert starts with this many rows of average losses.
    loss_rate: float = 0.25  # How fast the typical loss, and the typical error, follow the data.
    error_rate: float = 0.04
    sharpness: float = 2.0  # The blends' learning rate.
    blend_memory: float = 0.995
    loss_share: float = 0.6  # The part of the top blend's regret that is not linearised.
    penalty: float = 6.0  # The regressions' ridge penalty, in rows.
    drift: float = 1e-4  # The share of its certainty that the regression gives up with each row.
    tolerance: float = 12.0  # The guard flags errors this many times the largest recent one.
    probabilities: bool = False

    def bucket_floats(self, n_experts: int) -> int:
        return (6 + min(n_experts, 18)) ** 2 + 3 * n_experts
