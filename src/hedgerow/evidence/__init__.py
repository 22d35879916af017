"""Tests that stay valid however often one looks, and the learners that such tests define."""

from hedgerow.evidence.defensive import (
    HOEFFDING,
    LINEAR,
    SQUINT,
    Bets,
    BetsTest,
    DefensiveForecaster,
    Factor,
)
from hedgerow.evidence.mixtures import HedgeTest, ImproperSquintTest, IProdTest, SquintTest
from hedgerow.evidence.one_round import StrategyTest, exposure, one_round_e_value
from hedgerow.evidence.process import Average, EProcess, anytime_p_values
from hedgerow.evidence.sequences import (
    BernsteinSequence,
    BettingSequence,
    ConfidenceSequence,
    HoeffdingSequence,
    SquintSequence,
    bernstein_boundary,
    squint_boundary,
)

__all__ = [
    "HOEFFDING",
    "LINEAR",
    "SQUINT",
    "Average",
    "BernsteinSequence",
    "Bets",
    "BetsTest",
    "BettingSequence",
    "ConfidenceSequence",
    "DefensiveForecaster",
    "EProcess",
    "Factor",
    "HedgeTest",
    "HoeffdingSequence",
    "IProdTest",
    "ImproperSquintTest",
    "SquintSequence",
    "SquintTest",
    "StrategyTest",
    "anytime_p_values",
    "bernstein_boundary",
    "exposure",
    "one_round_e_value",
    "squint_boundary",
]
