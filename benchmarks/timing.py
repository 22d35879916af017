"""Clocks and table printing that the speed benchmarks share."""

import sys
import time

import numpy as np
from scipy.special import erfcx

CELLS = 4_000_000


def best_time(work, repeats=7):
    """Return the shortest of several runs, after one that warms up and compiles."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def yardstick():
    """Return E per cell, in seconds: one pass of SciPy's erfcx over uniform numbers."""
    numbers = np.random.default_rng().random(CELLS)
    return best_time(lambda: erfcx(numbers), 5) / CELLS


def heading(title, *columns):
    print(f"\n| {title} | " + " | ".join(columns) + " |")
    print("|---" * (len(columns) + 1) + "|", flush=True)


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def verdict(measured, target, unit):
    if target is None:
        return ""
    return f"{target:g}{unit}" + ("" if measured <= target else " **missed**")


def run_sections(*sections):
    """Call those named on the command line, or all, with E."""
    by_name, unit = {section.__name__: section for section in sections}, yardstick()
    print(f"E = {unit * 1e9:.1f} ns per cell")
    for chosen in sys.argv[1:] or by_name:
        by_name[chosen](unit)
