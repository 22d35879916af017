"""All that is said of one row, as the lines of a table with a column for each class, or just one.

It is kept until the row's target comes, so that everything is judged by what it really issued.
"""

import math

from hedgerow.learning.default.nonlinear.softmax import normalise
from hedgerow.losses import Loss
from hedgerow.losses.margins import value
from hedgerow.numerics.arrays import Floats
from hedgerow.numerics.jit import called, inline

# The members' forecasts: of the target, but the third and fourth of the linear model's error.
MEMBERS = ("forest", "neighbours", "error forest", "pairs", "softmax", "mean")
FOREST, NEIGHBOURS, ERROR_FOREST, PAIRS, SOFTMAX, MEAN = range(len(MEMBERS))
LINEAR = len(MEMBERS)  # The linear model's forecast,
BASE = LINEAR + 1  # that as a score to correct,
STILL_BASE = BASE + 1  # and the same for a linear model that stands still.
ROUND = STILL_BASE + 1  # 1 + how many rows had been learned; 0 if nothing was said.

# The stacks' inputs. Those about the latest rows are of no use to a model that stands still.
LASTING_INPUTS = (*MEMBERS, "calibration")
LATEST_INPUTS = (*(f"{name} error" for name in (*MEMBERS[:3], "linear", "recent")), "last target")
CALIBRATION = len(MEMBERS)
LINEAR_ERROR, RECENT_ERROR, PREVIOUS = range(3, 6)
INPUTS = ROUND + 1

# What the final mixture weighs: forecasts, or under the hinge loss scores.
CANDIDATES = ("linear", "stack", "still stack", "forest")
FIRST_CANDIDATE = INPUTS + len(LASTING_INPUTS) + len(LATEST_INPUTS)
N_LINES = FIRST_CANDIDATE + len(CANDIDATES)

_HINGE_ODDS = 2.0  # The log odds that a hinge score of 1 stands for, roughly.


@inline
def sign(c: int) -> float:
    """Return the factor that makes a linear model's score speak for class `c`; see `Targets`."""
    return -1.0 if c == 1 else 1.0


@called
def from_scores(loss: Loss, scores: Floats, row: int, base: Floats, forecast: Floats) -> None:
    """Turn the linear models' scores into a base and a forecast."""
    if not loss.classifies:
        base[0] = forecast[0] = scores[0, row]
        return
    for c in range(len(base)):
        score = sign(c) * scores[min(c, len(scores) - 1), row]
        score *= 1.0 if loss.log_odds else _HINGE_ODDS
        base[c] = min(score, 0.0) - math.log1p(math.exp(-abs(score)))
    normalise(base, 1.0, forecast)
    for c in range(len(base)):
        base[c] = math.log(forecast[c])


@inline
def _log_odds(shares: Floats, c: int) -> float:
    rest = 1.0 - shares[c]
    if rest < 0.5:  # The difference would lose digits.
        rest = 1e-300
        for other in range(len(shares)):
            rest += shares[other] * (other != c)
    return math.log(shares[c] + 1e-300) - math.log(rest)


@called
def to_candidate(loss: Loss, forecast: Floats, out: Floats) -> None:
    """The hinge loss is least at the sign of the log odds. A small slope keeps their order."""
    for c in range(len(out)):
        out[c] = forecast[c]
        if loss.classifies and not loss.log_odds:
            odds = _log_odds(forecast, c)
            out[c] = min(max(4.0 * odds, -1.0), 1.0) + odds / 100


@called
def to_scores(loss: Loss, candidate: Floats, scores: Floats, row: int) -> None:
    for c in range(len(scores)):
        own = _log_odds(candidate, c) if loss.log_odds else candidate[c]
        scores[c, row] = sign(c) * own


@called
def candidate_loss(loss: Loss, candidate: Floats, target: float) -> float:
    if not loss.classifies:
        return value(loss, candidate[0], target)
    if loss.log_odds:
        return -math.log(candidate[int(target)] + 1e-300)
    total = 0.0
    for c in range(len(candidate) if len(candidate) > 2 else 1):
        total += max(1.0 - (candidate[c] if c == target else -candidate[c]), 0.0)
    return total
