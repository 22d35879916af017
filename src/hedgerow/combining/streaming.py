"""Combine a large file that is sorted by time in memory set by the state, not by the file.

A backtest equals a job fed in pieces, so the file is simply fed in pieces that end between times.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow.combining.job import CombinerState
from hedgerow.combining.result import CombineResult
from hedgerow.combining.run import CombineRun
from hedgerow.errors import DoubtError, InputError
from hedgerow.jobs.intake import after, read_for_job
from hedgerow.numerics.threads import announce
from hedgerow.tables.files.single import is_parquet
from hedgerow.tables.files.streaming import is_large, read_blocks, write_blocks
from hedgerow.tables.keys import SAMPLE_ROWS, SAMPLE_SERIES
from hedgerow.tables.opening import reading_for
from hedgerow.tables.options import TableOptions
from hedgerow.tables.source import Source, matching
from hedgerow.tables.times import INSTANT, read_times


class _NotStreamable(Exception):
    pass


def _joined(blocks: list[Source]) -> Source:
    numbers = pl.concat([block.row_numbers for block in blocks if block.row_numbers is not None])
    return replace(blocks[0], frame=pl.concat([b.frame for b in blocks]), row_numbers=numbers)


def _part(block: Source, rows: slice) -> Source:
    numbers = None if block.row_numbers is None else block.row_numbers[: len(block.frame)][rows]
    return replace(block, frame=block.frame[rows], row_numbers=numbers)


def _pieces(
    path: Path, job: CombinerState, options: TableOptions, remembered: Callable[[], int]
) -> Iterator[Source]:
    waiting: list[Source] = []
    latest, keys = -np.inf, None
    for block in read_blocks(path, reading_for(options)):
        if not isinstance(block, Source) or matching("output_type_id", block.frame.columns):
            raise _NotStreamable
        keys = keys or job.reader.key_columns(
            block, options, after(job.ledgers, job.request(False))
        )
        if not keys.time or keys.fold or (keys.horizon and not keys.issued):
            raise _NotStreamable
        moments = read_times(block, keys.issued or keys.time, options.date_format).values
        steps = np.diff(moments[:, INSTANT], prepend=latest)
        if not (steps >= 0).all():
            raise _NotStreamable
        latest = moments[:, INSTANT].max(initial=latest)
        # Each run copies the state, so a piece should not be much smaller than that.
        cut = int(np.flatnonzero(steps).max(initial=0))
        if cut and sum(len(part.frame) for part in waiting) + cut >= remembered() // 2:
            yield _joined([*waiting, _part(block, slice(cut))])
            waiting = [_part(block, slice(cut, None))]
        else:
            waiting.append(_part(block, slice(None)))
    yield _joined(waiting)


def _extend_sample(sample: list[Source], piece: Source, series: tuple[str, ...]) -> None:
    """Add a piece's rows of the first few series, until there are enough."""
    if series and sum(len(part.frame) for part in sample) < 4 * SAMPLE_ROWS:
        first = (sample or [piece])[0].frame.select(series).hash_rows().unique(maintain_order=True)
        own = piece.frame.select(series).hash_rows().is_in(first[:SAMPLE_SERIES].implode())
        rows = own.arg_true()[: 4 * SAMPLE_ROWS]
        sample.append(piece.rows(rows, piece.frame[rows], {}))


def stream(
    job: CombinerState, path: Path, columns: dict[str, Any], output: Path | None, backtest: bool
) -> tuple[CombinerState, CombineResult] | None:
    """Write the forecasts, and return the next job with its result.

    Return None, with nothing changed, unless the file is large and sorted by time of issue.
    """
    if not is_large(path):
        return None
    run: CombineRun | None = None

    def remembered() -> int:
        return sum(len(memory.ledger.rows.open) for memory in job.memories.values())

    def forecasts() -> Iterator[pl.DataFrame]:
        nonlocal job, run
        start, sample = job, list[Source]()
        for piece in _pieces(path, job, job.reader.options.changed(**columns), remembered):
            earlier = run and (run.counts, run.flagged, run.scorecard.so_far)
            run = None  # Frees the last piece's rows.
            job, run = job.run(piece, columns, backtest and not earlier)
            if earlier:
                run.add_earlier(*earlier)
            if run.table.assumed_timing and not start.memories:
                _extend_sample(sample, piece, run.table.first.layout.series)
            announce(f"Combined {run.counts['rows']:,} rows")
            yield run.forecast_table(typed=output is not None and is_parquet(output))
        if len(sample) > 1:  # The first piece may have held too few times to show the timing.
            read_for_job(start.reader, _joined(sample), None, columns, {}, start.request(backtest))

    try:
        if output is None:
            deque(forecasts(), maxlen=0)
        else:
            write_blocks(forecasts(), output)
    except DoubtError as error:
        if error.options.keys() & {"delay", "block"}:
            raise
        return None
    except (_NotStreamable, InputError):  # The whole file may settle what a piece leaves unclear.
        return None
    return (job, CombineResult(run)) if run else None
