"""What the daemon costs by being there: to start, at rest, and with many processes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from commands import latencies
from report import PROGRAMS, compare, mib, probe, row
from support.daemon import BINARY
from support.services import reserved_port
from support.system import MIB, descendants, resident_bytes, stat, status

SLEEP = {"argv": ["sleep", "999"]}
# Longer than spare keepers are kept.
SETTLE_SECONDS = 2


def start(daemon, folder):
    size = os.path.getsize(BINARY)
    row("the binary", f"{size:,} B", goal="1 MiB", met=size <= MIB)
    daemon.get("/ping").bytes()
    idle = resident_bytes(daemon.pid)
    row("resident when idle", mib(idle), goal="1 MiB", met=idle <= MIB)
    with reserved_port() as port:
        times = probe("startup", port, PROGRAMS / "listener", BINARY, 500)
    compare("start to first /ping; a bare listener", *times, 1.5)


def proportional_bytes(pid):
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024


def spawn_many(daemon, spec, count):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(daemon.spawn, [spec] * count))


def idle(daemon, folder):
    def switches():
        keys = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
        return sum(status(pid, key) for pid in family for key in keys)

    spawn_many(daemon, SLEEP, 200)
    keepers = [pid for pid in descendants(daemon.pid) if int(stat(pid)[1]) == daemon.pid]
    used = sum(map(proportional_bytes, [daemon.pid, *keepers]))
    row("200 sleeping commands: PSS with keepers", mib(used), goal="24 MiB", met=used <= 24 * MIB)
    spawn_many(daemon, {"argv": ["bash", "--norc"], "pty": {}}, 200)
    connection = daemon.connection()
    connection.request("POST", "/v1/exec", b'{"command":"true"}')
    connection.getresponse().read()
    time.sleep(SETTLE_SECONDS)
    family = [daemon.pid, *descendants(daemon.pid)]
    before = switches()
    time.sleep(15)
    woken = switches() - before
    row("  wake-ups in 15 s, with 200 terminals too", str(woken), goal="0", met=woken == 0)


def start_ms(connection):
    began = time.perf_counter()
    connection.request("POST", "/v1/processes", b'{"argv":["sleep","999"]}')
    reply = connection.getresponse()
    assert reply.status == 201, reply.read()
    reply.read()
    return (time.perf_counter() - began) * 1000


def scale(daemon, folder):
    connection, starts, ratios = daemon.connection(), [], []
    for live in (100, 1000):
        starts += [start_ms(connection) for _ in range(live - len(starts))]
        figures, floors = latencies(daemon, 1000)
        compare(f"true among {live:,} live; bare spawn", figures, floors)
        ratios.append(median(figures) / median(floors))
        connection = daemon.connection()
    growth = ratios[1] / ratios[0]
    row("  growth of that ratio", "", ratio=growth, goal="1.1x", met=growth <= 1.1)
    compare("starting the 901st to 1,000th; the first 100", starts[900:], starts[:100], 1.5)


def burst(daemon, folder):
    def own_bytes():
        """The rest is the binary's pages, which the kernel can drop."""
        daemon.post("/v1/reset").bytes(204)
        time.sleep(SETTLE_SECONDS)
        return status(daemon.pid, "RssAnon") * 1024

    def once():
        spawn_many(daemon, SLEEP, 900)
        with ThreadPoolExecutor(64) as pool:
            list(pool.map(daemon.run, ["head -c 4000000 /dev/zero | base64"] * 64))
        return status(daemon.pid, "RssAnon") * 1024

    for number in range(1, 9):
        during, after = once(), own_bytes()
        if number in (1, 4, 8):
            name = f"own memory after burst {number}; during it"
            row(name, mib(after), mib(during), None, "3 MiB", after <= 3 * MIB)
