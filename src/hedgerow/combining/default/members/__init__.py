"""The default's members. Saved state knows them by these names; see docs/new-member.md."""

from importlib import import_module
from typing import Any

from hedgerow.combining.default.member import Member


def _file(name: str) -> Any:
    """Import a member's file where it is listed, so that a member is one line here."""
    return import_module(f"hedgerow.combining.default.members.{name}")


# Blended into the base forecast, which the other members may use.
BASE_MIXES = (
    Member("ML-Poly", _file("ml_poly").PolyMix()),
    Member("slow record", _file("record").RecordMix(memory=0.98, sharp=True), mass=0.5),
    Member("fast record", _file("record").RecordMix(memory=0.8, sharp=False)),
)

MEMBERS = (
    Member("base", _file("base").Base()),
    Member("regression", _file("regression").Regression(), corrects=True),
    Member(
        "shared regression", _file("shared_regression").SharedRegression(), mass=2.0, corrects=True
    ),
    Member("shared mix", _file("shared_mix").SharedMix()),
    Member("prior mix", _file("prior_mix").PriorMix(), mass=0.5),
    # These have seen many times more rows than the others, who must earn their weight against them.
    Member("panel mix", _file("shared_mix").SharedMix(), mass=20.0, across=True),
    Member("series mix", _file("series_mix").SeriesMix(), mass=12.0, across=True),
)

# Only in a job with a context. Each is a rule from above, or the uplift, once per situation.
_own, _shared = _file("specialists").Specialists, _file("specialists").SharedSpecialists
_mix, _uplift = _shared(_file("shared_mix").SharedMix()), _shared(_file("uplift").SharedUplift())
_regression = _shared(_file("shared_regression").SharedRegression(memory=0.99))
SPECIALISTS = (
    Member("record by situation", _own(_file("record").RecordMix(memory=0.98, sharp=True))),
    Member("uplift", _own(_file("uplift").Uplift()), mass=3.0, corrects=True),
    Member("shared mix by situation", _mix),
    Member("shared regression by situation", _regression, corrects=True),
    Member("shared uplift", _uplift, mass=3.0, corrects=True),
    Member("panel mix by situation", _mix, mass=20.0, across=True),
    Member("panel uplift", _uplift, mass=60.0, corrects=True, across=True),
)
