"""Data set functions, table readers, splitters and prediction files."""
