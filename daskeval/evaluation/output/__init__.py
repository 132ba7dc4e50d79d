"""Writing `predictions_to`."""
