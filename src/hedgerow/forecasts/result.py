"""What a run of `combine` gives back. Everything but the forecasts is built when asked for."""

import json
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow.experts.tally import MEAN, OURS, ROWS
from hedgerow.forecasts.advance import Advance
from hedgerow.forecasts.hindsight import best_fixed_mix
from hedgerow.forecasts.settings import Settings
from hedgerow.forecasts.standing import Standing, standing
from hedgerow.forecasts.summary import COUNTS, Digest, write_summary
from hedgerow.numerics.arrays import Floats
from hedgerow.tables.cells import label_text
from hedgerow.tables.files import is_parquet, write_file
from hedgerow.tables.forecast_table import ForecastTable
from hedgerow.tables.horizons import horizon_label
from hedgerow.tables.ordering import group_order, group_starts


def _beside(keys: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    """Put keys before values. A key that has a value's name gains an underscore."""
    taken, columns = set(values.columns), []
    for key in keys:
        name = key.name
        while name in taken:
            name += "_"
        taken.add(name)
        columns.append(key.alias(name))
    return pl.DataFrame([*columns, *values])


class CombineResult:
    """The forecasts of one run, with weights, losses and the certificate.

    Tables come in the input's frame type (Polars for a path). Those with one row per input row
    keep its order. `losses` and `certificate` cover every run since the Combiner was made.
    """

    def __init__(self, table: ForecastTable, settings: Settings, advance: Advance) -> None:
        self._table, self._settings, self._advance = table, settings, advance

    @property
    def experts(self) -> list[str]:
        """The table's experts in its order, then those known only from earlier runs."""
        return list(dict.fromkeys([*self._table.shown_experts, *self._table.experts]))

    @property
    def method(self) -> str:
        return self._settings.method

    @property
    def loss(self) -> str:
        return self._settings.loss

    @property
    def timing(self) -> str:
        """The rule for which outcomes a row may use, in words."""
        return self._settings.timing.describe(self._table.layout.issued)

    @property
    def counts(self) -> dict[str, int]:
        """How many rows were forecast, are pending, were skipped for each reason, and so on."""
        return {name: int(self._advance.counts[name]) for name in ("rows", "forecast", *COUNTS)}

    @cached_property
    def forecasts(self) -> Any:
        """The keys, the target, and `forecast` (or `forecast:class`)."""
        layout, source = self._table.layout, self._table.source
        own = [*layout.keys, *filter(None, [layout.target])]
        return source.export(self._forecasts(typed=source.separator is not None), keep=own)

    @cached_property
    def weights(self) -> Any:
        """The weights behind each row's forecast, one column per expert."""
        return self._table.source.export(self._weights, keep=[])

    @property
    def offsets(self) -> Floats:
        """What was added to the weighted experts to get each forecast."""
        return np.zeros(len(self._advance.forecast))

    @cached_property
    def next_weights(self) -> Any:
        """The weights for each series' (and horizon's) next row, if all its experts are awake."""
        return self._table.source.export(self._next_weights)

    @cached_property
    def certificate(self) -> Any:
        """Regret and its bound, per series (and horizon) and expert, over the expert's awake rows.

        `bound` is `theorem + delay_term + guard_term`. `trivial` bounds the regret of any mix.
        """
        return self._table.source.export(self._certificate)

    @cached_property
    def losses(self) -> dict[str, Any]:
        """Mean losses: `combined`, `mean`, `best_mix` and `experts`; None where there is none."""
        tally = self._standing.memory.tally
        totals = tally.totals.sum(axis=0)

        def mean(total: float | None, rows: float) -> float | None:
            return float(total / rows) if rows and total is not None else None

        sums = zip(tally.loss.sum(axis=0), tally.rows.sum(axis=0), strict=True)
        experts = dict(zip(self._table.experts, sums, strict=True))
        return {
            "rows": int(totals[ROWS]),
            "combined": mean(totals[OURS], totals[ROWS]),
            "mean": mean(totals[MEAN], totals[ROWS]),
            "best_mix": mean(self._best_mix_loss(), totals[ROWS]),
            "experts": {name: mean(*experts.get(name, (0, 0))) for name in self.experts},
        }

    def summary(self) -> str:
        """Describe the run in one screen of text."""
        table, seen = self._table, self._standing.seen
        next_weights = self._next_weights.select(pl.nth(range(-len(self.experts), 0))).mean()
        return write_summary(
            Digest(
                self._settings,
                self.timing,
                self.counts,
                self.losses,
                self._certificate,
                next_weights.row(0, named=True),
                n_series=len(self._advance.after.ledger.series_labels),
                n_tracks=int(seen.any(axis=1).sum()),
                resumed=self._resumed,
                target=table.layout.target,
                ignored=table.ignored,
                intervals=table.layout.intervals,
            )
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `forecasts` to CSV, gzipped CSV or Parquet. CSV keeps keys as they were spelt."""
        write_file(self._forecasts(typed=is_parquet(Path(path))), Path(path))

    def write_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the keys and `weights` to a file."""
        write_file(_beside(self._keys(typed=is_parquet(Path(path))), self._weights), Path(path))

    def to_json(self, rows: bool = True) -> str:
        """Return the fields as JSON; without `rows`, leave out those with one entry per row."""
        plain = ("method", "loss", "timing", "experts", "counts", "losses")
        fields = {name: json.dumps(getattr(self, name)) for name in plain}
        frames = {"next_weights": self._next_weights, "certificate": self._certificate}
        if rows:
            frames |= {"forecasts": self._forecasts(typed=False), "weights": self._weights}
            fields["offsets"] = json.dumps(self.offsets.tolist())
        fields |= {name: frame.write_json() for name, frame in frames.items()}
        return "{" + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}"

    def __repr__(self) -> str:
        return f"<CombineResult: {self.counts['rows']:,} rows, {len(self.experts):,} experts>"

    def _keys(self, typed: bool) -> pl.DataFrame:
        table = self._table
        given = [table.source.frame[name] for name in table.layout.keys]
        return table.keys.typed if typed else pl.DataFrame(given)

    def _forecasts(self, typed: bool) -> pl.DataFrame:
        table, forecast = self._table, self._advance.forecast
        columns = {f"forecast:{c}": table.classes.index(c) for c in table.shown_classes}
        values = [
            pl.Series(name, forecast[:, position], nan_to_null=True)
            for name, position in (columns or {"forecast": 0}).items()
        ]
        return _beside(self._keys(typed).hstack([table.target]), pl.DataFrame(values))

    def _by_expert(self, matrix: Floats) -> pl.DataFrame:
        columns = dict(zip(self._table.experts, matrix.T, strict=True))
        nobody = 0 * matrix[:, 0]
        return pl.DataFrame(
            {name: columns.get(name, nobody) for name in self.experts}, nan_to_null=True
        )

    @cached_property
    def _weights(self) -> pl.DataFrame:
        return self._by_expert(self._advance.weights())

    @cached_property
    def _standing(self) -> Standing:
        return standing(self._advance.after, self._advance.game, self._settings.timing)

    @property
    def _resumed(self) -> bool:
        return len(self._advance.before.ledger.rows.series) > 0

    @cached_property
    def _track_keys(self) -> pl.DataFrame:
        """Name each track by its series, as a number if the input's is one, and its horizon."""
        memory, names = self._advance.after, self._table.layout.series
        labels = memory.ledger.series_labels
        if not names:
            labels = labels.clear(len(labels))
        elif len(names) == 1 and (dtype := self._table.source.frame[names[0]].dtype).is_numeric():
            numbers = labels.cast(dtype, strict=False)
            labels = numbers if label_text(numbers).equals(labels) else labels
        keys = labels.gather(memory.tracks.series).to_frame("series")
        if not memory.ledger.shape.issued:
            return keys
        distinct, which = np.unique(memory.tracks.horizon, axis=0, return_inverse=True)
        text = pl.Series(
            "horizon",
            [horizon_label(months, rest, memory.ledger.shape.kind) for months, rest in distinct],
            pl.String,
        )
        return keys.with_columns(text.gather(which))

    @cached_property
    def _next_weights(self) -> pl.DataFrame:
        keys, names = self._track_keys, self._table.layout.series
        if len(names) == 1 and names[0] not in keys.columns:
            keys = keys.rename({"series": names[0]})
        frame = _beside(
            keys if names else keys.drop("series"), self._by_expert(self._standing.next_weights)
        )
        return frame.filter(self._standing.seen.sum(axis=1) > 0)

    @cached_property
    def _certificate(self) -> pl.DataFrame:
        tally = self._standing.memory.tally
        seats = {name: seat for seat, name in enumerate(self._table.experts)}
        shown = np.array([seats[name] for name in self.experts if name in seats])
        track, position = np.nonzero(tally.rows[:, shown])
        cells = track, shown[position]
        theorem, delay = self._standing.theorem[cells], tally.delay[cells]
        return self._track_keys[track].with_columns(
            comparator=pl.Series(self._table.experts).gather(cells[1]),
            rows=tally.rows[cells].astype(np.int64),
            regret=tally.regret[cells],
            bound=theorem + delay,
            theorem=theorem,
            delay_term=delay,
            guard_term=np.zeros(len(track)),
            trivial=tally.trivial[cells],
        )

    def _best_mix_loss(self) -> float | None:
        if self._resumed:  # The earlier rows are gone.
            return None
        advance, tally = self._advance, self._standing.memory.tally
        agenda, n_tracks = advance.agenda, len(tally.rows)
        scored = agenda.scorable & ~np.isnan(advance.forecast[:, 0])[agenda.cell]
        track = agenda.track[scored]
        cells = agenda.cell[scored][group_order(track, n_tracks)]
        allowed = np.sign(advance.game.masses)
        starts = group_starts(track, n_tracks)
        best = best_fixed_mix(
            advance.game.loss, advance.advice, advance.outcome, allowed, cells, starts
        )
        alone = np.where(tally.rows == tally.totals[:, [ROWS]], tally.loss, math.inf)
        return float(np.minimum(best, alone.min(axis=1)).sum())
