"""From a file or data frame to checked arrays, and who knew what when."""
