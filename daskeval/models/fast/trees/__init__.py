"""Compiled traversal of tree ensembles."""
