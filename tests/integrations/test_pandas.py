"""pandas 2 or 3, whichever is installed, with and without PyArrow."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

import hedgerow

SCRIPT = """
import numpy as np, pandas as pd, hedgerow as hr

y = np.arange(12.0)
plain = {"series": ["u", "v"] * 6, "time": np.arange(12) // 2, "y": y, "a": y + 1, "b": y - y % 3}
plain["a"][4] = np.nan
expected = hr.combine(plain, method="mlpoly").forecasts["forecast"].to_numpy()
days = pd.Timestamp("2024-03-29") + pd.to_timedelta(plain["time"], "D")
base = pd.DataFrame(plain, index=range(112, 100, -1)).assign(time=days)
for frame in [
    base,
    base.convert_dtypes(),
    base.astype({"series": "category"}),
    base.astype({"series": object, "b": int, "a": "float32"}),
    base.assign(time=days.tz_localize("Europe/Paris")),
    base.assign(time=days.to_period("D")),
    base.assign(time=days.date),
    base.assign(time=days.strftime("%Y-%m-%d")),
]:
    result = hr.combine(frame, method="mlpoly")
    np.testing.assert_allclose(result.forecasts["forecast"], expected)
    keys = ["series", "time"]
    pd.testing.assert_frame_equal(result.forecasts[keys], frame[keys], check_dtype=False)
    assert list(result.next_weights["series"]) == ["u", "v"]
    assert len(result.certificate) == 4 and len(result.weights) == 12 and result.summary()
    features = frame[["series", "a"]]
    np.testing.assert_allclose(
        hr.learn(features, frame["y"]).predictions,
        hr.learn({name: plain[name] for name in features}, y).predictions,
    )
"""


def run(script, *flags, **environment):
    command = [sys.executable, *flags, "-W", "error", "-c", script]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr


def test_frames_of_every_dtype_give_the_result_of_plain_columns():
    run(SCRIPT)


def test_the_same_without_pyarrow(tmp_path):
    for package in Path(pd.__file__).parents[1].iterdir():
        if not package.name.startswith("pyarrow"):
            (tmp_path / package.name).symlink_to(package)
    path = os.pathsep.join(map(str, [Path(hedgerow.__file__).parents[1], tmp_path]))
    absent = "import importlib.util; assert not importlib.util.find_spec('pyarrow')"
    run(absent + SCRIPT, "-S", PYTHONPATH=path)
