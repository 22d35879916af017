"""False findings under the null, and the rounds needed to find a true difference.

    python benchmarks/power.py [PATHS]

Every test is two-sided at alpha = 0.05, and is looked at after every round.
"""

import sys
from datetime import date, timedelta

import numpy as np
from timing import heading, line

import hedgerow as hr
from hedgerow import evidence as ev

ALPHA = 0.05


def tied(rng, noise, time=None):
    """Two forecasts that straddle the median of an outcome, so that absolute loss ties them."""
    gap = np.exp(np.sin(np.arange(len(noise)) / 30 + rng.uniform(0, 7)))
    return {
        "time": np.arange(len(noise)) if time is None else time,
        "y": noise,
        "a": gap,
        "b": -gap,
    }


def overlapping(rng, n, lag):
    return np.convolve(rng.normal(size=n + lag - 1), np.ones(lag), "valid")


def weekdays(rng, n):
    days = np.flatnonzero((np.arange(2 * n) % 7 < 5) & (rng.random(2 * n) < 0.9))[:n]
    time = [date(2024, 1, 1) + timedelta(int(day)) for day in days]
    return tied(rng, overlapping(rng, 2 * n, 7)[days], time), {"delay": "6d"}


def panel(rng, n, n_series=20):
    noise = np.repeat(rng.standard_t(2, n), n_series) + 0.3 * rng.normal(size=n * n_series)
    table = tied(rng, noise, np.repeat(np.arange(n), n_series))
    return table | {"series": np.tile(np.arange(n_series), n)}, {}


def horizons(rng, n, longest=4):
    """A random walk, forecast from every time for each of the next few."""
    walk = rng.standard_t(3, n + longest).cumsum()
    issued, ahead = np.repeat(np.arange(n), longest), np.tile(np.arange(1, longest + 1), n)
    table = {"time": issued + ahead, "issued": issued, "y": walk[issued + ahead]}
    gap = rng.lognormal(size=n * longest)
    return table | {"a": walk[issued] + gap, "b": walk[issued] - gap}, {}


def blocks(rng, n, size=6):
    return tied(rng, np.repeat(rng.normal(size=n), size)), {"block": size}


def rare(rng, n):
    """The forecast of 0 wins narrowly 49 times in 50, and gives it all back on the other."""
    y = 1.0 * (rng.random(n) < 0.02)
    return {"time": np.arange(n), "y": y, "a": np.zeros(n), "b": np.full(n, 0.04)}, {}


def missing(rng, n):
    """The latest outcomes are late if, and only if, they favour b."""
    table = tied(rng, rng.normal(size=n))
    table["y"][(table["time"] >= n - 90) & (table["y"] < 0)] = np.nan
    return table, {}


NULLS = {
    "normal": lambda rng, n: (tied(rng, rng.normal(size=n)), {}),
    "Cauchy": lambda rng, n: (tied(rng, rng.standard_cauchy(n)), {}),
    "rare event, Brier": rare,
    "lag 7": lambda rng, n: (tied(rng, overlapping(rng, n, 7)), {"delay": 6}),
    "a week ahead, with gaps": weekdays,
    "20 correlated series": panel,
    "4 overlapping horizons": horizons,
    "blocks of 6": blocks,
    "bad news comes late": missing,
}


def differences(table):
    """Return each time's summed loss difference, its bound, and a bound for all times if any."""
    y, a, b = table["y"], table["a"], table["b"]
    if np.isin(y, (0, 1)).all():
        rows, most = ((a - y) ** 2 - (b - y) ** 2, abs(a - b) * np.maximum(a + b, 2 - a - b)), 1.0
    else:
        rows, most = (np.nan_to_num(abs(a - y) - abs(b - y)), abs(a - b)), None
    time = np.unique(table["time"], return_inverse=True)[1]
    return np.bincount(time, rows[0]), np.bincount(time, rows[1]), most


def diebold_mariano(d, lag):
    """Flag the rounds, from the 30th, at which the test rejects, with autocovariances to `lag`."""
    t = np.arange(1, len(d) + 1)
    mean = d.cumsum() / t
    variance = (d * d).cumsum() / t - mean**2
    for k in range(1, lag):
        variance[k:] += 2 * ((d[k:] * d[:-k]).cumsum() / t[k:] - mean[k:] ** 2)
    return (t >= 30) & (variance > 0) & (t * mean**2 > 1.959964**2 * variance)


