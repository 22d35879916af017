"""From bytes to a frame, and back: text, workbooks, Parquet, Arrow and LIBSVM."""
