"""Sharing, steps two and three: fit to the running totals, and forecast from the fits."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.combining.default.lessons import Setup, Sums
from hedgerow.combining.default.mixes import Record, merit
from hedgerow.combining.default.notes import HIGHEST, LOWEST, N_FEATURES, Notes, Sheet
from hedgerow.combining.default.recipe import BASE, SHARED_MIX, SHARED_REGRESSION
from hedgerow.combining.default.regression import explain, gather, n_inputs
from hedgerow.experts.driver import Scratch, mix, new_scratch
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline, kernel
from hedgerow.numerics.lanes import blocks, where
from hedgerow.numerics.reductions import dot
from hedgerow.numerics.threads import DONE, STOP, over_tracks


class Fits(NamedTuple):
    coefficients: Floats
    merit: Floats
    latest: Floats  # As in `Sums`; inf if the fit is not to be used.
    seated: Floats


@inline
def _solve(gram: Floats, penalty: float, moment: Floats, factor: Floats, out: Floats) -> None:
    """Solve (gram + penalty) out = moment in the leading len(out) rows, by Cholesky's method."""
    for i in range(len(out)):
        for j in range(i):
            factor[i, j] = (gram[i, j] - dot(factor[i][:j], factor[j])) / factor[j, j]
        row = factor[i][:i]
        factor[i, i] = math.sqrt(max(gram[i, i] - dot(row, row), 0.0) + penalty)
        out[i] = (moment[i] - dot(row, out)) / factor[i, i]
    for i in range(len(out) - 1, -1, -1):
        out[i] /= factor[i, i]
        for j in range(i):
            out[j] -= factor[i, j] * out[i]


@inline
def _absorb(total: Floats, memory: float, addition: Floats) -> None:
    for k in blocks(len(total)):
        total[k] = memory * total[k] + addition[k]


@kernel
def fit_moments(
    setup: Setup, totals: Sums, sums: Sums, moment: Floats, group: Ints, fits: Fits, factor: Floats
) -> None:
    """Add each bucket's sums to its group's totals, in order of moment, and fit after each."""
    recipe = setup.recipe
    for b in range(len(group)):
        g = group[b]
        if sums.latest[b, 0] > -np.inf:
            later = moment[b] > totals.released[g, 0]  # A moment fed in two runs ages things once.
            memory, kept = (recipe.shared_memory, 1.0 - 10 * recipe.drift) if later else (1.0, 1.0)
            _absorb(totals.own[g], memory, sums.own[b])
            _absorb(totals.field[g], memory, sums.field[b])
            _absorb(totals.moment[g], kept, sums.moment[b])
            for j in range(len(factor)):
                _absorb(totals.gram[g, j], kept, sums.gram[b, j])
            totals.latest[g, 0] = max(totals.latest[g, 0], sums.latest[b, 0])
            totals.released[g, 0] = max(totals.released[g, 0], moment[b])
        usable = -np.inf < totals.released[g, 0] <= moment[b]
        fits.latest[b] = totals.latest[g, 0] if usable else np.inf
        if usable:
            record = Record(totals.own[g], totals.field[g])
            for k in blocks(len(setup.prior)):
                fits.merit[b][k] = merit(record, k, setup.loss, recipe, True)
            d = len(factor) if moment[b] < setup.crowded else N_FEATURES
            fits.seated[b] = d - N_FEATURES
            _solve(
                totals.gram[g], recipe.penalty, totals.moment[g], factor, fits.coefficients[b][:d]
            )


@kernel
def _apply(
    first: int,
    last: int,
    progress: Ints,
    setup: Setup,
    notes: Notes,
    sheet: Sheet,
    limit: Floats,
    cells: Ints,
    bucket: Ints,
    cuts: Ints,
    fits: Fits,
    scratch: Scratch,
    buffer: Floats,
) -> None:
    for i in range(cuts[first], cuts[last]):
        cell, b = cells[i], bucket[i]
        if progress[STOP]:
            return
        progress[DONE] += 1
        if cell < 0 or fits.latest[b] > min(limit[cell], 1e308):
            continue
        advice, figures, slot = notes.guarded[cell], sheet.figures[cell], sheet.slot[cell]
        for k in blocks(len(setup.prior)):
            awake = advice[0][k] == advice[0][k]
            scratch.masses[k] = where(awake, setup.prior[k] * fits.merit[b][k], 0.0)
        share = mix(advice, scratch)
        if not share:
            continue
        for c in range(len(advice)):
            notes.members[cell, c, SHARED_MIX] = scratch.forecast[c]
        if slot >= 0:
            for k in blocks(len(setup.prior)):
                sheet.weights[slot, SHARED_MIX][k] = share * scratch.masses[k]
        if figures[LOWEST] <= figures[HIGHEST]:
            base = notes.members[cell, 0, BASE]
            inputs = buffer[
                : gather(notes.features[cell], advice[0], base, setup.seat, fits.seated[b], buffer)
            ]
            coefficients = fits.coefficients[b][: len(inputs)]
            corrected = base + dot(coefficients, inputs)
            notes.members[cell, 0, SHARED_REGRESSION] = min(
                max(corrected, figures[LOWEST]), figures[HIGHEST]
            )
            if slot >= 0:
                weights = sheet.weights[slot]
                explain(
                    coefficients, advice[0], setup.seat, weights[BASE], weights[SHARED_REGRESSION]
                )


def apply_fits(
    setup: Setup, notes: Notes, sheet: Sheet, limit: Floats, cells: Ints, bucket: Ints, fits: Fits
) -> None:
    _, width, k = sheet.advice.shape
    cuts = np.linspace(0, len(cells), 65).astype(np.int64)
    fixed = setup, notes, sheet, limit, cells, bucket, cuts, fits
    over_tracks(
        "Sharing",
        _apply,
        cuts,
        k,
        lambda: (*fixed, new_scratch(width, k), aligned_zeros((n_inputs(k),))),
    )


def blank_fits(n: int, n_experts: int) -> Fits:
    return Fits(np.zeros((n, n_inputs(n_experts))), np.zeros((n, n_experts)), *np.zeros((2, n)))
