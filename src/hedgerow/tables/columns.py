"""Find which columns are the keys, the outcome and the candidates for experts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hedgerow.errors import InputError, listed, suggestion
from hedgerow.tables.source import Reading, Source, folded

# Names found without options, in any letter case. The earlier ones win.
USUAL_NAMES = {
    "target": ("y",),
    "time": ("time", "ds", "date", "datetime", "timestamp"),
    "series": ("series", "unique_id"),
    "issued": ("issued", "cutoff"),
    "id": (),
}
_KEY_NAMES = (*USUAL_NAMES["time"], *USUAL_NAMES["series"], *USUAL_NAMES["issued"], "model")
_LISTS = ("series", "experts", "exclude")
INTERVAL = re.compile(r"(.+)-(lo|hi)-(\d+(?:\.\d+)?)")

Names = str | Iterable[str] | None


def _names(given: Names) -> tuple[str, ...]:
    if given is None:
        return ()
    return (given,) if isinstance(given, str) else tuple(map(str, given))


@dataclass(frozen=True)
class ColumnOptions:
    """What the user said about the table. Empty means: find out."""

    target: str | None = None
    time: str | None = None
    series: Names = None
    issued: str | None = None
    id: str | None = None
    experts: Names = None
    exclude: Names = None
    date_format: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    model: str | None = None
    value: str | None = None

    def __post_init__(self) -> None:
        for option, given in vars(self).items():
            kinds = Iterable if option in _LISTS else str | int if option == "sheet" else str
            if not (given is None or isinstance(given, kinds)):
                raise InputError(f"{option} must be text, such as a column's name, not {given!r}")
        if self.experts is not None and not _names(self.experts):
            raise InputError("experts names no column")
        for option in _LISTS:
            object.__setattr__(self, option, _names(getattr(self, option)) or None)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")

    @property
    def landmarks(self) -> tuple[str, ...]:
        return (self.time,) if self.time else (*USUAL_NAMES["time"], "output_type_id")

    @property
    def reading(self) -> Reading:
        named = [self.time, self.issued, self.id, self.model, *_names(self.series)]
        keys = [*filter(None, named), *_KEY_NAMES]
        times = (self.time,) if self.time else ("target_end_date", *USUAL_NAMES["time"])
        return Reading(self.landmarks, self.sheet, self.encoding, times, self.decimal, keys)


class Layout(NamedTuple):
    target: str | None
    time: str
    series: tuple[str, ...]
    issued: str | None
    id: str | None
    candidates: list[str]  # Columns that may hold forecasts.
    intervals: list[str]  # Nixtla's -lo- and -hi- columns, which are not point forecasts.
    keys: list[str]  # In the table's order.


def matching(name: str, columns: Sequence[str]) -> list[str]:
    if name in columns:
        return [name]
    return list(_by_folded_name(tuple(columns)).get(folded(name), ()))


@lru_cache(maxsize=4)
def _by_folded_name(columns: tuple[str, ...]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for column in columns:
        alike[folded(column)].append(column)
    return alike


def select(source: Source, names: Names, option: str, may_lack: Sequence[str]) -> list[str]:
    """Return the named columns; an expert's name stands for all its `expert:class` columns."""
    columns, chosen = source.frame.columns, []
    exact = set(columns) if names else set()
    for name in _names(names):
        found = [name] if name in exact else matching(name, columns)
        found = found or [c for c in columns if c.rpartition(":")[0] == name]
        if not found and name not in may_lack:
            raise source.error(f"--{option}: no column {name!r}; {suggestion(name, columns)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def find_layout(source: Source, options: ColumnOptions, may_lack: Sequence[str]) -> Layout:
    """`may_lack` holds names that the options may mention though this table has no such column."""
    columns = source.frame.columns
    roles = {role: select(source, getattr(options, role), role, may_lack) for role in USUAL_NAMES}
    experts = select(source, options.experts, "experts", may_lack)
    excluded = select(source, options.exclude, "exclude", may_lack)
    taken = {*experts, *excluded, *(name for names in roles.values() for name in names)}
    free = [column for column in columns if column not in taken]
    for role, usual in USUAL_NAMES.items():
        if getattr(options, role) is None:
            roles[role] = next(filter(None, (matching(name, free) for name in usual)), [])
        if len(roles[role]) > 1 and not (role == "series" and options.series):
            raise source.error(f"{listed(roles[role])} could each be the {role}; use --{role}")
    if not roles["time"]:
        raise source.error(f"no time column among {listed(columns)}; name it with --time")

    used = [name for names in roles.values() for name in names]
    if twice := [name for name in used if used.count(name) > 1 or name in experts]:
        raise source.error("it is named for two purposes", twice[0])
    set_aside = {*used, *excluded, *source.index_columns} - (set(experts) - set(excluded))
    rest = [
        name for name in (columns if options.experts is None else experts) if name not in set_aside
    ]
    intervals = [name for name in rest if options.experts is None and INTERVAL.fullmatch(name)]
    target, issued, identifier = (
        next(iter(roles[role]), None) for role in ("target", "issued", "id")
    )
    quantiles = set(intervals)
    return Layout(
        target,
        roles["time"][0],
        tuple(roles["series"]),
        issued,
        identifier,
        [name for name in rest if name not in quantiles],
        intervals,
        [name for name in columns if name in used and name != target],
    )
