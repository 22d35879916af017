"""Random forecasting problems, with the right answers worked out by brute force."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import literal
import numpy as np
import polars as pl
from hypothesis import strategies as st

START = datetime(2021, 3, 1)
STEP = timedelta(hours=8)
LEARNERS = {"squint": literal.SquintC, "mlpoly": literal.MLPoly, "hedge": literal.HedgeAnyRange}
METHODS = ["auto", "squintl", *LEARNERS]
REAL_LOSSES = ["square", "absolute", "percentage", "pinball:0.8"]
TIMINGS = [
    {},
    {"delay": 2},
    {"delay": "1d"},
    {"delay": "9h"},
    {"block": "1d"},
    {"block": "1d", "delay": 1},
    {"block": "1d", "delay": "1d"},
    {"issued": "issued"},
    {"issued": "issued", "delay": "8h"},
]


def loss_of(name, forecast, y):
    """`forecast` is a number, or a vector of class probabilities with `y` a position in it."""
    if np.ndim(forecast):
        hit = np.eye(len(forecast))[int(y)]
        return -np.log(forecast @ hit) if name == "log" else ((forecast - hit) ** 2).sum()
    error = forecast - y
    if name.startswith("pinball"):
        level = float(name.partition(":")[2])
        return max((1 - level) * error, -level * error)
    if name == "log":
        return -np.log(forecast if y else 1 - forecast)
    if name == "percentage":
        return abs(error / y)
    return abs(error) if name == "absolute" else error**2


def gradient_of(name, forecast, y):
    """By central differences, so that it owes nothing to the package's formulas."""
    steps = 1e-6 * (np.eye(len(forecast)) if np.ndim(forecast) else np.ones(1))
    rises = [loss_of(name, forecast + h, y) - loss_of(name, forecast - h, y) for h in steps]
    return np.array(rises) / 2e-6


@dataclass
class Scenario:
    table: pl.DataFrame
    experts: list
    classes: list
    options: dict

    @property
    def forecast_columns(self):
        return [f"forecast:{label}" for label in self.classes] or ["forecast"]

    @property
    def advice_columns(self):
        return [name for name in self.table.columns if name.partition(":")[0] in self.experts]

    def forecasts(self, result):
        return result.forecasts.select(self.forecast_columns).to_numpy()

    def advice(self):
        """Return (rows, experts, width)."""
        flat = self.table.select(self.advice_columns).to_numpy()
        return flat.reshape(len(flat), len(self.experts), -1)

    def outcomes(self):
        y = self.table["y"]
        return (y.replace_strict(self.classes, range(3)) if self.classes else y).to_numpy()

    def loss(self, forecast, y):
        return loss_of(self.options["loss"], forecast if self.classes else forecast[0], y)

    def tracks(self):
        t = self.table
        ahead = t["time"] - t["issued"] if "issued" in t.columns else [None] * len(t)
        return list(zip(t["series"], ahead, strict=True))

    def visible(self, shared=False):
        """Return a matrix: may row i use the outcome of row j? `shared` admits other series."""
        rows = self.table.to_dicts()
        delay = self.options.get("delay", 0)
        lag = {"1d": 24, "9h": 9, "8h": 8}.get(delay, 0) * timedelta(hours=1)
        matrix = []
        for row in rows:
            times = sorted({other["time"] for other in rows if other["series"] == row["series"]})
            if "issued" in row:
                edge = row["issued"] - lag + timedelta(microseconds=1)
            else:
                edge = (
                    row["time"].replace(hour=0) if "block" in self.options else row["time"]
                ) - lag
            if isinstance(delay, int) and delay:  # Up to the earliest of the hidden times.
                edge = min([time for time in times if time < edge][-delay:], default=edge)
            matrix.append(
                [(shared or o["series"] == row["series"]) and o["time"] < edge for o in rows]
            )
        return np.array(matrix)

    def literal_forecasts(self):
        """For each row, train a new learner on all that the row may see."""
        advice, y, tracks = self.advice(), self.outcomes(), self.tracks()
        awake = ~np.isnan(advice[:, :, 0])
        advice = np.nan_to_num(advice)
        prior = [self.options.get("prior", {}).get(name, 1) for name in self.experts]
        in_time = np.argsort(self.table["time"].to_numpy(), kind="stable")
        forecasts = np.full((len(y), advice.shape[2]), np.nan)
        for i, visible in enumerate(self.visible()):
            learner = LEARNERS[self.options["method"]](prior)
            for j in in_time:
                if visible[j] and tracks[j] == tracks[i] and awake[j].any():
                    w = learner.weights(awake[j])
                    mix = w @ advice[j]
                    g = gradient_of(self.options["loss"], mix if self.classes else mix[0], y[j])
                    learner.learn(awake[j] * ((mix - advice[j]) @ g), w)
            if awake[i].any():
                forecasts[i] = learner.weights(awake[i]) @ advice[i]
        return forecasts


