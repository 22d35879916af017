"""A Learner's memory as a saved and named arrays, and back."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hedgerow.learning import gaps
from hedgerow.learning.features import NUMBER, Features
from hedgerow.learning.memory import Memory
from hedgerow.learning.rows import NO_STARTS, Rows
from hedgerow.learning.settings import Settings
from hedgerow.learning.targets import Targets, as_label
from hedgerow.losses import named_loss
from hedgerow.numerics.arrays import Floats
from hedgerow.state import (
    Saved,
    StateKind,
    check_indices,
    check_within,
    flatten,
    require,
    restore,
    saved_form,
)

KIND = StateKind("Learner")


@saved_form.register
def _saved_memory(memory: Memory) -> Saved:
    features, targets, pending = memory.features, memory.targets, memory.pending
    saved = {
        "settings": asdict(memory.settings),
        "features": {name: getattr(features, name) for name in ("named", "width", "unused_first")},
        "begun": features.begun,
        "columns": list(features.columns),
        "kinds": list(features.kinds.items()),
        "targets": {name: getattr(targets, name) for name in ("classes", "count", "totals")},
        "pending_width": pending.width,
    }
    return saved | {
        "history": features.history[:, : features.width],
        "pending": {
            "starts": pending.starts,
            "columns": pending.columns.astype(np.int64),
            "values": pending.values,
            "codes": memory.pending_codes,
        },
        "models": {str(number): model.arrays() for number, model in enumerate(memory.models)},
    }


def _pending(saved: Saved, width: int) -> Rows:
    kinds: Saved = {
        "starts": NO_STARTS,
        "columns": NO_STARTS,
        "values": np.zeros(0),
        "codes": np.zeros(0),
    }
    starts, columns, values, codes = restore(kinds, saved["pending"]).values()
    size, own_width = len(codes), int(saved["pending_width"])
    check_indices(columns, width)
    check_indices(starts, len(columns) + 1)
    cells = len(columns) if len(starts) else size * own_width
    if len(values) != cells or len(starts) not in (0, size + 1) or not 0 <= own_width <= width:
        raise ValueError("the pending rows do not fit together")
    return Rows(starts, columns.astype(np.int32), values, size, own_width)


def _targets(saved: dict[str, Any], settings: Settings, pending: Floats) -> Targets:
    targets = Targets(named_loss(settings.loss))
    for label in saved["classes"]:
        targets.add_classes([label])
    totals = list(map(float, saved["totals"]))
    require(targets.classes == list(map(as_label, saved["classes"])), "classes")
    require(None not in targets.classes and len(totals) == len(targets.totals), "classes")
    low, high = (0, len(totals) - 1) if targets.classes else (-gaps.LARGEST, gaps.LARGEST)
    check_within("targets", pending, low, high, math.nan)
    return replace(targets, count=float(saved["count"]), totals=totals)


def rebuild(saved: Saved) -> Memory:
    """Raise ValueError unless the arrays fit together."""
    settings = Settings.checked(**saved["settings"])
    keys = (key if isinstance(key, str) else tuple(key) for key in saved["columns"])
    features = Features(
        **saved["features"],
        columns={key: column for column, key in enumerate(keys)},
        kinds=dict(saved["kinds"]),
        history=np.array(saved["history"], np.float64, order="C"),
        begun=saved["begun"],
    )
    named_width = features.width if features.named else 0
    fields, width = features.history.shape
    if fields != gaps.N_FIELDS or width < named_width or len(features.columns) != named_width:
        raise ValueError("the features do not fit together")
    require(features.unused_first in (0, 1) and isinstance(features.begun, bool), "features")
    require(
        all(kind != NUMBER or name in features.columns for name, kind in features.kinds.items()),
        "features",
    )
    targets = _targets(saved["targets"], settings, saved["pending"]["codes"])
    models = [settings.new_model() for _ in range(targets.n_models)]
    for number, model in enumerate(models):
        own = flatten(saved["models"][str(number)]).arrays
        model.restore(own := {name.replace("/", "."): array for name, array in own.items()})
        restore(model.arrays(), own)
    pending = _pending(saved, features.width)
    memory = Memory(settings, targets, models, features, pending, saved["pending"]["codes"])
    memory.make_room()
    return memory
