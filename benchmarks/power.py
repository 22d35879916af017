"""False findings under the null, and the rounds needed to find a true difference.

    python benchmarks/power.py [PATHS] [nulls] [asymptotic] [power] [lag] [breaks]

Every test has alpha = 0.05, and is looked at after every round.
"""

import sys
from datetime import date, timedelta

import numpy as np
from scipy.stats import norm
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


def reissued(rng, n):
    """Both forecast two steps ahead. After a rise, and only then, both reissue the same number."""
    walk, time = rng.normal(size=n + 2).cumsum(), np.arange(2, n + 2)
    again = time[walk[time - 1] > walk[time - 2]]
    issued, gap = np.r_[time - 2, again - 1], np.r_[np.ones(n), 0 * again]
    table = {"time": np.r_[time, again], "issued": issued, "y": walk[np.r_[time, again]]}
    return table | {"a": walk[issued] + gap, "b": walk[issued] - gap}, {}


def more_horizons(rng, n):
    """Whenever the walk has fallen for three steps, a further horizon is added for good."""
    walk = rng.normal(size=n + 12).cumsum()
    fallen = np.convolve(np.diff(walk[: n + 1], prepend=0) < 0, np.ones(3))[:n] == 3
    longest = np.minimum(1 + fallen.cumsum(), 12)
    issued = np.repeat(np.arange(n), longest)
    time = issued + np.concatenate([np.arange(1, h + 1) for h in longest])
    table = {"time": time, "issued": issued, "y": walk[time]}
    return table | {"a": walk[issued] + 1, "b": walk[issued] - 1}, {}


def big_days(rng, n):
    """On 19 days in 20, a is the better. On the other, it gives all that back."""

    def excess(offset):  # In expected absolute loss, under normal noise.
        return offset * (2 * norm.cdf(offset) - 1) + 2 * (norm.pdf(offset) - norm.pdf(0))

    offsets, big = np.linspace(0, 2, 2001), rng.random(n) < 0.05
    offset = np.interp(0.95 * excess(1) / (0.05 * 30), excess(offsets), offsets)
    y = rng.normal(size=n) * np.where(big, 30, 1)
    return {"time": np.arange(n), "y": y, "a": 30 * offset * big, "b": 1.0 - big}, {}


def now_and_then(rng, n):
    """a is always a little off, and b far off one time in 20."""
    b = np.where(rng.random(n) < 0.05, 0.5 + 0.2**0.5, 0.5)
    return {
        "time": np.arange(n),
        "y": 1.0 * (rng.random(n) < 0.5),
        "a": np.full(n, 0.6),
        "b": b,
    }, {}


def foretold(rng, n):
    """b is right one time in ten, and a always nearly wrong. The forecasts show who will win."""
    table = {"time": np.arange(n), "y": np.full(n, 2.0), "a": np.full(n, 1.1)}
    return table | {"b": 1.0 + (rng.random(n) < 0.1)}, {"loss": "absolute"}


