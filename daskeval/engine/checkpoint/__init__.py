"""Stored replicates. Runs on the client."""
