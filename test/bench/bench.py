"""Measures the daemon beside floors from the same run, and fails if a goal is missed."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import commands
import dialect
import files
import footprint
import ports
from report import heading, missed
from support.client import Client
from support.daemon import Daemon
from support.services import running

DIALECT = {"command": dialect.commands, "transfers": dialect.transfers}
PARTS = {
    "start": footprint.start,
    "idle": footprint.idle,
    "scale": footprint.scale,
    "burst": footprint.burst,
    "latency": commands.latency,
    "delay": commands.delay,
    "confined": commands.confined,
    "session": commands.session,
    "keystroke": commands.keystroke,
    "output": commands.output,
    "stalled": commands.stalled,
    "requests": commands.requests,
    "ports": ports.ports,
    "proxy": ports.proxy,
    "snapshots": files.snapshots,
    "files": files.files,
    **DIALECT,
}


def peer_at(url):
    parts = urlsplit(url)
    if parts.scheme != "http" or parts.hostname not in ("localhost", "127.0.0.1") or not parts.port:
        raise argparse.ArgumentTypeError(
            "use http://127.0.0.1:PORT: a peer must share this machine's files and clock"
        )
    peer = Client(("127.0.0.1", parts.port))
    try:
        peer.connect().close()
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{url}: {error.strerror}") from None
    return peer


@contextlib.contextmanager
def own_daemon(folder):
    """Its log goes to cat: reading it here would put an interpreter's time into every command."""
    with contextlib.closing(Daemon("--state-dir", "state", cwd=folder)) as daemon:
        daemon.reading.clear()
        with running(["cat"], stdin=daemon.process.stderr, stdout=subprocess.DEVNULL):
            yield daemon


def main():
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all of these by default: {' '.join(PARTS)}")
    parser.add_argument(
        "--peer", type=peer_at, metavar="URL", help="measure another OpenSandbox daemon instead"
    )
    options = parser.parse_args()
    parts = DIALECT if options.peer else PARTS
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown: {' '.join(unknown)}; there are: {' '.join(parts)}")
    heading()
    for name in options.parts or parts:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            daemon = options.peer or stack.enter_context(own_daemon(folder))
            parts[name](daemon, folder)
    # The goals are ours, not a peer's.
    sys.exit(1 if missed and not options.peer else 0)


if __name__ == "__main__":
    main()
