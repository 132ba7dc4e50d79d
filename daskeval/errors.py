"""The exception types for failures that are not caused by invalid arguments."""

from concurrent.futures import CancelledError

RESUME_HINT = "with a checkpoint, only the unfinished replicates are recomputed."
LOST_SCHEDULER_MESSAGE = (
    "The connection to the Dask scheduler was lost, or the scheduler cancelled the tasks. "
    f"Restart it and rerun; {RESUME_HINT}"
)


class RunError(RuntimeError):
    """The run failed because of the cluster or the storage."""


class SerializationError(TypeError):
    """A value that another process needs cannot be pickled or unpickled."""


class JobCancelledError(CancelledError):
    """`Job.cancel` ended a wait for the cluster."""
