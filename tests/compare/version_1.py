"""The Monitors whose states of format 1 are in tests/states/v1, and the tables that they saw.

The release that wrote that format made them by running this file.
"""

from pathlib import Path

import numpy as np
import polars as pl

import hedgerow as hr

FOLDER = Path(__file__).parents[1] / "states" / "v1"
SAVED_AT = 300
_TIME = np.arange(700)
_WAVES = np.sin(np.outer(_TIME**2, [0.7, 1.9, 3.1, 0.3]))  # A library's random streams may change.
_Y = 10 + 3 * _WAVES[:, 0]
TABLE = pl.DataFrame(
    {"time": _TIME, "y": _Y, "good": _Y + _WAVES[:, 1], "twin": _Y + _WAVES[:, 3]}
    | {"poor": _Y + 1 + 3 * _WAVES[:, 2]}
)
ISSUED = TABLE.with_columns(issued=pl.col("time") // 2 * 2 - 1)
JOBS = {
    "monitor_compare.json": (("good", "poor"), {"delay": 0}, TABLE),
    "monitor_delay.state": (("good", "poor"), {"delay": 2}, TABLE),
    "monitor_issued.state": (("good", "poor"), {}, ISSUED),
    "monitor_audit.state": (("poor",), {"delay": 1}, TABLE),
    "monitor_shortlist.state": ((), {"delay": 0}, TABLE),
}

if __name__ == "__main__":
    for name, (models, options, table) in JOBS.items():
        monitor = hr.Monitor(*models, **options)
        # One outcome is late, so that the last rounds are not final.
        monitor.run(table[:SAVED_AT].with_columns(pl.when(pl.col("time") != 297).then("y")))
        monitor.save(FOLDER / name)
