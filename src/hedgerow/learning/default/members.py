"""The default's members. Saved state knows them by name, and takes a new name as a newcomer.

An entry is a Kalman filter's settings, or the `start` of another kind of member: see `member`.
The first filter must never forget. It has the theorem, and the mixture falls back on it.
"""

from collections.abc import Callable
from typing import Any

from hedgerow.learning.default.kalman import Kalman

Members = dict[str, Kalman | Callable[[int], Any]]

FOR_NUMBERS: Members = {
    "steady": Kalman(0.03),
    "flat prior": Kalman(1e-7),
    "strong prior": Kalman(1.0),
    "strongest prior": Kalman(60.0, drift=1e-5),
    "forgetting": Kalman(0.03, forgetting=0.02),
    "drifting": Kalman(0.1, drift=0.01),
    "fast": Kalman(0.03, forgetting=0.15, drift=0.01),
    "fastest": Kalman(1e-7, forgetting=0.3, drift=0.3),
}
FOR_CLASSES: Members = {
    "steady": Kalman(0.5),
    "flat prior": Kalman(0.003),
    "weak prior": Kalman(0.07),
    "strong prior": Kalman(3.0),
    "strongest prior": Kalman(40.0),
    "forgetting": Kalman(0.3, forgetting=0.01),
    "drifting": Kalman(0.5, drift=0.03),
    "fast": Kalman(0.01, forgetting=0.08, drift=0.003),
}
