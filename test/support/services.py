"""Real servers, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

from .system import eventually

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "execd")
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off; sendfile on; keepalive_requests 100000000; client_max_body_size 0;
    client_body_temp_path body; proxy_temp_path body; fastcgi_temp_path body;
    uwsgi_temp_path body; scgi_temp_path body;
    %s
    server { listen 127.0.0.1:%d reuseport; root .; dav_methods PUT; create_full_put_path on; %s }
}
"""


@contextlib.contextmanager
def reserved_port():
    """Nothing listens on it, and only a server that asks to share it can have it."""
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.bind(("127.0.0.1", 0))
        yield sock.getsockname()[1]


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def nginx(folder, server="", http=""):
    """Serves the folder, and gives its port."""
    program = shutil.which("nginx") or CACHE / "nginx/usr/sbin/nginx"
    with reserved_port() as port:
        (folder / "nginx.conf").write_text(NGINX % (http, port, server))
        (folder / "nginx.pid").unlink(missing_ok=True)
        with running([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]):
            eventually((folder / "nginx.pid").exists)
            yield port
