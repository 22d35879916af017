"""Turn wide, long and hub tables into one row per event, and results back into their shape."""
