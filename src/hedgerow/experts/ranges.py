"""Run a learner that needs regrets in [-1, 1] on losses of any size (clipping, after Cutkosky).

The learner works in units of B, the largest regret so far, this round's included. When B grows,
it first learns the round and then raises each wealth to the power shrink = old B / new B. By
Jensen's inequality the mean wealth stays at most 1, and the summed regret is now in the new unit.
That round counted only shrink times its regret, and what is left out sums to at most B - B_0.

The state needs the fields `scale` (B) and `first_scale` (B_0). Both start at 1 for losses in
[0, 1], where they stay, and at 0 for an unknown range.
"""

from typing import Any

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline


@inline
def widen(state: Any, largest: float) -> tuple[float, float]:
    """Make room for this regret. Return 1 / B, which is 0 while B is, and the shrink factor."""
    scale = max(state.scale[0], largest)
    if scale < 1e-300:
        return 0.0, 1.0
    if state.scale[0] == 0.0:
        # So far we played the prior, as we would have with any guess: take the one that was right.
        state.scale[0] = state.first_scale[0] = scale
    shrink = state.scale[0] / scale
    state.scale[0] = scale
    return 1.0 / scale, shrink


def in_loss_units(bound: Floats, state: Any) -> Floats:
    """Turn a bound on the clipped regret, in units of B, into one on the true regret."""
    return bound * state.scale + (state.scale - state.first_scale)  # type: ignore[no-any-return]
