"""Connecting to, starting and checking a Dask cluster. All but `local_main` runs on the client."""
