"""The loss of the best fixed mix in hindsight, for each track.

Expert k has mass z_k^2, and each row shares the masses among its awake experts. That removes
the constraints, so L-BFGS applies; with a weak Wolfe search it copes with kinked losses too.
It is compiled because a panel has thousands of these small problems. With sleeping experts the
problem is not convex, and the mix found may not be the very best.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.experts.driver import Scratch, mix, new_scratch
from hedgerow.losses import Loss, slope, target_of, value
from hedgerow.losses.custom import raise_faults
from hedgerow.numerics.arrays import Floats, Ints, aligned_zeros
from hedgerow.numerics.jit import inline, kernel, routine
from hedgerow.numerics.lanes import any_lane, blocks, where
from hedgerow.numerics.reductions import dot
from hedgerow.numerics.threads import DONE, STOP, over_tracks

_HISTORY = 12
_MOST_ITERATIONS = 400
_MOST_TRIALS = 25
_CHECK_EVERY = 6
_MOST_SUMMARISED = 100  # Experts. With more, a Gram matrix costs as much as it saves.


class _Problem(NamedTuple):
    loss: Loss
    advice: Floats
    outcome: Floats
    allowed: Floats  # 1 for each expert that may have weight.
    scratch: Scratch
    gram: Floats  # Under square loss, the products of a track's errors; else empty.


class _Work(NamedTuple):
    point: Floats
    gradient: Floats
    trial: Floats
    trial_gradient: Floats
    direction: Floats
    moves: Floats  # (_HISTORY, experts)
    changes: Floats  # The gradient's change over each move.
    shares: Floats


@inline
def _summarise(problem: _Problem, cells: Ints) -> bool:
    """Fill the Gram matrix, and tell whether it can stand for the rows: nobody may be asleep."""
    gram = problem.gram
    if not 0 < len(gram) < len(cells):
        return False
    for j in range(len(gram)):
        for k in blocks(len(gram)):
            gram[j][k] = 0.0
    for cell in cells:
        advice, outcome = problem.advice[cell, 0], problem.outcome[cell]
        for k in blocks(len(gram)):
            error = advice[k] - outcome
            if any_lane(error != error):
                return False
            for j in range(len(gram)):
                gram[j][k] += (advice[j] - outcome) * error
    return True


@inline
def _evaluate_summary(problem: _Problem, point: Floats, gradient: Floats) -> float:
    masses = problem.scratch.masses
    for k in blocks(len(point)):
        masses[k] = (point[k] * point[k] + 1e-100) * problem.allowed[k]
    share = 1.0 / dot(masses, problem.allowed)
    for j in range(len(point)):
        gradient[j] = share * dot(masses, problem.gram[j])
    total = share * dot(masses, gradient)
    for k in blocks(len(point)):
        gradient[k] = 4.0 * share * point[k] * problem.allowed[k] * (gradient[k] - total)
    return max(total, 0.0)


@routine
def _evaluate(
    problem: _Problem, cells: Ints, summarised: bool, point: Floats, gradient: Floats
) -> float:
    if summarised:
        return _evaluate_summary(problem, point, gradient)
    scratch, total = problem.scratch, 0.0
    for k in blocks(len(point)):
        gradient[k] = 0.0
    for cell in cells:
        advice = problem.advice[cell]
        for k in blocks(len(point)):
            mass = (point[k] * point[k] + 1e-100) * problem.allowed[k]
            scratch.masses[k] = where(advice[0][k] == advice[0][k], mass, 0.0)
        share = mix(advice, scratch)
        for c in range(len(advice)):
            forecast, target = scratch.forecast[c], target_of(problem.outcome[cell], c, len(advice))
            total += value(problem.loss, forecast, target)
            pull = 2.0 * share * slope(problem.loss, forecast, target, 0.0)
            for k in blocks(len(point)):
                gap = where(scratch.masses[k] > 0.0, advice[c][k] - forecast, 0.0)
                gradient[k] += pull * point[k] * gap
    return total


@inline
def _add(out: Floats, first: Floats, factor: float, second: Floats) -> None:
    for k in blocks(len(out)):
        out[k] = first[k] + factor * second[k]


@inline
def _choose_direction(work: _Work, n_moves: int) -> None:
    """The two-loop recursion, which gives the gradient times an estimated inverse Hessian."""
    direction, oldest = work.direction, max(n_moves - _HISTORY, 0)
    _add(direction, work.gradient, 0.0, work.gradient)
    scale = 0.5 / np.sqrt(dot(direction, direction) + 1e-300)
    for age in range(n_moves - 1, oldest - 1, -1):
        move, change = work.moves[age % _HISTORY], work.changes[age % _HISTORY]
        work.shares[age % _HISTORY] = share = dot(move, direction) / dot(move, change)
        _add(direction, direction, -share, change)
        if age == n_moves - 1:
            scale = dot(move, change) / dot(change, change)
    for k in blocks(len(direction)):
        direction[k] *= scale
    for age in range(oldest, n_moves):
        move, change = work.moves[age % _HISTORY], work.changes[age % _HISTORY]
        share = work.shares[age % _HISTORY] - dot(change, direction) / dot(move, change)
        _add(direction, direction, share, move)


@kernel
def _minimise(
    first: int,
    last: int,
    progress: Ints,
    problem: _Problem,
    cells: Ints,
    starts: Ints,
    tolerance: float,
    work: _Work,
    best: Floats,
) -> None:
    for track in range(first, last):
        own = cells[starts[track] : starts[track + 1]]
        for k in blocks(len(work.point)):
            work.point[k] = 1.0
        summarised = _summarise(problem, own)
        loss = checkpoint = _evaluate(problem, own, summarised, work.point, work.gradient)
        best[track] = loss
        for n_moves in range(_MOST_ITERATIONS):
            _choose_direction(work, n_moves)
            descent = dot(work.gradient, work.direction)
            if progress[STOP] or not descent > 1e-13 * loss:
                break
            step, too_short, too_long = 1.0, 0.0, np.inf
            for _ in range(_MOST_TRIALS):
                _add(work.trial, work.point, -step, work.direction)
                trial_loss = _evaluate(problem, own, summarised, work.trial, work.trial_gradient)
                best[track] = min(best[track], trial_loss)
                if not trial_loss <= loss - 1e-4 * step * descent:
                    too_long = step
                elif dot(work.trial_gradient, work.direction) > 0.9 * descent:
                    too_short = step
                else:
                    break
                step = min(4.0 * step, 0.5 * (too_short + too_long))
            else:
                break
            _add(work.moves[n_moves % _HISTORY], work.trial, -1.0, work.point)
            _add(work.changes[n_moves % _HISTORY], work.trial_gradient, -1.0, work.gradient)
            _add(work.point, work.trial, 0.0, work.trial)
            _add(work.gradient, work.trial_gradient, 0.0, work.trial)
            loss = trial_loss
            if n_moves % _CHECK_EVERY == _CHECK_EVERY - 1:
                if checkpoint - loss <= tolerance * loss:
                    break
                checkpoint = loss
        progress[DONE] += len(own)


def best_fixed_mix(
    loss: Loss, advice: Floats, outcome: Floats, allowed: Floats, cells: Ints, starts: Ints
) -> Floats:
    """Return each track's total loss. Track i has the rows `cells[starts[i]:starts[i + 1]]`."""
    _, width, k = advice.shape
    best = np.zeros(len(starts) - 1)
    tolerance = 1e-8 if len(cells) * k < 1e6 else 1e-4  # Large tables settle for four digits.
    quadratic = loss.curvature and width == 1
    d = k if quadratic and k <= _MOST_SUMMARISED else 0

    def arguments() -> tuple[object, ...]:
        shapes = [(k,)] * 5 + [(_HISTORY, k)] * 2 + [(_HISTORY,)]
        problem = _Problem(
            loss, advice, outcome, allowed, new_scratch(width, k), aligned_zeros((d, d))
        )
        return problem, cells, starts, tolerance, _Work(*map(aligned_zeros, shapes)), best

    over_tracks("Finding the best fixed mix", _minimise, starts, 50 * k, arguments)
    raise_faults(loss)
    return best
