"""What the jobs share: remembered rows, saved state, and the form of a result."""
