"""Saved state: nested data that goes to a file, and comes back checked against a blank."""

from hedgerow.state.atomic import replacing
from hedgerow.state.checks import check_indices, check_within, require
from hedgerow.state.files import VERSION, StateFiles, StateKind, blaming
from hedgerow.state.nesting import Arrays, Saved, flatten, nest, restore, saved_form

__all__ = [
    "VERSION",
    "Arrays",
    "Saved",
    "StateFiles",
    "StateKind",
    "blaming",
    "check_indices",
    "check_within",
    "flatten",
    "nest",
    "replacing",
    "require",
    "restore",
    "saved_form",
]