# In these, the two are equally good and equally likely to win.
NULLS = {
    "normal": lambda rng, n: (tied(rng, rng.normal(size=n)), {}),
    "Cauchy": lambda rng, n: (tied(rng, rng.standard_cauchy(n)), {}),
    "lag 7": lambda rng, n: (tied(rng, overlapping(rng, n, 7)), {"delay": 6}),
    "a week ahead, with gaps": weekdays,
    "20 correlated series": panel,
    "4 overlapping horizons": horizons,
    "blocks of 6": blocks,
    "bad news comes late": missing,
    "reissued after a rise": reissued,
    "horizons added after a fall": more_horizons,
}
# In these, they are equally good on average, though one wins more often.
UNEVEN_NULLS = {
    "rare event, Brier": rare,
    "rare big days": big_days,
    "far off now and then, Brier": now_and_then,
    "a gain one time in ten": foretold,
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


def found(test, table, *models, **options):
    """Flag the rounds after which there was a finding, and return the result too."""
    named = [name for name in table if name not in ("time", "series", "issued", "y")]
    result = test(table, *models, **{"delay": 0, "experts": named} | options)
    columns = ["e_value"] if models else list(result.mean_losses)
    return (result.evidence[columns].to_numpy() >= result.threshold).any(axis=1), result


def nulls(n_paths, n=1000):
    columns = "compare", "audit", "shortlist", "by wins", "Diebold-Mariano once", "every round"
    heading(f"False findings, {n:,} rounds", *columns)
    for name, make in (NULLS | UNEVEN_NULLS).items():
        rng, counts = np.random.default_rng(1), np.zeros(6)
        for _ in range(n_paths):
            table, options = make(rng, n)
            flags, result = found(hr.compare, table, "a", "b", **options)
            others = (
                found(hr.audit, table, "b", **options),
                found(hr.shortlist, table, **options),
                found(hr.compare, table, "a", "b", by="wins", **options),
            )
            checks = diebold_mariano(differences(table)[0], options.get("block", result.lag))
            counts += flags.any(), *(path.any() for path, _ in others), checks[-1], checks.any()
        rates = [f"{rate:.3f}" for rate in counts / n_paths]
        line(name, *rates[:3], rates[3] if name in NULLS else "no null", *rates[4:])


def heavy(rng, n, lag):
    """Noise of variance 5/3, from t(5) shocks that `lag` rounds in a row share."""
    return np.convolve(rng.standard_t(5, n + lag - 1), np.ones(lag) / lag**0.5, "valid")


def errors(a, b):
    return {"time": np.arange(len(a)), "y": np.full(len(a), 20.5), "a": 20.5 + a, "b": 20.5 + b}


HEAVY_NULLS = {
    "absolute loss": lambda *how: (tied(how[0], heavy(*how)), {}),
    "square loss": lambda *how: (errors(heavy(*how), heavy(*how)), {"loss": "square"}),
    "square loss, noise against a bias": lambda *how: (
        errors(heavy(*how), np.full(how[1], (5 / 3) ** 0.5)),
        {"loss": "square"},
    ),
    "by wins": lambda *how: (tied(how[0], heavy(*how)), {"by": "wins"}),
}


def asymptotic(n_paths, n=1000):
    lags = 1, 2, 4, 7
    heading("False findings with exact=False, t(5) noise", *(f"lag {lag}" for lag in lags))
    for name, make in HEAVY_NULLS.items():
        rng, counts = np.random.default_rng(4), np.zeros(len(lags))
        for i, _ in np.ndindex(len(lags), n_paths):
            table, options = make(rng, n, lags[i])
            options |= {"delay": lags[i] - 1, "exact": False}
            counts[i] += found(hr.compare, table, "a", "b", **options)[0].any()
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


WAYS = {"compare": {}, "by wins": {"by": "wins"}, "exact=False": {"exact": False}}


def each_way(table, **options):
    return [first(found(hr.compare, table, "a", "b", **options, **way)[0]) for way in WAYS.values()]


def power(n_paths):
    heading("Median rounds to a finding", *WAYS, "Choe and Ramdas")
    for name, (make, n) in DIFFERENCES.items():
        rng, needed = np.random.default_rng(2), []
        for _ in range(n_paths // 4):
            d, _, most = differences(table := make(rng, n))
            theirs = [first(ev.BernsteinSequence().run(d / most)[1] < 0)] if most else []
            needed.append(each_way(table) + theirs)
        medians = [f"{median:,.0f}" for median in np.median(needed, axis=0)]
        line(name, *medians, *["no range"] * (4 - len(medians)))


def lag(n_paths, n=8000):
    heading("Median rounds to find a bias", *WAYS)
    for ahead, shared in ((1, 1), (7, 7), (7, 1)):
        rng, needed = np.random.default_rng(3), []
        for _ in range(n_paths // 4):
            table = {"time": np.arange(n), "y": overlapping(rng, n, shared) / shared**0.5}
            needed.append(
                each_way(table | {"a": np.zeros(n), "b": np.full(n, 0.5)}, delay=ahead - 1)
            )
        medians = (f"{median:,.0f}" for median in np.median(needed, axis=0))
        line(f"lag {ahead}, errors shared by {shared}", *medians)


def broken(rng, before=10_000, after=1000):
    """a's errors go from 0.8 to 3 times those of b."""
    size = np.repeat([0.8, 3.0], [before, after])
    return errors(size * rng.normal(size=len(size)), rng.normal(size=len(size)))


def breaks(n_paths):
    heading(
        "A break after 10,000 rows", "median rows to the alarm", "most", "median error of since"
    )
    for name, way in WAYS.items():
        rng, figures = np.random.default_rng(5), []
        for _ in range(n_paths // 4):
            flags, result = found(hr.audit, broken(rng), "a", **way)
            figures.append([first(flags[10_000:]), abs(result.since - 10_000)])
        (waited, missed), most = np.median(figures, axis=0), np.max(figures, axis=0)[0]
        line(name.replace("compare", "audit"), f"{waited:.0f}", f"{most:.0f}", f"{missed:.0f}")


if __name__ == "__main__":
    paths = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 1000)
    parts = nulls, asymptotic, power, lag, breaks
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part(paths)
