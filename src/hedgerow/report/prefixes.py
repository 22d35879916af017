"""Certify the first rows of a run of `learn`, against the coefficients that it ended with.

A bound depends on the state at its end, so each checkpoint takes a run of its own.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.batches import InputBatch
from hedgerow.learning.certificate import Certificate, certify
from hedgerow.learning.result import LearnResult
from hedgerow.numerics.arrays import Floats
from hedgerow.report.charts import evenly
from hedgerow.tables.files.libsvm import SparseBlock
from hedgerow.tables.source import Source

_MOST_CHECKPOINTS, _FEWEST_CHECKPOINTS = 24, 4
_BUDGET = 10_000_000  # Rows times coefficients, over all checkpoints.
_TYPICAL_NONZEROS = 200
_NONLINEAR_COST = 300  # Of a row, in coefficients.


class Checkpoint(NamedTuple):
    rows: int
    certificate: Certificate
    coefficients: Floats  # Of the first model, in the final order; 0 for features not met yet.


def _head(data: Any, n: int) -> Any:
    if data is None:
        return None
    if isinstance(data, Source):
        return replace(data, frame=data.frame[:n])
    if isinstance(data, SparseBlock):
        starts = data.starts[: n + 1]
        indices, values = data.indices[: starts[-1]], data.values[: starts[-1]]
        return SparseBlock(_head(data.labels, n), starts, indices, values)
    return data[:n] if isinstance(data, np.ndarray) else data.tocsr()[:n]


def _first_rows(feed: Iterable[InputBatch], n: int) -> Iterator[InputBatch]:
    for batch in feed:
        assert batch.target is not None
        if (size := batch.target.frame.height) >= n:
            data, target, weights = (
                _head(own, n) for own in (batch.data, batch.target, batch.weights)
            )
            yield batch._replace(data=data, target=target, weights=weights)
            return
        yield batch
        n -= size


def _checkpoint(
    result: LearnResult, n: int, final: Floats, columns: dict[str, int]
) -> Checkpoint | None:
    """Return None where the first rows alone are read differently: with fewer classes, say."""
    memory, feed = result.run.before.copy(), result.run.batches
    try:
        parts = (
            memory.advance(memory.read(batch), result.delay)[0] for batch in _first_rows(feed, n)
        )
        loss = sum(part.total(part.losses()) for part in parts)
    except InputError:
        return None
    known = [0, *(columns.get(name, -1) for name in memory.features.names())]
    same = math.isclose(loss, result.total_loss(n), rel_tol=1e-9)
    if not same or min(known) < 0 or sorted(memory.targets.classes) != result.classes:
        return None
    first = _first_rows(feed, n)
    certificate = certify(result.run.before, memory, first, result.delay, final[:, known], loss)
    coefficients = np.zeros(final.shape[1])
    coefficients[known] = memory.linear_form()[0]
    return Checkpoint(n, certificate, coefficients)


def checkpoints(result: LearnResult) -> list[Checkpoint]:
    final, names = result.run.after.linear_form(), result.run.after.features.names()
    columns = {name: column for column, name in enumerate(names, 1)}
    work = len(final) * (result.n_rows * min(len(columns) + 1, _TYPICAL_NONZEROS) + len(columns))
    work += _NONLINEAR_COST * result.n_rows * bool(result.run.after.nonlinear)
    most = min(max(_BUDGET // work, _FEWEST_CHECKPOINTS), _MOST_CHECKPOINTS)
    scored = np.flatnonzero(~np.isnan(result.losses))
    places = evenly(len(scored), most)[:-1]
    if most * work > _BUDGET:  # By halves, all the checkpoints cost less than one whole run.
        places = np.unique(len(scored) >> np.arange(1, len(places) + 1))
    ends = scored[places] + 1
    found = (_checkpoint(result, int(n), final, columns) for n in ends)
    return [*filter(None, found), Checkpoint(result.n_rows, result.certificate, final[0])]
