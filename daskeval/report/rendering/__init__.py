"""Text and HTML of a report."""
