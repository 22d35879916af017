"""Find the keys and the outcome by name: as the options say, or by the usual names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from hedgerow.errors import listed, suggestion
from hedgerow.tables.options import TableOptions
from hedgerow.tables.source import Source, matching
from hedgerow.tables.times import holds_time_of_day

OUTCOME_NAMES = (
    *("y", "observation", "oracle_value", "actual", "actuals", "y_true", "observed"),
    *("outcome", "truth"),
)
TARGET_DATES = ("target_end_date", "target_date")
# Names found without options, in any letter case. The earlier ones win.
USUAL_NAMES: dict[str, tuple[str, ...]] = {
    "target": OUTCOME_NAMES,
    "time": ("time", "ds", "date", "datetime", "timestamp", *TARGET_DATES),
    "series": ("series", "unique_id"),
    "issued": ("issued", "cutoff"),
    "id": (),
    "fold": (),
    "horizon": (),
    "published": (),
    "context": (),
}


class KeyColumns(NamedTuple):
    """The columns that say which event a row is about, and what came of it."""

    target: str | None
    time: str  # Empty if none was found. `derived_times` makes it if the table lacks it.
    series: tuple[str, ...]
    issued: str | None
    id: str | None
    fold: str | None
    horizon: str | None
    published: str | None
    context: tuple[str, ...]
    parts: tuple[str, ...]  # The columns that make up the time, if there are several.
    keys: list[str]  # All of these but `target`, `published` and `context`, in the table's order.

    @property
    def used(self) -> set[str]:
        return {*self.keys, *self.context, *filter(None, [self.target, self.published])}


def first_match(names: Iterable[str | None], columns: Sequence[str]) -> str | None:
    return next((found for name in names if name for found in matching(name, columns)), None)


def named(patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return the names that these stand for: themselves, `expert:class`, or by `*` and `?`."""
    chosen, exact = [], set(names)
    for pattern in patterns:
        found = [pattern] if pattern in exact else matching(pattern, names)
        glob = pattern.replace("[", "[[]")
        chosen += found or [
            name for name in names if name.rsplit(":", 1)[0] == pattern or fnmatchcase(name, glob)
        ]
    return list(dict.fromkeys(chosen))


def select(
    source: Source,
    given: Iterable[str],
    names: Sequence[str],
    option: str,
    may_lack: Collection[str],
) -> list[str]:
    """As `named`, but refuse a name that stands for nothing, unless it is in `may_lack`."""
    given, exact = list(given), set(names)
    for name in given:
        if name not in exact and name not in may_lack and not named([name], names):
            said = "" if option == "experts" else f"--{option}: "  # A test names them otherwise.
            raise source.error(f"{said}no column {name!r}; {suggestion(name, names)}")
    return named(given, names)


def _given(options: TableOptions, role: str) -> Sequence[str]:
    value = getattr(options, role)
    return [value] if isinstance(value, str) else value or ()


def find_key_columns(
    source: Source,
    options: TableOptions,
    may_lack: Collection[str],
    usual: Mapping[str, Sequence[str]] = USUAL_NAMES,
) -> KeyColumns:
    """`may_lack` holds names that the options may mention though this table has no such column."""
    columns = source.frame.columns
    roles = {r: select(source, _given(options, r), columns, r, may_lack) for r in usual}
    experts = named(options.experts, columns)
    taken = {*experts, *named(options.exclude, columns), *(n for ns in roles.values() for n in ns)}
    free = [column for column in columns if column not in taken]
    for role, names in usual.items():
        given = _given(options, role)
        if not given or (role == "time" and not roles[role]):
            roles[role] = next(filter(None, (matching(name, free) for name in names)), [])
        if len(roles[role]) > max(len(given), 1) and role != "context":
            raise source.error(f"{listed(roles[role])} could each be the {role}; use --{role}")
    if options.row_order:
        roles["time"] = []
    elif not options.time and roles["time"] and holds_time_of_day(source.frame[roles["time"][0]]):
        roles["time"] = [*matching("date", free), *roles["time"]]

    used = [name for names in roles.values() for name in names]
    patterns = {name for name in experts if not set(options.experts) & {name, name.casefold()}}
    if twice := [n for n in used if used.count(n) > 1 or (n in experts and n not in patterns)]:
        raise source.error("it is named for two purposes", twice[0])
    one = {role: next(iter(names), None) for role, names in roles.items()}
    parts = tuple(roles["time"]) if len(roles["time"]) > 1 else ()
    others = one["target"], one["published"], *roles["context"]
    keys = [name for name in columns if name in used and name not in others]
    singles: dict[str, Any] = one | {"time": "" if parts else one["time"] or ""}
    singles |= {role: tuple(roles[role]) for role in ("series", "context")}
    return KeyColumns(**singles, parts=parts, keys=keys)
