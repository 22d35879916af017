"""Prediction with expert advice: learners, each with its regret bound and its potential."""

from hedgerow.experts.hedge import Hedge
from hedgerow.experts.learner import ExpertLearner, Run
from hedgerow.experts.mlpoly import MLPoly
from hedgerow.experts.squint import Squint, SquintC
from hedgerow.experts.squint_l import SquintL

__all__ = ["ExpertLearner", "Hedge", "MLPoly", "Run", "Squint", "SquintC", "SquintL"]
