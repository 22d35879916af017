"""Keep up with an anchor, whatever the data: follow it while a freer predictor lags too far.

Let d be a round's loss of the free predictor minus the anchor's, and V the sum of d^2. The lag
adds up d over the rounds in which the free one was played, and is never below 0. It is played
only while lag <= 1.5 sqrt(V). So over any stretch of rounds,

    our loss - the anchor's <= 1.5 sqrt(V) + the largest d - the lag at the stretch's start

V grows in every round, so a free predictor that does better again is soon back.
"""

import math

from hedgerow.numerics.arrays import Record, record_type
from hedgerow.numerics.jit import inline

LAG = record_type(total=float, root=float, jump=float)  # The lag, sqrt(V), and the largest d.
_ALLOWANCE = 1.5  # No root of a whole number, so equal differences never tie with it.


@inline
def is_falling_back(lag: Record) -> bool:
    return lag.total > _ALLOWANCE * lag.root  # type: ignore[no-any-return]


@inline
def record(lag: Record, difference: float) -> None:
    if not is_falling_back(lag):
        lag.total = max(lag.total + difference, 0.0)
        lag.jump = max(lag.jump, difference)
    larger, smaller = max(lag.root, abs(difference)), min(lag.root, abs(difference))
    if larger:  # Losses can be too large to square.
        lag.root = larger * math.sqrt(1.0 + (smaller / larger) ** 2)


def most_lag(lag: Record) -> float:
    return float(_ALLOWANCE * lag.root + lag.jump)
