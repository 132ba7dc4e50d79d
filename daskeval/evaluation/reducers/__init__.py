"""Reducers, which build result tables from replicate values."""
