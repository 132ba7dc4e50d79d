"""Prediction strategies that recompute only what a perturbation affects."""
