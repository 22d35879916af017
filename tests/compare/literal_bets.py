"""The tests of docs/theory.md, transcribed without regard to speed."""

import numpy as np
from scipy.special import gammaln

CAP = 0.65
HALVINGS = np.arange(2116)
PRIOR = 1 / (2.5**2 + (HALVINGS - 6.0) ** 2)
PRIOR /= PRIOR.sum()
WIN_STAKES = np.array([0.93, 0.8, *(CAP / 2 ** np.array([0, 0.5, 1, 1.5, *range(2, 12)]))])
WIN_PRIOR = np.array([14, 18, 18, 14, 10, 7, 6, 4, 3, 2, 1, 1, 0.5, 0.5, 0.5, 0.5]) / 100


def log_tangent(stake, payoff, lowest, cap=CAP):
    """The tangent of exp(stake * x) at `touch`, which leaves at least 1 - cap of its own height."""
    touch = np.minimum(0.0, cap / stake + lowest)
    return stake * touch + np.log(1 + stake * (payoff - touch))


def log_factor(stake, payoff, lowest):
    return log_tangent(stake, payoff, lowest) - 4 * np.maximum(-stake * payoff - CAP, 0) ** 2


def loads(rounds, first_hidden, weights):
    """Return the load and the open share after each round, by counting at every moment."""
    rounds, first_hidden, weights = map(np.asarray, (rounds, first_hidden, weights))
    out, before = [], 0
    for t in range(rounds.max() + 1):
        open_at = [(first_hidden <= s) & (s <= rounds) & (rounds <= t) for s in range(t + 1)]
        load = max(weights[among].sum() for among in open_at)
        out.append((load, 1.0 if load > before else 1 - weights[rounds == t].sum() / load))
        before = load
    return out


def _path(logs, prior, caps, overlap):
    """`logs` is (bets, stakes); `overlap` has each bet's round, first hidden round and weight."""
    if overlap is None:
        return np.exp(logs.cumsum(axis=0)) @ prior
    rounds, _, weights = map(np.asarray, overlap)
    return np.array(
        [
            np.exp(weights[rounds <= t] @ logs[rounds <= t] / load)
            * (1 - np.exp(caps - 1)) ** share
            @ prior
            for t, (load, share) in enumerate(loads(*overlap))
        ]
    )


def by_mean(payoffs, lowest, highest, overlap=None, n_stakes=16, mean=0.0, caution=18):
    """Return the e-value, after each round, against expected payoffs of at most `mean` each."""
    weights = 1.0 if overlap is None else np.asarray(overlap[2])
    payoffs, lowest, highest = (np.asarray(x) / weights for x in (payoffs, lowest, highest))
    bounds = np.maximum(-lowest, highest)
    stakes = CAP * 2.0 ** (4 - HALVINGS[:n_stakes]) / bounds[bounds > 0][0]
    logs = log_factor(stakes, payoffs[:, None], lowest[:, None]) - stakes * mean
    capital = _path(logs, PRIOR[:n_stakes], CAP, overlap)
    seen = np.arange(1, len(logs) + 1) if overlap is None else np.bincount(overlap[0]).cumsum()
    return np.minimum(
        capital, np.maximum(capital / np.exp(caution * (1 - seen / 85).clip(0)), capital**0.125)
    )


def both_sides(payoffs, lowest, highest, overlap=None, **options):
    payoffs, lowest, highest = map(np.asarray, (payoffs, lowest, highest))
    sides = (
        by_mean(payoffs, lowest, highest, overlap, **options),
        by_mean(-payoffs, -highest, -lowest, overlap, **options),
    )
    return np.maximum(*sides) / 2


def by_wins(signs, overlap=None):
    return _path(np.log1p(np.outer(signs, WIN_STAKES)), WIN_PRIOR, WIN_STAKES, overlap)


def since_any_start(payoffs, bounds):
    """Return the last e-value of the whole mixture over starts and stakes, for no overlap."""
    stakes = CAP / 2.0 ** np.arange(-20, 30) / bounds[0]
    logs = log_factor(stakes, payoffs[:, None], -bounds[:, None])
    late = sum(
        (4096 / (4095 + j) - 4096 / (4096 + j)) * np.exp(logs[8 * j :].sum(axis=0)).sum() / 128
        for j in range(1, (len(payoffs) + 7) // 8)
    )
    return 0.5 * by_mean(payoffs, -bounds, bounds)[-1] + 0.5 * late


def _residuals(parts):
    """Each part's distance from the mean before it, scaled to the part's own variance."""
    seen, out = np.array(parts[0]), [0.0]
    for part in parts[1:]:
        out.append((part.sum() - len(part) * seen.mean()) / np.sqrt(1 + len(part) / len(seen)))
        seen = np.append(seen, part)
    return np.array(out)


def asymptotic(payoffs, lag):
    """Return the two-sided e-value after all the payoffs, as a ratio of two Student densities."""
    k, total = len(payoffs) / lag, payoffs.sum()
    r, each = (_residuals(np.split(payoffs, range(h, len(payoffs), h))) for h in (lag, 1))
    variance = (r @ r + 2 * abs(r[1:] @ r[:-1]) * (lag > 1)) * k / (k - 1)
    variance *= 1 + 4 * max(-total * (each**3).sum() / (each @ each) ** 2, 0)

    def density(scale):
        square = total**2 / (variance * scale * (k - 1))
        return np.exp(gammaln(k / 2) - gammaln((k - 1) / 2)) * (1 + square) ** (-k / 2) / scale**0.5

    weight = max(1 + k / 4, 4)
    return density(weight) / density(1) - 0.5 / weight**0.5