def false_findings(n_paths, n=1000):
    columns = "compare", "interval misses", "Diebold-Mariano once", "every round"
    heading(f"Null, {n:,} rounds", *columns)
    for name, make in NULLS.items():
        rng, counts = np.random.default_rng(1), np.zeros(4)
        for _ in range(n_paths):
            table, options = make(rng, n)
            result = hr.compare(table, "a", "b", **options)
            lag = options.get("block", result.lag)
            checks = diebold_mariano(differences(table)[0], lag)
            missed = not result.lower <= 0 <= result.upper
            counts += result.rejected, missed, checks[-1], checks.any()
        line(name, *(f"{rate:.3f}" for rate in counts / n_paths))


def noisier(ratio):
    def make(rng, n):
        y = rng.normal(size=n)
        a, b = y + rng.normal(size=n), y + ratio * rng.normal(size=n)
        return {"time": np.arange(n), "y": y, "a": a, "b": b}

    return make


def blurred(size):
    def make(rng, n):
        odds = rng.normal(size=n)
        a, b = (1 / (1 + np.exp(-x)) for x in (odds, odds + size * rng.normal(size=n)))
        return {"time": np.arange(n), "y": 1.0 * (rng.random(n) < a), "a": a, "b": b}

    return make


def biased(rng, n):
    y, a = rng.standard_cauchy(n), 0.2 * rng.normal(size=n)
    return {"time": np.arange(n), "y": y, "a": a, "b": 0.7 + 0.2 * rng.normal(size=n)}


DIFFERENCES = {
    "absolute loss, errors 2 times as large": (noisier(2), 500),
    "absolute loss, errors 1.25 times as large": (noisier(1.25), 3000),
    "absolute loss, errors 1.1 times as large": (noisier(1.1), 12_000),
    "absolute loss, a bias amid Cauchy noise": (biased, 2000),
    "Brier loss, log odds blurred by 1": (blurred(1.0), 2000),
    "Brier loss, log odds blurred by 0.3": (blurred(0.3), 15_000),
}


def first(flags):
    return flags.argmax() + 1 if flags.any() else np.inf


def rounds_needed(n_paths):
    columns = "compare", "Squint, D/B", "empirical Bernstein, D/B", "empirical Bernstein, D"
    heading("Median rounds to a finding", *columns)
    for name, (make, n) in DIFFERENCES.items():
        rng, needed = np.random.default_rng(2), []
        for _ in range(n_paths):
            table = make(rng, n)
            d, bound, most = differences(table)
            ours = hr.compare(table, "a", "b").evidence["e_value"].to_numpy() >= 1 / ALPHA
            rivals = [ev.SquintSequence().run(d / bound), ev.BernsteinSequence().run(d / bound)]
            rivals += [ev.BernsteinSequence().run(d / most)] if most else []
            needed.append([first(ours), *(first(upper < 0) for _, upper in rivals)])
        medians = [f"{median:,.0f}" for median in np.median(needed, axis=0)]
        line(name, *medians, *["no range"] * (4 - len(medians)))


def cost_of_lag(n_paths, n=20_000):
    heading("Median rounds to find a bias", "compare")
    for lag, shared in ((1, 1), (7, 7), (7, 1)):
        rng, needed = np.random.default_rng(3), []
        for _ in range(n_paths):
            table = {"time": np.arange(n), "y": overlapping(rng, n, shared) / shared**0.5}
            table |= {"a": np.zeros(n), "b": np.full(n, 0.5)}
            path = hr.compare(table, "a", "b", delay=lag - 1).evidence["e_value"].to_numpy()
            needed.append(first(path >= 1 / ALPHA))
        line(f"lag {lag}, errors shared by {shared}", f"{np.median(needed):,.0f}")


if __name__ == "__main__":
    paths = int(sys.argv[1]) if sys.argv[1:] else 2000
    false_findings(paths)
    rounds_needed(paths // 5)
    cost_of_lag(paths // 5)
