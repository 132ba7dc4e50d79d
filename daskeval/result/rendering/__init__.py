"""Text, HTML and plots of a result."""
