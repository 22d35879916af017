"""Decide what each column means, or collect the doubts that the user must settle."""
