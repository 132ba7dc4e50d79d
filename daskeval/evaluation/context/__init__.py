"""Validated options, models and data."""
