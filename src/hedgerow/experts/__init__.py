"""Prediction with expert advice: learners, each with its regret bound and its potential."""

from hedgerow.experts.adahedge import AdaHedge
from hedgerow.experts.aggregating import AggregatingAlgorithm
from hedgerow.experts.boa import BOA, MLProd, SmoothBOA
from hedgerow.experts.coin_betting import CoinBetting
from hedgerow.experts.component import ComponentIProd, ComponentSquint
from hedgerow.experts.contract import check_learner
from hedgerow.experts.fixed_share import FixedShare
from hedgerow.experts.growing import GrowingSquint
from hedgerow.experts.hedge import Hedge
from hedgerow.experts.iprod import IProd
from hedgerow.experts.learner import ExpertLearner
from hedgerow.experts.learner import ExpertRun as Run
from hedgerow.experts.mlewa import MLEwa
from hedgerow.experts.mlpoly import MLPoly
from hedgerow.experts.muscada import Muscada
from hedgerow.experts.reduction import GridLearner
from hedgerow.experts.squint import Squint, SquintC
from hedgerow.experts.squint_l import SquintL
from hedgerow.experts.squint_priors import ConjugateSquint, CVSquint, GridSquint
from hedgerow.experts.tracking_squint import TrackingSquint

__all__ = [
    "BOA",
    "AdaHedge",
    "AggregatingAlgorithm",
    "CVSquint",
    "CoinBetting",
    "ComponentIProd",
    "ComponentSquint",
    "ConjugateSquint",
    "ExpertLearner",
    "FixedShare",
    "GridLearner",
    "GridSquint",
    "GrowingSquint",
    "Hedge",
    "IProd",
    "MLEwa",
    "MLPoly",
    "MLProd",
    "Muscada",
    "Run",
    "SmoothBOA",
    "Squint",
    "SquintC",
    "SquintL",
    "TrackingSquint",
    "check_learner",
]
