"""The shards' results as Dask frames. Those with a row per input row line up with the input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
import polars as pl

from hedgerow.integrations.cluster.partitions import INDEX, ORIGIN, STRIDE, Partitions, stack
from hedgerow.integrations.cluster.routing import route
from hedgerow.integrations.cluster.shard import ShardOutput
from hedgerow.integrations.cluster.survey import Survey
from hedgerow.integrations.cluster.tasks import PackedFrame, Task, pack, task, unpack
from hedgerow.numerics.arrays import Ints

_PER_ROW = ("forecasts", "weights")


class Frames:
    """Takes tables, named as a result's attributes, out of the shards and puts them together."""

    def __init__(self, survey: Survey, partitions: Partitions) -> None:
        self._survey, self._given = survey, partitions.frame
        layout = survey.plan.layout
        self._own = [*layout.keys, *filter(None, [layout.target])]

    def _lines_up(self, name: str) -> bool:
        return self._survey.aligned and name in _PER_ROW

    def _own_in(self, name: str) -> list[str]:
        """List the input's columns that reappear, with their own types, in this table."""
        own = self._own if name == "forecasts" else self._survey.plan.layout.keys
        shown = getattr(self._survey.sample_run, name).columns[: len(own)]
        return [column for column in own if column in shown] if self._lines_up(name) else []

    def _blank(self, name: str) -> pl.DataFrame:
        table: pl.DataFrame = getattr(self._survey.sample_run, name).clear()
        if not self._lines_up(name):
            return table
        return table.with_columns(
            self._survey.plan.blank.select(*self._own_in(name), ORIGIN, INDEX)
        )

    def extractor(self, name: str) -> Callable[[ShardOutput | None], PackedFrame]:
        carried = [*self._own_in(name), ORIGIN, INDEX] if self._lines_up(name) else []
        return partial(_take, name, carried, self._blank(name))

    def assemble(self, name: str, packed_frames: list[Task]) -> Any:
        blank, frames = self._blank(name), [task(unpack, packed) for packed in packed_frames]
        convert, divisions = _to_pandas, None
        if self._lines_up(name):
            frames = route(frames, _partition_of, range(self._given.npartitions), blank)
            convert = partial(_like_input, self._given._meta, self._own_in(name))
            divisions = self._given.divisions if self._given.known_divisions else None
        parts = [task(convert, frame) for frame in frames]
        return dd.from_delayed(parts, convert(blank), divisions, verify_meta=False)


def _take(
    name: str, carried: list[str], blank: pl.DataFrame, output: ShardOutput | None
) -> PackedFrame:
    if output is None:
        return pack(blank)
    table = getattr(output.result, name).with_columns(output.rows.select(carried).get_columns())
    return pack(stack([blank, table]))


def _partition_of(rows: pl.DataFrame) -> Ints:
    return (rows[ORIGIN] // STRIDE).to_numpy()


def _to_pandas(table: pl.DataFrame) -> Any:
    return table.to_pandas()


def _restored(column: pl.Series, dtype: Any) -> Any:
    if pd.api.types.is_object_dtype(dtype):
        return pd.Series(column.to_list(), dtype=object).array
    if isinstance(dtype, pd.CategoricalDtype) and not dd.utils.has_known_categories(
        pd.Series([], dtype=dtype)
    ):
        return column.to_pandas().array
    exact = column.has_nulls() and isinstance(dtype, pd.api.extensions.ExtensionDtype)
    return column.to_pandas(use_pyarrow_extension_array=exact).astype(dtype).array


def _like_input(meta: Any, own: list[str], rows: pl.DataFrame) -> Any:
    rows = rows.sort(ORIGIN)
    types = {str(name): dtype for name, dtype in meta.dtypes.items()}
    table = rows.drop(ORIGIN, INDEX).to_pandas()
    for name in own:
        table[name] = _restored(rows[name], types.get(name, meta.index.dtype))
    table.index = pd.Index(_restored(rows[INDEX], meta.index.dtype), name=meta.index.name)
    return table