def make_scenario(
    seed,
    timing,
    loss,
    method,
    n_times=14,
    n_series=2,
    n_experts=3,
    events=1,
    sleep=0.2,
    classes=False,
):
    rng = np.random.default_rng(seed)
    experts = [f"m{k}" for k in range(n_experts)]
    labels = ["H", "D", "A"] if classes else []
    joins = rng.integers(0, n_times // 2 + 1, n_experts) * (rng.random(n_experts) < sleep)
    joins[0], rows = 0, []
    for t in range(n_times):
        for series in range(n_series):
            if t and rng.random() < 0.1 and "issued" not in timing:
                continue  # A gap.
            for _ in range(rng.integers(1, events + 1)):
                real = rng.normal(5 * series + 2, 3)
                y = (
                    str(rng.choice(labels))
                    if classes
                    else real
                    if loss in REAL_LOSSES
                    else float(real > 3)
                )
                for ahead in (1, 3) if "issued" in timing else (0,):
                    row = {"series": f"s{series}", "time": START + t * STEP, "y": y}
                    if ahead:
                        row["issued"] = row["time"] - ahead * STEP
                    for k, name in enumerate(experts):
                        asleep = t < joins[k] or (t and rng.random() < sleep)
                        if classes:
                            names, values = [f"{name}:{c}" for c in labels], rng.dirichlet([3] * 3)
                        else:
                            guess = (
                                y + rng.normal(k - 1, 1 + k)
                                if loss in REAL_LOSSES
                                else rng.uniform(0.05, 0.95)
                            )
                            names, values = [name], [guess]
                        row |= {
                            n: np.nan if asleep else v for n, v in zip(names, values, strict=True)
                        }
                    rows.append(row)
    options = {"loss": loss, "method": method, **timing}
    if rng.random() < 0.3:
        options["prior"] = {"m0": 4.0}
    return Scenario(pl.DataFrame(rows).fill_nan(None), experts, labels, options)


@st.composite
def scenarios(draw, methods=METHODS, losses=(*REAL_LOSSES, "brier", "log"), longest=16):
    loss = draw(st.sampled_from(losses))
    return make_scenario(
        draw(st.integers(0, 2**32)),
        draw(st.sampled_from(TIMINGS)),
        loss,
        draw(st.sampled_from(methods)),
        n_times=draw(st.integers(4, longest)),
        n_series=draw(st.integers(1, 3)),
        n_experts=draw(st.sampled_from([3, 1, 2, 9])),
        events=draw(st.sampled_from([1, 3])),
        sleep=draw(st.sampled_from([0, 0.3])),
        classes=loss not in REAL_LOSSES and draw(st.booleans()),
    )


def assert_fits_a_screen(summary):
    """A summary has at most 32 lines besides its scorecard, and none of over 80 characters."""
    (scorecard,) = (part for part in summary.split("\n\n") if "RMSSE" in part or " MAE " in part)
    assert len(summary.replace(f"{scorecard}\n\n", "").splitlines()) <= 32
    assert len(scorecard.splitlines()) <= 15
    assert max(map(len, summary.splitlines())) <= 80
