"""Decide once what one process decides for the whole table: experts, classes, levels, layouts.

An ordinary job reads a sample: the table's first rows, a few whole series, and the first row to
show each thing that could change a decision. Emptied of what it learned, it is the template for
every shard.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.combining.job import CombinerState
from hedgerow.combining.memory import blank_memory
from hedgerow.combining.run import CombineRun
from hedgerow.integrations.cluster.partitions import INDEX, ORIGIN, Origins, Partitions, stack
from hedgerow.integrations.cluster.tasks import Task, gathered, task
from hedgerow.jobs.intake import after
from hedgerow.jobs.ledger import blank_ledger
from hedgerow.tables.cells import label_text, tidy
from hedgerow.tables.doubts import Doubt, stop
from hedgerow.tables.keys import SAMPLE_ROWS, SAMPLE_SERIES, filled, respelt, spelling_doubt
from hedgerow.tables.layouts.by_level import cell_columns
from hedgerow.tables.options import TableOptions
from hedgerow.tables.roles.columns import KeyColumns
from hedgerow.tables.source import Source, matching
from hedgerow.tables.standard import UNUSED

Names = tuple[str, ...]
_FIRST_ROWS = 5_000
_MOST_SHAPES = 500
_SKETCH = 256
_FLOATS_PER_SHARD = 5_000_000
_FEWEST_SHARDS = 8


@dataclass(frozen=True)
class Plan:
    """What every shard needs to know of the whole table."""

    template: CombinerState
    origins: Origins
    layout: KeyColumns
    ignored: list[str]
    blank: pl.DataFrame  # The table's columns and their types.

    def may_repeat(self, rows: pl.DataFrame) -> bool:
        """Rule out, quickly, that two files hold one event."""
        keys = rows.select(name for name in self.layout.keys if name in rows.columns)
        spelt = rows.schema.get(self.layout.time, pl.String) == pl.String
        return spelt or keys.hash_rows().n_unique() < len(rows)


class Survey(NamedTuple):
    plan: Plan
    sample_run: CombineRun  # On the sample: it has the columns that results will have.
    aligned: bool  # Whether results have one row per row of the input.
    n_shards: int  # Enough for this table.


def _shapes(text: pl.Series) -> pl.Series:
    """Reduce text to what tells a word from a number, and a day from a month."""
    shape = tidy(text).str.replace_all(r"\p{L}+", "a")
    return shape.str.replace_all(r"\b(1[3-9]|[2-9]\d)\b", "D").str.replace_all(r"\d", "9")


def _first_examples(rows: pl.DataFrame, options: TableOptions, series: Names) -> set[int]:
    """Find the first row with each kind of cell in each column, and with each model and level."""
    found: set[int] = set()
    for column in rows.drop(ORIGIN, INDEX, *series, strict=False):
        if column.dtype == pl.String:
            firsts = column.arg_unique()
            found.update(firsts.gather(_shapes(column.gather(firsts)).arg_unique()[:_MOST_SHAPES]))
        elif column.dtype.is_float():
            found.update(column.is_not_nan().arg_true()[:1])
            found.update((column.fill_nan(None) != column.round()).arg_true()[:1])
        else:
            found.update(column.is_not_null().arg_true()[:1])
    for name, wanted, _ in options.conditions:
        for own in matching(name, rows.columns):
            found.update((label_text(rows[own]) == wanted).arg_true()[:1])
    model, kind, level, value = cell_columns(Source(rows), options)
    if labels := [name for name in (model, kind, level) if name and name not in series]:
        empty = [filled(rows[value]).is_null()] if value else []
        found.update(rows.select(*labels, *empty).to_struct().arg_unique())
    return found


class _PartitionSummary(NamedTuple):
    examples: pl.DataFrame
    followed: pl.DataFrame  # Its rows of the series that are sampled whole.
    rows: int
    series: pl.Series  # Sketches; see `_count`.
    times: pl.Series


def _sketch(rows: pl.DataFrame, names: Names) -> pl.Series:
    keys = rows.select(name for name in names if name in rows.columns)
    hashes = keys.hash_rows() if keys.width else pl.Series([0], dtype=pl.UInt64)
    return hashes.unique().bottom_k(_SKETCH).alias("")


def _count(sketches: Iterable[pl.Series]) -> float:
    """Estimate how many distinct hashes there are from how small the smallest are."""
    smallest = pl.concat(sketches).unique().sort()[:_SKETCH]
    return len(smallest) if len(smallest) < _SKETCH else _SKETCH * 2.0**64 / int(smallest[-1])


def _summarise(
    options: TableOptions, followed: pl.DataFrame, times: Names, rows: pl.DataFrame
) -> tuple[_PartitionSummary, pl.DataFrame]:
    """Summarise a partition, and list its series if their labels are text."""
    series = tuple(name for name in followed.columns if name in rows.columns)
    examples, labels = rows[sorted(_first_examples(rows, options, series))], rows.select(series)
    own = rows.clear()
    if len(followed) and series:
        wanted = followed.select(series).cast(labels.schema, strict=False).hash_rows()
        own = _head(rows.filter(labels.hash_rows().is_in(wanted.implode())), SAMPLE_ROWS)
    summary = _PartitionSummary(
        examples, own, len(rows), _sketch(rows, series), _sketch(rows, times)
    )
    return summary, _distinct(labels.select(pl.col(pl.String)).unpivot())


def _distinct(*labels: pl.DataFrame) -> pl.DataFrame:
    return stack(labels).unique(maintain_order=True)


def _spelling_doubts(labels: pl.DataFrame) -> list[Doubt]:
    return [
        doubt
        for (name,), own in labels.group_by("variable", maintain_order=True)
        for doubt in spelling_doubt(f"in {name!r}, the series", respelt(own["value"].drop_nulls()))
    ]


def _check_spelling(labels: list[Task]) -> Task:
    """Compare all series' labels on the workers, a few partitions at a time."""
    while len(labels) > 1:
        labels = [task(_distinct, *labels[i : i + 8]) for i in range(0, len(labels), 8)]
    return task(_spelling_doubts, labels[0])


