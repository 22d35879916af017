"""The default of `learn`: the members in `members`, weighed in `mixture`, and stored in `model`."""
