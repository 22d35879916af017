"""Keep up with an anchor, whatever the data: follow it while a freer predictor lags too far.

Let d be a round's loss of the free predictor minus the anchor's, and V the sum of d^2. The lag
adds up d over the rounds in which the free one was played, and is never below 0. It is played
only while lag <= 1.5 sqrt(V). So over any stretch of rounds,

    our loss - the anchor's <= 1.5 sqrt(V) + the largest d - the lag at the stretch's start

V grows in every round, so a free predictor that does better again is soon back.
"""

import math

from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import inline

LAG, ROOT, JUMP, N_NUMBERS = range(4)
_ALLOWANCE = 1.5  # No root of a whole number, so equal differences never tie with it.


@inline
def is_falling_back(race: Floats) -> bool:
    return race[LAG] > _ALLOWANCE * race[ROOT]  # type: ignore[no-any-return]


@inline
def record(race: Floats, difference: float) -> None:
    if not is_falling_back(race):
        race[LAG] = max(race[LAG] + difference, 0.0)
        race[JUMP] = max(race[JUMP], difference)
    larger, smaller = max(race[ROOT], abs(difference)), min(race[ROOT], abs(difference))
    if larger:  # Losses can be too large to square.
        race[ROOT] = larger * math.sqrt(1.0 + (smaller / larger) ** 2)


def most_lag(race: Floats) -> float:
    return float(_ALLOWANCE * race[ROOT] + race[JUMP])
