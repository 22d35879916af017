"""A run in the forecaster's own measures.

`scored` lists the rows that a run scores, `sums` adds up their errors, `measures` turns sums into
the table, and `headline` compares losses with every series weighed equally.
"""
