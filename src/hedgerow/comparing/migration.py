"""Bring a Monitor's state from format 1 to the present one.

Format 1 bet on weighted rounds, and such capital is no evidence about a plain mean. All plain sums
carry over. A comparison also kept sums of squares for its interval, which give its bettors their
capital. Any other test starts anew with the next round, and its results say so.
"""

from typing import Any

import numpy as np

from hedgerow.evidence import pairwise
from hedgerow.evidence.mean_bets import MEAN_GRID, MOST_PRESSURE, Bettors
from hedgerow.jobs.ledger_state import ledger_from_version_1, reader_from_version_1
from hedgerow.state import Saved, flatten, nest

_OCTAVE_TOPS = 2.0 ** np.arange(-12, 44)  # Of the bounds, in the unit of their stream.


def _carry_capital(streams: Saved, accounts: pairwise.Accounts) -> None:
    """Give the bettors what they would have earned with factors that need only the sums kept.

    For a stake eta, a bound b and u = eta b, both exp(eta D - psi(u) (D / b)^2), where u < 1 and
    psi(u) = -ln(1 - u) - u, and Hoeffding's exp(eta D - u^2 / 2) have mean at most exp(eta mu).
    """
    difference, bound, blur, rows = streams["sums"].sum(axis=0)
    accounts.tallies.tested[0], accounts.tallies.risk[0] = rows, bound
    if not (units := streams["unit"]).any():
        return
    capital, unit = accounts.capital, units[units > 0][0]
    pressure = (MEAN_GRID.stakes[-1] * units / unit) ** 2 @ streams["squared_bounds"].sum(axis=1)
    halvings = int(np.ceil(np.log2(max(pressure / MOST_PRESSURE, 1.0)) / 2))
    capital.unit[0], capital.halvings[0] = unit * 2.0**halvings, halvings
    capital.pressure[0], stakes = pressure / 4.0**halvings, MEAN_GRID.stakes / capital.unit[0]
    per_stream = np.outer(stakes, units)[..., None]
    small = per_stream * _OCTAVE_TOPS <= 0.76
    u = np.where(small, per_stream * _OCTAVE_TOPS, 0.5).clip(1e-3)  # psi(u) / u^2 rises with u.
    by_squares = (-np.log1p(-u) - u) / u**2 * streams["squared_differences"]
    costs = per_stream**2 * np.where(small, by_squares, streams["squared_bounds"] / 2)
    capital.growth[0] = np.outer([difference - blur, -difference - blur], stakes)
    capital.growth[0] -= costs.sum(axis=(1, 2))


def _totals(saved: Saved) -> dict[str, Any]:
    settings, shape = saved["settings"], saved["memory"]["ledger"]["shape"]
    models, old, streams = (saved.pop(name) for name in ("models", "accounts", "streams"))
    time, (rounds, lots, lag) = saved.pop("recent")["time"], saved.pop("counters").tolist()
    del saved["sources"], models["peak"]
    models["latest"] = np.zeros_like(models["mass"])
    models["crossed"], models["joined"] = np.full((2, len(models["mass"])), np.nan)
    accounts = pairwise.new_accounts(len(old["rows"]), True, late=len(settings["models"]) == 1)
    accounts.tallies.difference[:], accounts.tallies.rows[:] = old["difference"], old["rows"]
    recent = {"time": time, "freed": np.zeros(len(time)), "lag": lag, "load": 0.0}
    inherited = {"difference": old["difference"], "rows": old["rows"], "rounds": rounds}
    open_share = 0.0

    # The sums of a round with several bets were weighted by what was issued later.
    counted = isinstance(settings["delay"], int) and settings["delay"] > 0
    hub = settings["loss"] == "pinball"
    divisible = shape["issued"] or (counted and (shape["series"] or hub))
    if len(settings["models"]) == 2 and rounds and not divisible:
        _carry_capital(streams, accounts)
        accounts.capital.seen[0] = rounds
        inherited = {"difference": np.zeros(0), "rows": np.zeros(0), "rounds": 0}
        if settings["delay"]:  # Each stream held bets that did not overlap.
            np.add.at(recent["freed"], np.searchsorted(time[:, 0], streams["busy_until"]), 1.0)
            recent["load"], open_share = float(len(streams["unit"])), 1.0
        for side in (0, 1):
            load = recent["load"] or 1.0
            bettors = Bettors.of(MEAN_GRID, accounts.capital, 0, side, load, open_share)
            accounts.latest[0, side] = bettors.projected(np.ones(1))[0]
        models["latest"] = accounts.latest[0] - np.log(2)
        models["crossed"][models["latest"] >= -np.log(settings["alpha"])] = time[-1, 0]
    totals = {"models": models, "accounts": nest(*flatten(accounts)), "recent": recent}
    return totals | {
        "inherited": inherited,
        "rounds": rounds,
        "lots": lots,
        "open_share": open_share,
    }


def from_version_1(saved: Saved) -> None:
    saved["settings"] = saved.pop("question") | {"by": "mean", "exact": True, "scores": False}
    by_level = saved["settings"]["loss"] == "pinball" and saved["memory"] is not None
    reader_from_version_1(saved, by_level, saved["settings"]["strict"])
    if (memory := saved["memory"]) is not None:
        memory["ledger"] = ledger_from_version_1(memory["ledger"], saved)
        memory["sealed"] = saved.pop("sealed").item()
        memory["totals"] = _totals(saved)
