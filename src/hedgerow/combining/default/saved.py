"""Bring the default's saved state to today's members and today's format."""

import numpy as np

from hedgerow.combining.default.top_learner import start_top
from hedgerow.numerics.arrays import Floats
from hedgerow.state import Saved, require

# Squint certified the default in version 1. Its state stays as it was then, and covers those rows.
FORMER_LEARNER, FORMER_ODDS = "former learner", 1e5
_BLENDS = {"base_mixes": "base blend", "members": "blend"}  # The part that weighs each list.


def _rearranged(array: Floats, old: list[str], new: list[str], blank: float) -> Floats:
    require(array.shape[-1] == len(old) == len(set(old)), "members")
    padded = np.concatenate([array, np.full((*array.shape[:-1], 1), blank)], axis=-1)
    return padded[..., [old.index(name) if name in old else -1 for name in new]]


def with_members(memory: Saved, names: dict[str, list[str]]) -> Saved:
    """Return a saved memory whose columns are those of the members `names`.

    A newcomer has slept so far: it has no regret, and no forecast of an open row. The columns of
    a member that no longer exists are dropped.
    """
    cache, parts = dict(memory["cache"]), dict(memory["parts"])
    for listed, new in names.items():
        old, blend = memory["member_names"][listed], parts[_BLENDS[listed]]
        if old != new:
            cache[listed] = _rearranged(cache[listed], old, new, np.nan)
            parts[_BLENDS[listed]] = blend | {"regret": _rearranged(blend["regret"], old, new, 0.0)}
    return memory | {"cache": cache, "parts": parts, "member_names": names}


_NAMES_IN_1 = {
    "base_mixes": ["ML-Poly", "slow record", "fast record"],
    "members": ["base", "regression", "shared regression", "shared mix", "prior mix"],
}
_HISTORY_IN_1 = (
    "rows typical_loss typical_error recent_error last_error smooth_error last_outcome mean_outcome"
    " last_clock period negative"
)
_RENAMED_SINCE_1 = {
    "learner": FORMER_LEARNER,
    "poly": "member ML-Poly",
    "slow": "member slow record",
    "fast": "member fast record",
    "regression": "member regression",
    "voices": "base blend",
    "members": "blend",
    "field": "average",
    "shrinkage": "symmetric_shrinkage",
    "seat": "column",
    "seated": "n_scored",
    "first_lesson": "first_observed",
    "founder": "first_series",
}


def renamed_since_1(saved: Saved) -> Saved:
    return {_RENAMED_SINCE_1.get(name, name): value for name, value in saved.items()}


def sums_from_version_1(sums: Saved) -> Saved:
    return {
        "member shared regression": {"gram": sums["gram"], "right_side": sums["moment"]},
        "member shared mix": {"own": sums["own"], "average": sums["field"]},
        "ages": {"latest": sums["latest"], "released": sums["released"]},
    }


def method_from_version_1(parts: Saved, notes: Saved) -> Saved:
    """Return the entries of a saved memory that belong to its method."""
    if not notes:  # A single learner.
        return {"parts": parts, "cache": {}, "member_names": {}}
    shared = sums_from_version_1(parts.pop("shared")) if "shared" in parts else {}
    history = parts["history"]
    history |= zip(_HISTORY_IN_1.split(), history.pop("figures").T[:, :, None], strict=True)
    history["not_binary"] = 1.0 * ~np.isin(
        history["last_outcome"], (0, 0.5, 1)
    )  # No more is known.
    fit = parts["regression"]  # A late row could fill it with NaN for good; then it starts afresh.
    broken = np.isnan(fit["coefficients"]).any(axis=1)
    fit["coefficients"][broken] = fit["shrinkage"][broken] = 0.0
    parts = {name: renamed_since_1(part) for name, part in renamed_since_1(parts).items()}
    parts["top learner"] = start_top(*parts["tally"]["rows"].shape)._asdict()
    notes |= {"base_mixes": notes.pop("voices"), "base": notes["members"][..., 0].copy()}
    n_open = len(notes["base"])
    notes |= {"followed": np.zeros((n_open, 2)), "context": np.zeros((n_open, 0))}
    return {"parts": parts | shared, "cache": notes, "member_names": _NAMES_IN_1}
