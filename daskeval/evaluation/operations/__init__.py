"""Builders of split, fit, prediction and score nodes."""
