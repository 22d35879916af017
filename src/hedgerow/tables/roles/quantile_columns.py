"""Recognise the columns of a wide table that hold quantiles, as forecasting libraries name them."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.tables.roles.columns import first_match
from hedgerow.tables.source import Source

VALUE_NAMES = (
    *("value", "forecast", "prediction", "yhat", "y_hat", "predicted", "predictions"),
    *("y_pred", "mean", "point_forecast"),
)
LOWER, UPPER = -1.0, 2.0  # Stand for the levels of an interval whose width is not in its name.
_NUMBER, _FRACTION = r"(\d+(?:\.\d+)?)", r"(0\.\d*[1-9]\d*)"
_MODEL = r"(?:(.+?)[-_ .])?"


def bound_level(side: str, width: float) -> float:
    """Return the quantile level of one end of a central interval of `width` percent."""
    return round(0.5 + width / (-200 if side.lower().startswith("lo") else 200), 12)


# A name's pattern, whose first group is the model, and the level from its other groups.
_Patterns = Mapping[str, Callable[..., float]]
_CERTAIN: _Patterns = {
    rf"(.+)-(lo|hi)-{_NUMBER}": lambda side, width: bound_level(side, float(width)),  # Nixtla
    r"(.+)-median": lambda: 0.5,  # NeuralForecast
    rf"(.+)-q-{_NUMBER}": lambda percent: float(percent) / 100,  # TimeGPT
    rf"(.+)_ql?{_FRACTION}": float,  # NeuralForecast, Darts
    rf"(){_FRACTION}": float,  # AutoGluon, Chronos
}
# These count only if a model has several, and their values rise with the level.
_LIKELY: _Patterns = {
    rf"{_MODEL}(lo|hi|lower|upper)[-_ .]?(\d\d(?:\.\d+)?)%?": (
        lambda side, width: bound_level(side, float(width))
    ),
    rf"{_MODEL}(lo|hi|low|high|lower|upper|lwr|upr)(?:[_ ](?:bound|ci|pi))?": (
        lambda side: LOWER if side.lower().startswith("l") else UPPER  # Prophet
    ),
    rf"{_MODEL}(?:q|quantile)[-_]?{_FRACTION}": float,
    rf"{_MODEL}(?:q|p|quantile)[-_]?(\d\d?(?:\.\d+)?)": lambda percent: float(percent) / 100,
    rf"{_MODEL}(\d\d?(?:\.\d+)?)%": lambda percent: float(percent) / 100,
}
_HINT = re.compile(r"(?i)(\d|%|median|lo|hi|low|high|lower|upper|lwr|upr|bound|ci|pi)$")


class Quantile(NamedTuple):
    model: str
    level: float


def _matches(names: Sequence[str], patterns: _Patterns) -> dict[str, Quantile]:
    found: dict[str, Quantile] = {}
    for pattern, level in reversed(list(patterns.items())):
        for match in filter(None, map(re.compile(pattern, re.IGNORECASE).fullmatch, names)):
            found[match[0]] = Quantile(match[1] or "", round(level(*match.groups()[1:]), 12))
    return found


def _rise(frame: pl.DataFrame, names: list[str]) -> bool:
    text = frame.head(200).select(pl.nth([*map(frame.get_column_index, names)])).cast(pl.String)
    numbers = text.select(pl.all().str.replace(",", ".").cast(pl.Float64, strict=False))
    with np.errstate(invalid="ignore"):
        steps = np.diff(numbers.to_numpy())
    return bool((steps < 0).sum() <= 0.1 * (steps > 0).sum())


def quantile_columns(
    source: Source, names: Sequence[str], of_models: bool = False
) -> dict[str, Quantile]:
    """Return the model and the level of those `names` that are quantiles, in their order.

    `of_models` says that another column names the model.
    """
    hinted = list(filter(_HINT.search, names))
    found, families = _matches(hinted, _CERTAIN), defaultdict(list)
    for name, quantile in _matches(hinted, _LIKELY).items():
        if name not in found:
            families[quantile.model].append((quantile.level, name))
    point = first_match(VALUE_NAMES, names)
    for model, family in families.items():
        family.sort()
        # One model's bare quantiles, with nothing beside them, can only be meant as the experts.
        alone = not (model or of_models) and len(family) == len(names)
        spread = family[0][0] < 0.5 < family[-1][0]
        if spread and not alone and _rise(source.frame, [name for _, name in family]):
            found |= {name: Quantile(model, level) for level, name in family}
    for name, (_, level) in found.items():
        if not (0 < level < 1 or level in (LOWER, UPPER)):
            raise source.error(
                "a quantile's or an interval's level must lie between 0 and 100", name
            )
    others = [name for name in names if name not in found]
    sole = point or (others[0] if len(others) == 1 else "model")
    return {n: Quantile(found[n].model or sole, found[n].level) for n in names if n in found}
