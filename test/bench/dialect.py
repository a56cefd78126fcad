"""OpenSandbox's routes, which any daemon of that protocol can be measured by."""

import functools
import json
import os
from urllib.parse import urlencode

from commands import delays, latencies, make_text, through_cat
from files import find_command, make_large, make_tree
from report import QUIET_CURL, base_url, compare, compare_rates, race
from support.client import raw_post
from support.services import nginx
from support.system import MIB

LAST_EVENT = b'"execution_complete"'


def run(daemon, command, least_bytes):
    """Stops at the last event, since a peer may linger after it."""
    space, tail, total = bytearray(MIB), b"", 0
    with daemon.connect() as sock:
        sock.sendall(raw_post("/command", command, b"Content-Type: application/json\r\n"))
        while LAST_EVENT not in tail:
            assert not tail.endswith(b"\r\n0\r\n\r\n"), f"the stream ended with {tail}"
            got = sock.recv_into(space)
            assert got, f"no last event in {tail}"
            tail, total = tail[-100:] + space[max(got - 400, 0) : got], total + got
    assert total >= least_bytes, f"only {total} bytes came"


def commands(daemon, folder):
    compare("/command of true; bare spawn", *latencies(daemon, 500, "/command"))
    compare_rates("  16 at once; the same spawns", *latencies(daemon, 5, "/command", 16))
    compare("  from a write to the client; a pipe", *delays(daemon, "/command", folder))
    make_text(folder / "text")
    for name, command, size, limit in (
        ("256 MiB of base64", f"cat '{folder}/text'", 256 * MIB, None),
        ("seq 2000000", "seq 2000000", 2_000_000 * 20, 20),
    ):
        ours = functools.partial(run, daemon, command, size)
        race(f"  {name}; | cat", ours, through_cat(command), limit)


def transfers(daemon, folder):
    def clear():
        (folder / "up").unlink(missing_ok=True)
        os.sync()

    base, large = f"{base_url(daemon)}/files", make_large(folder)
    (folder / "metadata").write_text(json.dumps({"path": str(folder / "up"), "mode": 644}))
    with nginx(folder) as port:
        theirs = f"http://127.0.0.1:{port}"
        ours = [*QUIET_CURL, f"{base}/download?{urlencode({'path': large})}"]
        race("/files: 1 GiB down; nginx", ours, [*QUIET_CURL, f"{theirs}/large"], rounds=5)
        parts = ["-F", f"metadata=@{folder}/metadata", "-F", f"file=@{large}"]
        ours, floor = (
            [*QUIET_CURL, *parts, f"{base}/upload"],
            [*QUIET_CURL, "-T", large, f"{theirs}/up"],
        )
        race("  1 GiB up; nginx", ours, floor, rounds=5, between=clear)
    make_tree(folder / "tree", 100, 500)
    query = urlencode({"path": folder / "tree", "pattern": "*"})
    ours = [*QUIET_CURL, f"{base}/search?{query}"]
    race("  listing 50,000; find -printf", ours, find_command(folder / "tree"))
