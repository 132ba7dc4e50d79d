"""Plots, drawn from a result's tables alone, so that a loaded result has the same ones."""
