"""The public names for writing a learner of your own. docs/new-learner.md shows their use."""

from hedgerow.experts.checks import ANY_RANGE
from hedgerow.experts.protocol import learn, weigh
from hedgerow.experts.ranges import in_loss_units, widen
from hedgerow.numerics.lanes import blocks, lane_max, lane_sum, maximum, minimum, sqrt, where
from hedgerow.numerics.reductions import largest_awake
from hedgerow.numerics.special import exp, log

__all__ = [
    "ANY_RANGE",
    "blocks",
    "exp",
    "in_loss_units",
    "lane_max",
    "lane_sum",
    "largest_awake",
    "learn",
    "log",
    "maximum",
    "minimum",
    "sqrt",
    "weigh",
    "where",
    "widen",
]
