"""A Learner's state as saved data, and back."""

import math
from dataclasses import replace

import numpy as np

from hedgerow.learning import gaps
from hedgerow.learning.features import Features
from hedgerow.learning.kinds import NUMBER
from hedgerow.learning.rows import NO_STARTS, FeatureRows
from hedgerow.learning.settings import LearnerSettings
from hedgerow.learning.state import Examples, LearnerState
from hedgerow.learning.targets import Targets, as_label, is_weight
from hedgerow.learning.version_1 import from_version_1
from hedgerow.losses import named_loss
from hedgerow.numerics.arrays import Floats
from hedgerow.state import (
    Saved,
    StateKind,
    check_indices,
    check_within,
    require,
    restore,
    saved_form,
)

KIND = StateKind("Learner", {1: from_version_1})
_DERIVED = ("traits", "firsts", "n_levels")


@saved_form.register
def _saved_state(state: LearnerState) -> Saved:
    features, targets, (rows, codes, weights) = state.features, state.targets, state.pending
    own = {name: part for name, part in vars(features).items() if name not in _DERIVED}
    # As lists, since JSON's objects have only text for keys, and no order.
    lists = {"columns": list(features.columns), "kinds": list(features.kinds.items())}
    return vars(state) | {
        "features": own | lists | {"history": features.history[: features.width]},
        "targets": {
            name: getattr(targets, name) for name in ("classes", "rows", "count", "totals")
        },
        "pending": rows._replace(columns=rows.columns.astype(np.int64)),
        "pending_codes": codes,
        "pending_weights": weights,
        "nonlinear": state.nonlinear.saved() if state.nonlinear else None,
        "models": [model.saved() for model in state.models],
    }


def _features(saved: Saved) -> Features:
    keys, named = (
        [key if isinstance(key, str) else tuple(key) for key in saved["columns"]],
        Features(),
    )
    named.add(keys)
    columns, derived = named.columns, {name: getattr(named, name) for name in _DERIVED}
    features = restore(Features(), saved, columns=columns, kinds=dict(saved["kinds"]), **derived)
    named_width = features.width if features.named else 0
    require(len(columns) == named_width <= len(features.history), "features")
    require(features.unused_first in (0, 1), "features")
    require(
        all(own != NUMBER or name in columns for name, own in features.kinds.items()), "features"
    )
    return features


def _pending(saved: Saved, width: int) -> FeatureRows:
    blank: Saved = {"starts": NO_STARTS, "columns": NO_STARTS, "values": np.zeros(0)}
    blank |= {"size": 0, "width": 0}
    rows = FeatureRows(**restore(blank, saved))
    check_indices(rows.columns, width)
    check_indices(rows.starts, len(rows.columns) + 1)
    cells = len(rows.columns) if len(rows.starts) else rows.size * rows.width
    require(len(rows.values) == cells and len(rows.starts) in (0, rows.size + 1), "pending rows")
    require(0 <= rows.width <= width, "pending rows")
    return rows._replace(columns=rows.columns.astype(np.int32))


def _targets(saved: Saved, settings: LearnerSettings, pending: Floats) -> Targets:
    targets = Targets(named_loss(settings.loss))
    for label in saved["classes"]:
        targets.add_classes([label])
    totals = list(map(float, saved["totals"]))
    require(targets.classes == list(map(as_label, saved["classes"])), "classes")
    require(None not in targets.classes and len(totals) == len(targets.totals), "classes")
    low, high = (0, len(totals) - 1) if targets.classes else (-gaps.LARGEST, gaps.LARGEST)
    check_within("targets", pending, low, high, math.nan)
    return replace(targets, rows=int(saved["rows"]), count=float(saved["count"]), totals=totals)


def restore_state(saved: Saved) -> LearnerState:
    """Raise ValueError unless the parts fit together."""
    settings, features = LearnerSettings.checked(**saved["settings"]), _features(saved["features"])
    pending = _pending(saved["pending"], features.width)
    codes = restore(np.zeros(0), saved["pending_codes"], pending.size)
    targets = _targets(saved["targets"], settings, codes)
    models = [settings.new_model() for _ in range(targets.n_models)]
    for model, own in zip(models, saved["models"], strict=True):
        model.restore(own)
    if nonlinear := settings.new_nonlinear():
        nonlinear.restore(saved["nonlinear"], targets.n_models)
    weights = restore(np.zeros(0), saved["pending_weights"])
    require(len(weights) in (0, pending.size) and is_weight(weights).all(), "weights")
    state = LearnerState(
        settings, targets, models, nonlinear, features, Examples(pending, codes, weights)
    )
    state.make_room()
    return state
