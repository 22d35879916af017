"""What a learner tells the driver: how to weigh the experts, and how to learn from a round.

A learner's state is a named tuple of float arrays. Each has a leading axis of independent
tracks, and a per-expert array has the experts last. The functions here see one track's slice,
so a single number is an array of length 1.
"""

from typing import Any, NamedTuple

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import generic


class Feedback(NamedTuple):
    prior: Floats  # Of all experts, asleep or not.
    weights: Floats  # Those played, in the scale that `weigh` chose.
    regret: Floats  # Our loss minus each expert's; 0 for sleepers.
    largest: float  # The largest regret in magnitude.


@generic
def weigh(state: Any, prior: Floats, weights: Floats) -> None:
    """Write weights of any positive scale, each a multiple of the expert's `prior`.

    `prior` is 0 for sleeping experts. If every weight comes out 0, the driver plays `prior`.
    """
    raise NotImplementedError(f"no weigh is registered for {type(state).__name__}")


@generic
def learn(state: Any, feedback: Feedback) -> None:
    """Update `state` with one round."""
    raise NotImplementedError(f"no learn is registered for {type(state).__name__}")
