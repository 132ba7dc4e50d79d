"""The page /daskeval of the Dask dashboard."""

from typing import Any

# The message that the publisher sends, the plugin stores and the page renders.
type JobState = dict[str, Any]
# By (client ID, job ID).
type JobsByKey = dict[tuple[str, str], JobState]
