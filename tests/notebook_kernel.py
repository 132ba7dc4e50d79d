"""Execute notebooks in a real kernel."""

from tempfile import TemporaryDirectory

from nbclient import NotebookClient
from traitlets.config import Config


def execute_notebook(notebook, directory, timeout):
    """Run the notebook in place, from `directory`, with `timeout` seconds for each cell."""
    # Jupyter frees the TCP ports that it picks before the kernel binds them, and another test can
    # take one meanwhile. Unix sockets have no such race, but their path must be short.
    with TemporaryDirectory() as sockets:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"})
        resources = {"metadata": {"path": directory}}
        NotebookClient(notebook, config=config, timeout=timeout, resources=resources).execute()
