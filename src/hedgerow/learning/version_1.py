"""Bring a Learner's state from format 1, which kept fields and members by position, to format 2."""

from typing import Any

import numpy as np

from hedgerow.learning.default.gaussians import MOST_HEAD, NONZEROS, SCALE
from hedgerow.learning.model import with_lines
from hedgerow.losses import CLASS_LOSSES
from hedgerow.state import Saved

_FOR_NUMBERS = "steady,flat prior,strong prior,strongest prior,forgetting,drifting,fast,fastest"
_FOR_CLASSES = "steady,flat prior,weak prior,strong prior,strongest prior,forgetting,drifting,fast"


def _named(names: str, array: Any) -> Saved:
    return {name: np.atleast_1d(row) for name, row in zip(names.split(), array, strict=True)}


def _default(old: Saved, names: str, n_pending: int) -> Saved:
    counts = _named("head centred closed rounds active since_top_up", old["counts"])
    noise = _named("lowest highest mean_loss peak error squared_slope", old["numbers"])
    members, head, size = {}, int(counts["head"][0]), len(old["scales"])
    for lane, name in enumerate(names.split(",")):
        state = _named("prior forgetting drift weight kept", old["members"][:, lane])
        state |= {field: old[field][:, lane] for field in ("means", "variances", "factor")}
        state["held"], weight = state["means"][:head], state.pop("weight")
        still = {"weights": weight, "evidence": np.zeros(1), "losses": np.zeros(1)}
        members[name] = {"weight": weight, "state": state, "still": still}
        members[name]["issued"] = np.zeros(n_pending)
    noise |= {"rounds": counts.pop("rounds"), "limit": np.zeros(1)}
    noise |= {"mean_weight": np.ones(1), "varied": np.ones(1, np.int64)}
    counts |= {name: np.zeros(1, np.int64) for name in ("in_tail", "far")}
    counts["room"] = np.array([max(head, MOST_HEAD)])
    sparse = old["scales"][counts["centred"][0] :, NONZEROS]
    counts |= {
        "seen_once": np.array([np.sum(sparse > 0)]),
        "seen_twice": np.array([np.sum(sparse > 1)]),
    }
    largest, slots = old["scales"][:, SCALE], np.arange(size) * (np.arange(size) < head)
    scales = np.column_stack([old["scales"], slots, -largest, largest])
    origin = with_lines(old["origin"], size)
    common = {"counts": counts, "scales": scales, "origin": origin, "head": np.arange(head)}
    rounds = noise["rounds"]
    clock = {"next_hold": rounds + rounds // 8, "next_judged": rounds, "judged": np.zeros(1)}
    clocks = {"still": clock, "issued_at": np.zeros(n_pending)}
    clocks["first_losses"] = _named("earlier largest total", np.zeros(3))
    lag = _named("total root jump", old["race"])
    return {"noise": noise, "lag": lag, "common": common, "members": members, **clocks}


def from_version_1(saved: Saved) -> None:
    saved["features"] |= {name: saved.pop(name) for name in ("begun", "columns", "kinds")}
    saved["features"]["history"] = _named("count total offset waiting", saved.pop("history"))
    saved["pending_codes"] = codes = saved["pending"].pop("codes")
    saved["pending"] |= {"size": len(codes), "width": saved.pop("pending_width")}
    saved["models"] = [saved["models"][str(number)] for number in range(len(saved["models"]))]
    saved["settings"] |= {"text": None, "weights": None, "row_order": False}
    saved["features"]["inferred"], saved["pending_weights"] = {}, np.zeros(0)
    saved["targets"]["rows"] = int(saved["targets"]["count"])
    if saved["settings"]["method"] == "auto":
        saved["settings"]["method"] = "linear"
        names = _FOR_CLASSES if saved["settings"]["loss"] in CLASS_LOSSES else _FOR_NUMBERS
        saved["models"] = [_default(model, names, len(codes)) for model in saved["models"]]
    else:
        for model in saved["models"]:
            model["played"] = model.pop("tally")[:1]  # The other number follows from the options.
            if model.get("state", {}).keys() == {"curvature", "vectors", "numbers"}:
                model["state"]["regrets"] = np.zeros((0, 0))
