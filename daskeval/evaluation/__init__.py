"""The components from which checks are built."""
