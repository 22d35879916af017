"""Bring a Learner's state from format 1, which kept fields and members by position, to format 2."""

from typing import Any

import numpy as np

from hedgerow.losses import CLASS_LOSSES
from hedgerow.state import Saved

_FOR_NUMBERS = "steady,flat prior,strong prior,strongest prior,forgetting,drifting,fast,fastest"
_FOR_CLASSES = "steady,flat prior,weak prior,strong prior,strongest prior,forgetting,drifting,fast"


def _named(names: str, array: Any) -> Saved:
    return {name: np.atleast_1d(row) for name, row in zip(names.split(), array, strict=True)}


def _default(old: Saved, names: str) -> Saved:
    counts = _named("head centred closed rounds active since_top_up", old["counts"])
    noise = _named("lowest highest mean_loss peak error squared_slope", old["numbers"])
    members = {}
    for lane, name in enumerate(names.split(",")):
        state = _named("prior forgetting drift weight kept", old["members"][:, lane])
        state |= {field: old[field][:, lane] for field in ("means", "variances", "factor")}
        members[name] = {"weight": state.pop("weight"), "state": state}
    noise |= {"rounds": counts.pop("rounds"), "limit": np.zeros(1)}
    counts["in_tail"] = np.zeros(1, np.int64)
    common = {"counts": counts, "scales": old["scales"], "origin": old["origin"]}
    lag = _named("total root jump", old["race"])
    return {"noise": noise, "lag": lag, "common": common, "members": members}


def from_version_1(saved: Saved) -> None:
    saved["features"] |= {name: saved.pop(name) for name in ("begun", "columns", "kinds")}
    saved["features"]["history"] = _named("count total offset waiting", saved.pop("history"))
    saved["pending_codes"] = codes = saved["pending"].pop("codes")
    saved["pending"] |= {"size": len(codes), "width": saved.pop("pending_width")}
    saved["models"] = [saved["models"][str(number)] for number in range(len(saved["models"]))]
    if saved["settings"]["method"] == "auto":
        names = _FOR_CLASSES if saved["settings"]["loss"] in CLASS_LOSSES else _FOR_NUMBERS
        saved["models"] = [_default(model, names) for model in saved["models"]]
    else:
        for model in saved["models"]:
            model["played"] = model.pop("tally")[:1]  # The other number follows from the options.
            if model.get("state", {}).keys() == {"curvature", "vectors", "numbers"}:
                model["state"]["regrets"] = np.zeros((0, 0))
