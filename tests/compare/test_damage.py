"""A Monitor's state that no run could have left is refused."""

import json
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from forging import GONE, forge, forgeries
from test_hubs import hub
from test_nightly import duel

import hedgerow as hr

NUMBERS = duel(24, 2).with_columns(c=pl.col("a") + 1)
DATED = NUMBERS.with_columns(time=date(2024, 1, 1) + pl.col("time") * timedelta(days=1))
CHANCES = NUMBERS.with_columns(pl.col("a", "b", "c").tanh() / 2 + 0.5, y=1.0 * (pl.col("y") < 0))
USERS_TERMS = (
    r"reader|settings|memory(/(models|issued)|$)"
    r"|memory/ledger/(shape|experts|\w+_labels|rows/(time|issued))"
)
JOBS = {
    "compare": (("a", "b"), {"delay": 2}, NUMBERS),
    "audit": (("a",), {"id": "series", "series": "all"}, CHANCES.with_columns(all=1)),
    "shortlist": ((), {"block": "2d", "loss": "square", "bounds": (-9, 9)}, DATED),
    "asymptotic": (("a",), {"exact": False, "delay": 1}, duel(60, 1)),
    "hub": (("sharp", "blunt"), {"by": "wins"}, hub(4)),
}


def halves(job):
    """The first half leaves rows that await their outcomes, and rows that wait behind those."""
    table = JOBS[job][2]
    target, cut = "y" if "y" in table.columns else "observation", len(table) // 2
    late = pl.int_range(pl.len()).is_between(*((26, 51) if job == "hub" else (16, 17)))
    return table[:cut].with_columns(pl.when(~late).then(target)), table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    for job, (models, options, _) in JOBS.items():
        monitor = hr.Monitor(*models, **options)
        monitor.run(halves(job)[0])
        monitor.save(folder / job)
    return folder


def try_forgeries(folder, job, share):
    """Return how many were refused. The others must run to finite figures, or name a cause."""
    refused = 0
    for what, path in forgeries(folder / job, "Monitor", share):
        try:
            result = hr.Monitor.load(path).run(halves(job)[1])
            json.loads(result.to_json(), parse_constant=pytest.fail)
            result.summary()
        except hr.StateError:
            refused += 1
        except hr.InputError:  # Such as a column's name that the table lacks.
            another_key = what[0].endswith(("rows/id", "rows/series")) and what[1] in (0, 7)
            assert another_key or re.match(USERS_TERMS, what[0]), what
        except BaseException as error:
            error.add_note(str(what))
            raise
    return refused


@pytest.mark.parametrize("job", JOBS)
def test_a_state_with_a_fitting_checksum_is_still_checked(folder, job):
    assert try_forgeries(folder, job, share=0.2) > 100


@pytest.mark.parametrize(
    ("job", "name", "number"),
    [
        ("audit", "ledger/rows/outcome", 1e9),  # Compiled code takes an index from these two.
        ("compare", "totals/accounts/capital/halvings", 10**6),
        ("compare", "totals/accounts/capital/growth", np.nan),
        ("shortlist", "totals/models/mass", 1.0),
    ],
)
def test_numbers_that_no_run_leaves_are_refused(folder, job, name, number):
    def changed(array):
        array.flat[0] = number
        return array

    with pytest.raises(hr.StateError, match="no run leaves"):
        hr.Monitor.load(forge(folder / job, "Monitor", ["memory", *name.split("/")], changed))


@pytest.mark.parametrize("field", ["memory", "settings/delay", "reader/options/id"])
def test_a_missing_field_does_not_get_a_default(folder, field):
    with pytest.raises(hr.StateError, match="damaged"):
        hr.Monitor.load(forge(folder / "compare", "Monitor", field.split("/"), GONE))
