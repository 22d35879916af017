"""Surrogates: what exponential weights takes each round's loss to be, at the least."""

from dataclasses import dataclass

from hedgerow.experts.checks import checked_positive


@dataclass(frozen=True)
class Linear:
    """g . w, which serves for every convex loss."""


@dataclass(frozen=True)
class StronglyConvex:
    """Adds strength |w - w_t|^2 / 2, for losses that are that strongly convex."""

    strength: float

    def __post_init__(self) -> None:
        checked_positive(self.strength, "strength")


@dataclass(frozen=True)
class Quadratic:
    """Adds curvature (g . (w - w_t))^2 / 2, for exp-concave losses.

    For logistic loss with margins within C, the curvature may be exp(-C).
    """

    curvature: float

    def __post_init__(self) -> None:
        checked_positive(self.curvature, "curvature")


@dataclass(frozen=True)
class MatrixCurvature:
    """Adds (w - w_t)' M (w - w_t) / 2, for a positive semi-definite M that `update` is given with
    each gradient. The loss must be at least that curved."""


@dataclass(frozen=True)
class SquaredLoss:
    """(y - x . w)^2 itself. The features x are the context, and the gradient is 2 (x . w - y) x.

    With `forward`, the round's curvature is added before playing, as if y were 0.
    """

    forward: bool = False


@dataclass(frozen=True)
class ExactLoss:
    """The loss itself, for atoms: `update` takes a function from (n, dim) points to n losses."""


@dataclass(frozen=True)
class LogWealth:
    """-ln(x . w) itself, for atoms. Its gradient is a negative multiple of the price relatives x,
    and `update` takes any such multiple."""


Surrogate = (
    Linear | StronglyConvex | Quadratic | MatrixCurvature | SquaredLoss | ExactLoss | LogWealth
)
