"""The results of both defaults and the three tests change only on purpose.

After such a change, record the runs that it affects again: `python tests/test_golden.py NAME...`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr

GOLDEN = Path(__file__).parent / "golden"
DEMO = Path(hr.__file__).parent / "data" / "demo.csv"
MOST_KEPT = 120  # Numbers of one array, evenly spaced.


def noise(n, stream):
    """Evenly spread over -1 to 1. A library's random streams may change."""
    return (np.arange(1, n + 1) ** 2 * (7919 + 104_729 * stream) % 20_011) / 10_005.5 - 1


def panel(n_experts, n_series=6, n_times=60):
    time, series = np.divmod(np.arange(n_series * n_times), n_series)
    n = len(time)
    level = (1 + series) * (20 + 5 * np.sin(time / 4))
    y = level + 2 * noise(n, 0)
    columns = {
        f"m{k:02}": np.where(noise(n, 50 + k) > 0.9, np.nan, level + (2 + k % 4) * noise(n, k + 1))
        for k in range(n_experts)
    }
    columns["m00"][200] *= 1000
    y[251] *= 500
    return pl.DataFrame({"series": series, "time": time, "y": y, **columns}, nan_to_null=True)


def windows():
    table = panel(3).with_columns(cutoff=pl.col("time") // 3 * 3 - 1)
    models = [pl.col(f"m0{k}") for k in range(3)]
    return table.with_columns(
        *((model - 3).name.suffix("-lo-80") for model in models),
        *((model + 3).name.suffix("-hi-80") for model in models),
    )


def chances(classes=False):
    p = 0.5 + 0.35 * np.sin(np.arange(300) / 3)
    y = 1.0 * (noise(300, 0) < 2 * p - 1)
    columns = {name: p + size * noise(300, k) for k, name, size in [(1, "a", 0.03), (2, "b", 0.14)]}
    if not classes:
        return {"time": np.arange(300), "y": y, **columns}
    shares = {"up": lambda q: q, "flat": lambda q: (1 - q) / 4, "down": lambda q: 3 * (1 - q) / 4}
    labels = np.where(y, "up", np.where(noise(300, 3) < -0.5, "flat", "down"))
    grid = {f"{name}:{c}": share(q) for name, q in columns.items() for c, share in shares.items()}
    return {"time": np.arange(300), "y": labels, **grid}


def stream(classes=0):
    x = np.column_stack([noise(400, k) * 10.0**k for k in range(4)])
    y = 3 + x @ [1, -0.2, 0.01, 0] + 0.3 * noise(400, 9)
    y = np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1])) if classes else y
    kind = np.array(list("uvw"))[np.arange(400) % 3]
    return pl.DataFrame({"y": y, **{f"x{k}": x[:, k] for k in range(4)}, "kind": kind})


def numbers(table):
    return table.select(pl.selectors.float()).to_numpy()


def combined(table, **options):
    result = hr.combine(table, **{"delay": 0} | options)
    fields = ("forecasts", "weights", "next_weights", "certificate")
    losses = [result.losses[name] for name in ("combined", "mean")]
    return {name: numbers(getattr(result, name)) for name in fields} | {"losses": losses}


def judged(test, table, *models, **options):
    result = test(table, *models, **{"delay": 0} | options)
    limits = [getattr(result, name, None) or 0.0 for name in ("lower", "upper")]
    return {
        "evidence": numbers(result.evidence),
        "losses": numbers(result.cumulative_losses),
        "limits": limits,
    }


def learned(table, **options):
    result = hr.learn(table, **options)
    predictions = result.predictions
    return {"predictions": numbers(predictions) if hasattr(predictions, "select") else predictions}


RUNS = {
    "combine_demo": lambda: combined(DEMO, loss="absolute"),
    "combine_panel": lambda: combined(panel(5)),
    "combine_many_experts": lambda: combined(panel(22), loss="pinball:0.8", delay=2),
    "combine_convex": lambda: combined(panel(4), loss="percentage", convex=True, prior={"m01": 3}),
    "combine_windows": lambda: combined(windows()),
    "combine_chances": lambda: combined(chances(), loss="log"),
    "combine_classes": lambda: combined(chances(classes=True), loss="brier"),
    "compare_panel": lambda: judged(hr.compare, panel(4), "m01", "m03"),
    "compare_chances": lambda: judged(hr.compare, chances(), "a", "b", delay=3),
    "audit_windows": lambda: judged(hr.audit, windows(), "m02"),
    "shortlist_panel": lambda: judged(hr.shortlist, panel(4)),
    "learn_numbers": lambda: learned(stream()),
    "learn_late": lambda: learned(stream(), loss="absolute", delay=5),
    "learn_two_classes": lambda: learned(stream(2), loss="logistic"),
    "learn_three_classes": lambda: learned(stream(3), loss="logistic"),
}


def sampled(name):
    arrays = {field: np.ravel(array).astype(float) for field, array in RUNS[name]().items()}
    return {field: flat[::-1][:: len(flat) // MOST_KEPT | 1] for field, flat in arrays.items()}


@pytest.mark.parametrize("name", RUNS)
def test_results_are_the_recorded_ones(name):
    recorded, got = json.loads((GOLDEN / f"{name}.json").read_text()), sampled(name)
    assert got.keys() == recorded.keys()
    for field, values in got.items():
        assert_allclose(values, recorded[field], rtol=1e-9, atol=1e-9, err_msg=field)


if __name__ == "__main__":
    for run in sys.argv[1:]:
        fields = {field: values.tolist() for field, values in sampled(run).items()}
        (GOLDEN / f"{run}.json").write_text(json.dumps(fields) + "\n")
