"""Online convex optimisation: play a point, see a gradient. Each learner has its regret bound."""

from hedgerow.convex.betting import COCOB, KT, ONSBetting
from hedgerow.convex.exponential_weights import ExponentialWeights
from hedgerow.convex.freegrad import FreeGrad
from hedgerow.convex.learner import ConvexLearner, DivergenceError
from hedgerow.convex.learner import ConvexRun as Run
from hedgerow.convex.matrix_freegrad import MatrixFreeGrad
from hedgerow.convex.metagrad import MetaGrad, MetaGradCoordinate
from hedgerow.convex.metagrad_sketch import MetaGradSketch
from hedgerow.convex.posterior import Posterior
from hedgerow.convex.priors import (
    Atoms,
    Bernoulli,
    Categorical,
    Cumulant,
    Gamma,
    Gaussian,
    Poisson,
    SignedCorners,
)
from hedgerow.convex.rates import Adaptive, Decreasing, PerCoordinate
from hedgerow.convex.recipes import (
    AdaGrad,
    ExponentiatedGradient,
    ExponentiatedGradientPlusMinus,
    GradientDescent,
    MirrorDescent,
    OnlineNewtonStep,
    OnlineRidge,
    StronglyConvexDescent,
    UniversalPortfolio,
    VovkAzouryWarmuth,
)
from hedgerow.convex.reductions import Constrained, MagnitudeDirection
from hedgerow.convex.surrogates import (
    ExactLoss,
    Linear,
    LogWealth,
    MatrixCurvature,
    Quadratic,
    SquaredLoss,
    StronglyConvex,
)

__all__ = [
    "COCOB",
    "KT",
    "AdaGrad",
    "Adaptive",
    "Atoms",
    "Bernoulli",
    "Categorical",
    "Constrained",
    "ConvexLearner",
    "Cumulant",
    "Decreasing",
    "DivergenceError",
    "ExactLoss",
    "ExponentialWeights",
    "ExponentiatedGradient",
    "ExponentiatedGradientPlusMinus",
    "FreeGrad",
    "Gamma",
    "Gaussian",
    "GradientDescent",
    "Linear",
    "LogWealth",
    "MagnitudeDirection",
    "MatrixCurvature",
    "MatrixFreeGrad",
    "MetaGrad",
    "MetaGradCoordinate",
    "MetaGradSketch",
    "MirrorDescent",
    "ONSBetting",
    "OnlineNewtonStep",
    "OnlineRidge",
    "PerCoordinate",
    "Poisson",
    "Posterior",
    "Quadratic",
    "Run",
    "SignedCorners",
    "SquaredLoss",
    "StronglyConvex",
    "StronglyConvexDescent",
    "UniversalPortfolio",
    "VovkAzouryWarmuth",
]
