"""Read a job's tables: to a standard table, or to one stop that lists every doubt."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hedgerow.errors import InputError
from hedgerow.tables.arranging import Attempt, Request
from hedgerow.tables.doubts import Doubt, OpenDoubts, stop
from hedgerow.tables.opening import Inputs, open_inputs
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import KeyColumns
from hedgerow.tables.source import Source
from hedgerow.tables.standard import StandardTable
from hedgerow.tables.timing import Span

_OUTCOMES = "outcomes/"
_MOST_ATTEMPTS = 12
INFERRED = {
    "decimal": (".", ","),
    "first": ("day", "month"),  # In dates.
    "layout": ("levels",),  # The tables have a row per quantile level.
    "issue": ("before",),  # The outcome at the very time of issue is still unknown.
}


@dataclass(frozen=True)
class Reader:
    """How a job's tables are read: as the user said, and as its earlier tables showed."""

    options: TableOptions = field(default_factory=TableOptions)
    timed: bool = False  # Whether the user declared a delay or a block.
    inferred: dict[str, str] = field(default_factory=dict)  # See INFERRED.

    @classmethod
    def new(cls, options: Mapping[str, Any], delay: Span | None, block: Span | None) -> Self:
        """Start a job's reader, from options as the user spells them."""
        return cls(TableOptions().changed(**options), timed=delay is not None or block is not None)

    def attempt(self, inputs: Inputs, options: TableOptions, request: Request) -> Attempt:
        """Prepare to read `inputs` under `options`, which may differ from the job's so far."""
        earlier, (source, outcomes, _) = self.options, inputs
        if request.expect.experts:  # Forecasts and outcomes may come alone.
            optional = (
                earlier.target,
                earlier.issued,
                earlier.fold,
                earlier.horizon,
                earlier.published,
            )
            names = {*filter(None, optional), *earlier.time, *earlier.experts, *earlier.exclude}
            names |= set(earlier.context)
            request = request._replace(expect=request.expect._replace(may_lack=names))
            if (options.spelling == "merge") != (earlier.spelling == "merge"):
                raise InputError("--spelling merge holds for a whole job; start a new state")
            if set(options.context) != set(earlier.context):
                raise InputError("--context holds for a whole job; start a new state")
        source = replace(source, inferred=self.inferred | source.inferred, missing=options.missing)
        if outcomes:  # The outcomes may come from another system, with other formats.
            own = {k.removeprefix(_OUTCOMES): v for k, v in self.inferred.items() if _OUTCOMES in k}
            outcomes = replace(outcomes, inferred=own, missing=options.missing)
        inputs = inputs._replace(forecasts=source, outcomes=outcomes)
        return Attempt(inputs, options, request, self.timed or request.expect.scores)

    def key_columns(self, source: Source, options: TableOptions, request: Request) -> KeyColumns:
        """Return the keys that `read` would find, given some of a table's rows."""
        return self.attempt(Inputs(source, None), options, request).keys_only()

    def read(
        self, table: Any, outcomes: Any, changes: Mapping[str, Any], request: Request
    ) -> tuple[Self, StandardTable]:
        """Return the reader for the next table, and this one in standard form.

        After a doubt the table is read again in the likeliest way, to find the doubts behind it.
        """
        reader, options = self, self.options.changed(**changes)
        inputs = table if isinstance(table, Inputs) else open_inputs(table, outcomes, options)
        doubts: list[Doubt] = []
        advice: dict[str, Any] = {}
        for _ in range(_MOST_ATTEMPTS):
            attempt = reader.attempt(inputs, options, request)
            try:
                standard = attempt.table()
            except OpenDoubts as found:
                new = [doubt for doubt in found.doubts if doubt not in doubts]
            except InputError as error:
                if not doubts:
                    raise
                new = [Doubt(str(error).removeprefix(inputs.forecasts.file or "").lstrip(":, "))]
            else:
                if not doubts:
                    return self._after(attempt), standard
                new = []
            doubts += new
            for name, value in (pair for doubt in new for pair in doubt.options.items()):
                if name in ("exclude", "missing"):
                    value = tuple(dict.fromkeys([*getattr(options, name), *value]))
                advice[name] = value
                if name in ("delay", "block"):
                    reader = replace(reader, timed=True)
                elif name == "loss":
                    expect = request.expect._replace(labels=value == "accuracy")
                    request = request._replace(expect=expect)
                else:
                    options = options.changed(**{name: value})
            if not new or not all(doubt.options for doubt in new):
                break
        raise stop(inputs.forecasts.file, doubts, advice)

    def _after(self, attempt: Attempt) -> Self:
        source, outcomes, _ = attempt.inputs
        theirs = (
            {_OUTCOMES + name: value for name, value in outcomes.inferred.items()}
            if outcomes
            else {}
        )
        return replace(self, options=attempt.options, inferred=source.inferred | theirs)
