"""From a file or data frame to one standard table: files, then layouts, then roles.

`reader.Reader.read` is the way in, and `arranging.Attempt.table` calls the steps in order.
"""
