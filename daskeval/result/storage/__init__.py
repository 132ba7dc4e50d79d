"""The saved format: a directory of JSON and Parquet."""