def _enough_shards(summaries: list[_PartitionSummary], width: int, sampled: CombinerState) -> int:
    """Leave each shard room for its rows, for its state, and for its sums across series."""
    rows, series = (
        sum(summary.rows for summary in summaries),
        _count(summary.series for summary in summaries),
    )
    state = per_bucket = 0.0
    for memory in sampled.memories.values():
        k, known = len(memory.ledger.experts), max(len(memory.ledger.series_labels), 1)
        state += series * len(memory.tracks.series) / known * (400 + 20 * k)
        per_bucket += sampled.recipe_in_use.bucket_floats(k) / 4  # Few copies are made of these.
    crowded = _count(summary.times for summary in summaries) * per_bucket > _FLOATS_PER_SHARD
    floats = max(rows * width, state, rows * per_bucket if crowded else 0)
    return max(min(math.ceil(floats / _FLOATS_PER_SHARD), int(series)), _FEWEST_SHARDS)


def _head(rows: pl.DataFrame, n: int) -> pl.DataFrame:
    return rows[np.arange(min(n, len(rows)))]  # A slice would keep the whole partition alive.


def _first_rows(partitions: Partitions) -> pl.DataFrame:
    heads: list[pl.DataFrame] = []
    while (n := _FIRST_ROWS - sum(map(len, heads))) > 0 and len(heads) < len(partitions.tasks):
        batch = partitions.tasks[len(heads) :][: min(3 * len(heads) + 1, 64)]
        heads += gathered(task(_head, part, n) for part in batch)
    return stack(heads)[:_FIRST_ROWS]


def _emptied(job: CombinerState) -> CombinerState:
    ledgers = {level: memory.ledger for level, memory in job.memories.items()}
    memories = {
        level: blank_memory(blank_ledger(ledgers[level].shape, ledgers[level].experts), method)
        for level, method in job.methods().items()
    }
    return replace(job, memories=memories)


def survey(
    job: CombinerState, partitions: Partitions, columns: dict[str, Any], backtest: bool
) -> Survey:
    """`job` is the template so far."""
    origins, options = partitions.origins, job.reader.options.changed(**columns)
    head, request = _first_rows(partitions), after(job.ledgers, job.request(backtest))
    keys = origins.read(head, lambda source: job.reader.key_columns(source, options, request))
    series, times = keys.series, (*keys.parts, keys.time, keys.issued or "")
    followed = head.select(series).unique(maintain_order=True)
    # Timing is judged along series, and the first rows may hold only one time of each.
    whole = not (job.memories or job.reader.timed or keys.issued or len(head) < _FIRST_ROWS)
    followed = followed[:SAMPLE_SERIES] if whole and len(followed) > 16 else followed.clear()
    tasks = [task(partial(_summarise, options, followed, times), part) for part in partitions.tasks]
    spelling = [] if options.spelling else _check_spelling([own[1] for own in tasks])
    *summaries, doubts = gathered([*(own[0] for own in tasks), spelling])
    first = stack([head, *(summary.followed for summary in summaries)]).unique(
        ORIGIN, maintain_order=True
    )
    rows = stack([first, *(summary.examples for summary in summaries)])
    rows = rows.unique(ORIGIN, keep="first", maintain_order=True)
    sample = rows[sorted(_first_examples(rows, options, series).union(range(len(first))))]

    sampled, sample_run = origins.read(
        sample, lambda source: job.run(source, columns, backtest), merge=True, quiet=False
    )
    if doubts:
        raise stop(None, doubts, doubts[0].options)
    table = sample_run.first.table
    ignored = [name for name, role in sample_run.table.roles.items() if role == UNUSED]
    plan = Plan(_emptied(sampled), origins, table.layout, ignored, sample.clear())
    aligned = sample_run.table.aligned and not (table.source.added or options.where)
    return Survey(plan, sample_run, aligned, _enough_shards(summaries, sample.width, sampled))
