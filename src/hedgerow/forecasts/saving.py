"""A Combiner's memory as a header and named arrays, and back."""

from typing import Any

from hedgerow.experts import ExpertLearner
from hedgerow.forecasts.ledger import Ledger
from hedgerow.forecasts.ledger_state import flatten_ledger
from hedgerow.forecasts.memory import Memory, blank_memory
from hedgerow.statefile import Arrays, check_indices, named_arrays, restored


def flatten(memory: Memory, member: str) -> tuple[dict[str, Any], Arrays]:
    header, arrays = flatten_ledger(memory.ledger)
    return header, {
        **arrays,
        **named_arrays("tracks", memory.tracks),
        **named_arrays(f"learners/{member}", memory.state),
        **named_arrays("tally", memory.tally),
        **named_arrays("issued", memory.issued),
    }


def rebuild(ledger: Ledger, arrays: Arrays, member: str, learner: ExpertLearner[Any]) -> Memory:
    """Raise ValueError unless the arrays fit together."""
    blank = blank_memory(ledger, learner)
    tracks = restored("tracks", blank.tracks, arrays)
    n_tracks, n_series = len(tracks.series), len(ledger.series_labels)
    issued = restored("issued", blank.issued, arrays, len(ledger.advice))
    check_indices(tracks.series, n_series)
    check_indices(issued.track, n_tracks)
    if not ledger.shape.issued and n_tracks != n_series:
        raise ValueError("tracks and series differ in number")
    state = restored(f"learners/{member}", blank.state, arrays, n_tracks)
    return Memory(ledger, issued, tracks, state, restored("tally", blank.tally, arrays, n_tracks))
