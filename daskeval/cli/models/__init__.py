"""Preset pipelines and model files."""
