"""Prints each figure beside a floor from the same run. scripts/bench starts it."""

import base64
import json
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from files import files, snapshots
from ports import ports, proxy
from report import CURL, compare, missed, row, timed_ms
from support.daemon import Daemon, environment
from support.system import MIB, descendants, resident_bytes, status

TEXT_BYTES = 256 * MIB


def probe(name, daemon, rounds, argument):
    command = [Path(sys.argv[1], name), str(daemon.address[1]), str(rounds), argument]
    lines = subprocess.check_output(command, env=environment(), text=True).splitlines()
    floors, figures = zip(
        *([float(us) / 1000 for us in line.split()] for line in lines), strict=True
    )
    return figures, floors


def latencies(daemon, rounds, **fields):
    return probe("latency", daemon, rounds, json.dumps({"command": "true", **fields}))


def session(daemon):
    name = daemon.post("/v1/sessions").json(201)["id"]
    compare("a session's run of true; bare spawn", *latencies(daemon, 2000, session=name), 2.5)


def keystroke(daemon):
    path = daemon.spawn({"command": "stty raw -echo; echo; exec cat", "pty": {}})
    daemon.read_until(path, "\n")
    echoes = probe("echo", daemon, 20_000, f"{path}/attach?offset=1")
    compare("a keystroke's echo; bare relay", *echoes, 1.5)


def latency(daemon):
    compare("/v1/exec of true; bare spawn", *latencies(daemon, 2000), 1.5)
    latencies(daemon, 8000)
    compare("  the same after 10,000 commands", *latencies(daemon, 2000), 1.5)


def confined(daemon):
    fields = {"seccomp": "default", "capabilities": [], "network": "none"}
    fields["limits"] = {"memory_bytes": 256 * MIB, "cpus": 1, "pids": 100}
    name = "true, fully confined; bare spawn"
    reply = daemon.post("/v1/exec", {"command": "true", **fields})
    if reply.status == 200:
        compare(name, *latencies(daemon, 2000, **fields), 2)
    else:
        row(name, "-", goal=reply.json(501)["message"], met=False)


def throughput(daemon, path):
    rng = random.Random(1)
    block = base64.encodebytes(rng.randbytes(MIB))
    path.write_bytes((block * (TEXT_BYTES // len(block) + 1))[:TEXT_BYTES])
    spec = json.dumps({"argv": ["cat", str(path)]})
    curl = [*CURL, "-o", "/dev/null", "-w", "%{size_download}", "-d", spec]
    for name, limit in (("ndjson", 4), ("raw", None)):
        url = "http://{}:{}/v1/exec?format={}".format(*daemon.address, name)
        figures, floors = [], []
        for _ in range(9):
            floors.append(timed_ms("sh", "-c", 'cat "$0" | cat >/dev/null', path)[0])
            elapsed, size = timed_ms(*curl, url)
            assert int(size) >= TEXT_BYTES
            figures.append(elapsed)
        compare(f"256 MiB of base64 as {name}; cat | cat", figures, floors, limit)


def stalled_reader(daemon):
    idle = resident_bytes(daemon.pid)
    starter = daemon.post("/v1/exec", {"command": "yes"}, format="ndjson")
    follower = daemon.get(daemon.spawn("yes") + "/output", follow="true")
    time.sleep(5)
    peak = status(daemon.pid, "VmHWM") * 1024
    name = "peak resident, stalled readers; at start"
    row(name, f"{peak / MIB:.1f} MiB", f"{idle / MIB:.1f} MiB", None, "16 MiB", peak < 16 * MIB)
    starter.close()
    follower.close()


def round_trips_ms(daemon, body=None):
    connection, times = daemon.connection(), []
    for _ in range(500):
        start = time.perf_counter()
        connection.request("POST" if body else "GET", "/v1/exec" if body else "/ping", body)
        connection.getresponse().read()
        times.append((time.perf_counter() - start) * 1000)
    return times


def small_requests(daemon):
    quiet = round_trips_ms(daemon)
    compare("a 400, head and body sent apart; /ping", round_trips_ms(daemon, b"{}"), quiet, 10)
    daemon.spawn("yes")
    compare("/ping during yes; when quiet", round_trips_ms(daemon), quiet, 20)


def wake_ups(daemon):
    def count():
        keys = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
        return sum(status(pid, key) for pid in family for key in keys)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(daemon.spawn, [{"argv": ["sleep", "999"]}] * 20))
        list(pool.map(daemon.spawn, [{"argv": ["bash", "--norc"], "pty": {}}] * 200))
    connection = daemon.connection()
    connection.request("POST", "/v1/exec", b'{"command":"true"}')
    connection.getresponse().read()
    time.sleep(1)
    family = [daemon.pid, *descendants(daemon.pid)]
    before = count()
    time.sleep(15)
    woken = count() - before
    row("wake-ups in 15 s: 20 commands, 200 terminals", str(woken), "0", None, "0", woken == 0)


def main():
    print(f"{'measure; floor':<46}{'execd':>11}{'floor':>11}{'ratio':>8}  goal")
    with tempfile.TemporaryDirectory() as folder:
        measures = {
            "latency": latency,
            "confined": confined,
            "session": session,
            "keystroke": keystroke,
            "output": lambda daemon: throughput(daemon, Path(folder) / "text"),
            "stalled": stalled_reader,
            "requests": small_requests,
            "idle": wake_ups,
            "ports": ports,
            "proxy": lambda daemon: proxy(daemon, Path(folder) / "proxy"),
            "snapshots": lambda daemon: snapshots(daemon, Path(folder) / "snapshots"),
            "files": lambda daemon: files(daemon, Path(folder) / "files"),
        }
        if unknown := set(sys.argv[2:]) - set(measures):
            sys.exit(f"unknown: {' '.join(unknown)}; there are: {' '.join(measures)}")
        for measure in map(measures.get, sys.argv[2:] or measures):
            daemon = Daemon("--state-dir", "state", cwd=folder)
            try:
                measure(daemon)
            finally:
                daemon.close()
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
