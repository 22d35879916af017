"""Central intervals around the point forecasts that any method issued.

The stages, each of which follows a series' forecasts and outcomes in order of issue:

    scale      how large the next error will be, from past errors and the experts' spread
    pool       the quantiles of the scaled errors of all young series
    ends       the series' own quantiles of its scaled errors, starting from the pool's
    misses     widens intervals that miss too often, which bounds the share of misses

`layer` calls them for a run, and `joining` blends in the experts' own quantiles before the last.
"""
