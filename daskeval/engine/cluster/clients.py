"""The clients that daskeval opens. Import this module late: it imports `distributed`."""

import atexit
import contextlib
from typing import Any

from distributed import Client, Security

from daskeval.engine.child_process import ChildProcess
from daskeval.engine.cluster.dask_internals import ConnectTimeoutMixin, restart_offload_executor
from daskeval.engine.cluster.monitored_client import get_scheduler_timeout

_CLOSE_TIMEOUT_SECONDS = 5


class ConnectTimeoutClient(ConnectTimeoutMixin, Client):
    """A client whose `timeout` covers the handshake, and that also works after a fork."""

    def __init__(self, address: str, **options: Any) -> None:
        restart_offload_executor()
        super().__init__(address, **options)  # type: ignore[no-untyped-call]
        self.extend_request_timeout(get_scheduler_timeout())


class EmbeddedClient(ConnectTimeoutClient):
    """The client of an embedded cluster, which it stops when it is closed."""

    def __init__(self, address: str, host_process: ChildProcess, *, set_as_default: bool) -> None:
        self.host_process = host_process
        # The user's TLS settings are meant for their remote cluster.
        security = Security(require_encryption=False)
        super().__init__(address, set_as_default=set_as_default, security=security)
        atexit.register(self.close)

    def close(self, timeout: Any = _CLOSE_TIMEOUT_SECONDS) -> Any:
        """Close the client, and stop the scheduler and the workers."""
        atexit.unregister(self.close)
        try:
            if self.host_process.is_owned and self.can_close:
                with contextlib.suppress(TimeoutError):  # The scheduler is unresponsive.
                    return super().close(timeout)  # type: ignore[no-untyped-call]
        finally:
            self.host_process.stop()
