"""A real Jupyter server on loopback, with all of its files in one folder."""

import contextlib
import os
import sys

from .client import Client
from .services import running
from .system import eventually

TOKEN = "jupyter-secret"


def jupyter_env(folder, port):
    """For the server and the daemon alike."""
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = dict.fromkeys((*names, "MPLCONFIGDIR"), str(folder))
    return {
        **env,
        "JUPYTER_HOST": f"http://127.0.0.1:{port}",
        "JUPYTER_PORT": str(port),
        "JUPYTER_TOKEN": TOKEN,
    }


@contextlib.contextmanager
def jupyter(folder, port, *flags):
    """Gives its process, which is still starting. The folder's path must be short, for sockets."""
    command = [
        sys.executable,
        "-m",
        "jupyter_server",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--allow-root",
    ]
    command += [
        "--ServerApp.port_retries=0",
        "--ServerApp.terminals_enabled=False",
        "--log-level=WARN",
    ]
    # Between Jupyter's choice of a TCP port and the kernel's use of it, another test may take it.
    command += ["--KernelManager.transport=ipc"]
    with running(
        [*command, *flags], env={**os.environ, **jupyter_env(folder, port)}, cwd=folder
    ) as process:
        yield process


def api(port):
    return Client(("127.0.0.1", port), {"Authorization": f"token {TOKEN}"})


def wait_until_up(port):
    def answers():
        with contextlib.suppress(ConnectionError):
            return api(port).get("/api", checked=False).bytes()

    eventually(answers)
