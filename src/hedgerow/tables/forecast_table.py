"""The outcomes and the forecasts of one quantile level, or the point forecasts, as arrays."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import InputError, listed
from hedgerow.numerics.arrays import Flags, Floats
from hedgerow.numerics.columns import side_by_side
from hedgerow.tables.cells import blanked, label_text, positions, tidy
from hedgerow.tables.doubts import Doubt, ask, flags
from hedgerow.tables.keys import Keys
from hedgerow.tables.limits import check_cells
from hedgerow.tables.roles.columns import KeyColumns
from hedgerow.tables.source import Source
from hedgerow.tables.times import INSTANT

Level = float | None  # None stands for the point forecast.
MOST_LEVELS = 1000
# Squares of squared errors stay finite below this.
LARGEST_VALUE = 1e70
CHOOSE = "name the forecasts with --experts, or leave this column out with --exclude"
_PLACEHOLDERS = {-99, -999, -999.9, -9999, -99999, -999999, 9999, 99999, 999999, 9999999}
_CLASSES = (
    "If the outcomes are classes, each expert needs a column of probabilities for each, named"
    " expert:class, as in {}; they must sum to 1, so turn odds into probabilities first"
)


class NoProbabilityError(InputError):
    """A forecast or an outcome that does not suit a loss on probabilities."""


class Expectation(NamedTuple):
    """What the job and its earlier tables lead us to expect of this one."""

    probabilities: bool = False
    level: float = 0.5  # The quantile that the point forecasts aim at.
    points_suffice: bool = False  # Whether quantiles are of no use beside point forecasts.
    experts: Mapping[Level, Sequence[str]] = {}  # Empty for a job's first table.
    named: Collection[str] = ()  # Forecasts that the user asks about, which are not doubted.
    classes: Sequence[str] = ()
    may_lack: Collection[str] = ()  # Names in the options that need not be columns today.
    ties: bool = False  # Whether the outcome of a probability may lie between 0 and 1.
    labels: bool | None = False  # Whether forecasts are class labels. None: ask if they seem so.
    scores: bool = False  # Whether the columns are scores per item, with no outcome.


@dataclass(frozen=True)
class ForecastTable:
    source: Source
    layout: KeyColumns
    keys: Keys
    outcome: Floats  # NaN if unknown; with classes, the position in `classes`.
    target: pl.Series  # The outcomes as results show them.
    experts: list[str]  # Those with a forecast here or earlier, sorted by name.
    shown_experts: list[str]  # In the table's order, empty columns included.
    classes: list[str]  # Sorted by name.
    shown_classes: list[str]
    advice: Floats  # (rows, classes or 1, experts), NaN where an expert sleeps
    advised: Flags  # Whether any expert is awake.


def check_levels(source: Source, levels: Collection[Level]) -> None:
    if len(levels) > MOST_LEVELS:
        raise source.error(f"{len(levels):,} quantile levels; the limit is {MOST_LEVELS:,}")


def refuse_words(source: Source, name: str, faults: pl.Series, advice: str = "") -> None:
    """Refuse the cells of a numeric column that are no numbers. Words may mean "missing"."""
    words = label_text(source.frame[name].filter(faults).unique(maintain_order=True))
    if 0 < len(words) <= 3 and not words.str.contains(r"\d|^#.*[!?]$").any():
        missing = {"missing": words.to_list()}
        place = source.place(name, faults.arg_true()[0])
        cause = f"{words[0]!r} is not a number; if it means an empty cell, give {flags(**missing)}"
        ask([Doubt(f"{place}: {cause}", missing)])
    source.refuse(faults, name, f"is not a number{advice}")


def split_classes(
    source: Source, names: list[str], target: str | None, expect: Expectation
) -> tuple[list[str], list[str]]:
    """Return the experts and the classes. Columns named `expert:class` must form a full grid."""
    pairs = [name.rpartition(":")[::2] for name in names if ":" in name]
    experts, classes = (list(dict.fromkeys(pair[i] for pair in pairs)) for i in (0, 1))
    if expect.classes:
        if unknown := set(classes) - set(expect.classes):
            raise source.error(f"the saved state has no class {listed(sorted(unknown))}")
        classes += [label for label in expect.classes if label not in classes]
    elif (
        expect.experts.get(None) or max(Counter(pair[0] for pair in pairs).values(), default=0) < 2
    ):
        return names, []
    elif not expect.probabilities:  # A name such as "lgbm:v2" need not mean a class.
        outcomes = tidy(label_text(source.frame[target].unique())).drop_nulls() if target else None
        if outcomes is None or not len(outcomes) or not outcomes.is_in(classes).all():
            return names, []
    grid = [f"{expert}:{label}" for expert in experts for label in classes]
    if stray := set(names) - set(grid):
        raise source.error(f"the other forecasts are named expert:class; {CHOOSE}", min(stray))
    if missing := set(grid) - set(names):
        raise source.error(f"no column {listed(sorted(missing))}; each expert needs every class")
    return experts, classes


def _class_outcomes(source: Source, target: str, classes: list[str]) -> Floats:
    text = blanked(label_text(source.frame[target]), source.missing)
    labels = pl.Series(classes)
    found = positions(text, labels)
    if (found < 0).any():  # A class may come back from a spreadsheet as 1.0 or TRUE.
        loose = [t.str.to_lowercase().str.replace(r"\.0$", "") for t in (text, labels)]
        if loose[1].is_unique().all():
            found = np.where(found < 0, positions(*loose), found)
        strange = pl.Series(found < 0) & tidy(text).is_not_null()
        source.refuse(strange, target, f"is none of the classes {listed(classes)}")
    return np.where(found < 0, np.nan, found)


def _has_values(source: Source, name: str, values: Floats, probability: bool, new: bool) -> bool:
    """Tell whether a column holds any number, and refuse those that are out of range."""
    low, high = (0, 1) if probability else (-LARGEST_VALUE, LARGEST_VALUE)
    least, most = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for extreme in {least, most} & _PLACEHOLDERS if new else ():
        rest = values[np.abs(values - extreme) > 0] * np.sign(extreme)
        if not len(rest) or rest.max() > (0 if extreme == -99 else abs(extreme) / 3):
            continue
        missing = {"missing": [f"{extreme:.8g}"]}
        place = source.place(name, int((values == extreme).argmax()))
        cause = f"{extreme:.8g} is far from all else; if it means an empty cell, give"
        ask([Doubt(f"{place}: {cause} {flags(**missing)}, and if not, --missing NA", missing)])
    if least < low or most > high:
        cause = (
            "is not a probability from 0 to 1" if probability else "is too large; the limit is 1e70"
        )
        kind = NoProbabilityError if probability else InputError
        row = int(((values < low) | (values > high)).argmax())
        raise source.error(f"{values[row]:g} {cause}", name, row, kind)
    return bool(least <= most)


def _check_distributions(source: Source, advice: Floats, experts: list[str], label: str) -> None:
    absent = np.isnan(advice)
    # Each probability may have been rounded to two decimals.
    off = np.abs(advice.sum(axis=1) - 1) > 0.00501 * advice.shape[1]
    partial = absent.any(axis=1) & ~absent.all(axis=1)
    for faults, cause in ((partial, "are empty for some classes only"), (off, "do not sum to 1")):
        if faults.any():
            row, k = np.argwhere(faults)[0]
            cause = f"the probabilities of {experts[k]!r} {cause}"
            raise source.error(cause, f"{experts[k]}:{label}", row)


def _numeric_outcomes(
    source: Source, column: pl.Series, faults: pl.Series | None, expect: Expectation
) -> pl.Series:
    name = column.name
    if faults is not None:
        words = tidy(source.frame[name])
        truth = words.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
        column, faults = column.fill_null(truth), faults & truth.is_null()
        if faults.any() and not column.count() and not words.str.contains(r"\d").all():
            example = listed(f"a:{label}" for label in words.drop_nulls().unique().sort()[:3])
            source.refuse(faults, name, f"is not a number. {_CLASSES.format(example)}")
        refuse_words(source, name, faults)
    _has_values(source, name, column.to_numpy(), False, not (expect.experts or source.missing))
    if expect.probabilities:
        cause = "is not 0 or 1; for more classes, name the forecasts expert:class"
        known = column.fill_nan(None)
        fits = known.is_between(0, 1) if expect.ties else known.is_in([0.0, 1.0])
        source.refuse(~fits, name, cause, NoProbabilityError)
    return column


def _check_trailing_zeros(source: Source, name: str, outcome: Floats, time: Floats) -> None:
    """Spreadsheets show 0 for the outcomes that are still to come."""
    if np.count_nonzero(zero := outcome == 0) < 2:
        return
    other = np.abs(outcome) > 0
    if len(np.unique(outcome[other][:100])) >= 8 and time[other].max() < time[zero].min():
        text = (
            f"{source.place(name, int(zero.argmax()))}: the outcomes are 0 from here on, and never"
        )
        text += (
            " before; if they are not known yet, give --missing 0, and if they are, --missing NA"
        )
        ask([Doubt(text, {"missing": ["0"]})])


def without_forecasts(
    source: Source,
    columns: KeyColumns,
    keys: Keys,
    target: tuple[pl.Series, pl.Series | None],
    classes: list[str],
    expect: Expectation,
) -> ForecastTable:
    """Return a table of keys and outcomes. `target` is their column as numbers, and its faults."""
    shown, n = target[0], source.frame.height
    if columns.target and classes:
        shown = source.frame[columns.target]
        outcome = _class_outcomes(source, columns.target, sorted(classes))
    else:
        shown = _numeric_outcomes(source, *target, expect)
        outcome = shown.to_numpy(writable=True)
        if not (expect.experts or source.missing):
            _check_trailing_zeros(source, shown.name, outcome, keys.time[:, INSTANT])
        shown = source.frame[columns.target] if columns.target and not source.separator else shown
    advice, advised = np.empty((n, max(len(classes), 1), 0)), np.zeros(n, bool)
    return ForecastTable(
        source, columns, keys, outcome, shown, [], [], sorted(classes), classes, advice, advised
    )


def with_forecasts(
    table: ForecastTable,
    level: Level,
    shown_experts: list[str],
    values: Mapping[str, Floats],
    spelt: Mapping[str, str],
    expect: Expectation,
) -> ForecastTable:
    """Add one level's forecasts, by expert or `expert:class`. `spelt` names their columns."""
    source, classes, n = replace(table.source, spelt=spelt), table.classes, len(table.outcome)
    if level is not None:  # An interval without an end says nothing about that end.
        values = {name: np.where(np.isinf(own), np.nan, own) for name, own in values.items()}
    probabilities = level is None and (expect.probabilities or bool(classes))
    new = not (expect.experts or source.missing)
    present = {k for k, own in values.items() if _has_values(source, k, own, probabilities, new)}
    suffixes = [f":{label}" for label in classes] or [""]
    experts = sorted(
        {*expect.experts.get(level, ())}
        | {name for name in shown_experts if any(name + suffix in present for suffix in suffixes)}
    )
    if not experts:
        return table
    check_cells(source.file, n, len(suffixes) * len(experts), "forecasts")
    asleep = np.full(n, np.nan)
    grid = [expert + suffix for suffix in suffixes for expert in experts]
    cells = side_by_side([values.get(name, asleep) for name in grid])
    advice = cells.reshape(n, len(suffixes), len(experts))
    if classes:
        _check_distributions(source, advice, experts, classes[0])
    advised = ~np.isnan(advice[:, 0, 0])
    advised[~advised] = ~np.isnan(advice[~advised, 0]).all(axis=1)
    if issued := table.layout.issued:
        undated = pl.Series(advised & np.isinf(table.keys.issued[:, INSTANT]))
        source.refuse(undated, issued, "does not say when this forecast was issued")
    return replace(
        table, experts=experts, shown_experts=shown_experts, advice=advice, advised=advised
    )
