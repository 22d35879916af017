"""Notice that one of the first targets was wild. Only the later rows can tell."""

from hedgerow.numerics.arrays import Record, record_type
from hedgerow.numerics.jit import inline

LOSSES = record_type(earlier=float, largest=float, total=float)  # The last two since a review.
_FIRST_REVIEW, LAST_REVIEW = 16, 512  # Rounds. There is one whenever their number has doubled.
_WILD = 1000.0
_STEEPEST = 1e6  # A calm spell, in which the fit may be exact, lowers the noise by no more.


@inline
def calm_loss(losses: Record, rounds: int, suffered: float) -> float:
    """Take in a loss of round number `rounds`.

    Return its recent mean if a review finds that far larger losses came first, and else 0.
    """
    if not 1 < rounds <= LAST_REVIEW:
        return 0.0
    losses.largest, losses.total = max(losses.largest, suffered), losses.total + suffered
    if rounds & (rounds - 1):
        return 0.0
    is_calm = rounds >= _FIRST_REVIEW and losses.earlier > _WILD * losses.largest > 0.0
    mean: float = max(2.0 * losses.total / rounds, losses.earlier / _STEEPEST) if is_calm else 0.0
    if is_calm:
        losses.earlier = max(losses.largest, mean)
    elif rounds < _FIRST_REVIEW:  # Later spikes were weighed when they came.
        losses.earlier = max(losses.earlier, losses.largest)
    losses.largest = losses.total = 0.0
    return mean


@inline
def forget_noise(noise: Record, mean_loss: float) -> None:
    noise.mean_loss = noise.peak = mean_loss
