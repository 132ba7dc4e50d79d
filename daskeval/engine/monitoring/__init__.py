"""Progress bar and dashboard. Runs on the client, except the dashboard plugin and page."""
