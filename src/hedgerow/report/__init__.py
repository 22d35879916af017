"""Pages and pictures of results. Users reach them through `result.report` and `result.plot`."""
