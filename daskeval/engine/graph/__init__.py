"""Nodes, plans and their fusion into work items. Performs no I/O."""
