"""Limits, and the verdict rules that several checks share."""
