"""The job `learn`: features and a target, row after row."""
