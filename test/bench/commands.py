"""Commands and their output, through the native routes."""

import base64
import json
import os
import random
import time

from report import CURL, base_url, compare, compare_rates, peak_memory, probe, race, row, timed_ms
from support.system import MIB, resident_bytes

TEXT_BYTES = 256 * MIB


def latencies(daemon, rounds, path="/v1/exec", clients=1, **fields):
    spec = json.dumps({"command": "true", **fields})
    return probe("latency", daemon.address[1], path, spec, rounds, clients)


def delays(daemon, path, folder):
    os.mkfifo(folder / "fifo")
    return probe("delay", daemon.address[1], path, folder / "fifo", 2000)


def make_text(path):
    block = base64.encodebytes(random.Random(1).randbytes(MIB))
    path.write_bytes((block * (TEXT_BYTES // len(block) + 1))[:TEXT_BYTES])
    os.sync()


def through_cat(command):
    return ["sh", "-c", f"{command} | cat >/dev/null"]


def latency(daemon, folder):
    compare("/v1/exec of true; bare spawn", *latencies(daemon, 2000), 1.3)
    compare_rates("  16 at once; the same spawns", *latencies(daemon, 11, clients=16), 0.75)
    compare("  alone again, after those 10,800", *latencies(daemon, 2000), 1.3)


def delay(daemon, folder):
    times = delays(daemon, "/v1/exec?format=ndjson", folder)
    compare("from a write to the client; a pipe", *times, 3)


def session(daemon, folder):
    name = daemon.post("/v1/sessions").json(201)["id"]
    compare("a session's run of true; bare spawn", *latencies(daemon, 2000, session=name), 2.5)


def keystroke(daemon, folder):
    path = daemon.spawn({"command": "stty raw -echo; echo; exec cat", "pty": {}})
    daemon.read_until(path, "\n")
    echoes = probe("echo", daemon.address[1], 20_000, f"{path}/attach?offset=1")
    compare("a keystroke's echo; bare relay", *echoes, 1.5)


def confined(daemon, folder):
    fields = {"seccomp": "default", "capabilities": [], "network": "none"}
    fields["limits"] = {"memory_bytes": 256 * MIB, "cpus": 1, "pids": 100}
    name = "true, fully confined; bare spawn"
    reply = daemon.post("/v1/exec", {"command": "true", **fields})
    if reply.status == 200:
        compare(name, *latencies(daemon, 2000, **fields), 2)
    else:
        row(name, "-", goal=reply.json(501)["message"], met=False)


def output(daemon, folder):
    def fetch():
        assert int(timed_ms(*curl, f"{base_url(daemon)}/v1/exec?format={name}")[1]) >= TEXT_BYTES

    make_text(folder / "text")
    spec = json.dumps({"argv": ["cat", str(folder / "text")]})
    curl = [*CURL, "-o", "/dev/null", "-w", "%{size_download}", "-d", spec]
    for name, limit in (("raw", 1.5), ("ndjson", 3)):
        floor = through_cat(f"cat '{folder}/text'")
        race(f"256 MiB of base64 as {name}; | cat", fetch, floor, limit, 15)


def stalled(daemon, folder):
    idle = resident_bytes(daemon.pid)
    starter = daemon.post("/v1/exec", {"command": "yes"}, format="ndjson")
    follower = daemon.get(daemon.spawn("yes") + "/output", follow="true")
    time.sleep(5)
    peak_memory("peak resident, stalled readers", daemon, idle, 16 * MIB)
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


def requests(daemon, folder):
    quiet = round_trips_ms(daemon)
    compare("a 400, head and body sent apart; /ping", round_trips_ms(daemon, b"{}"), quiet, 10)
    daemon.spawn("yes")
    compare("/ping during yes; when quiet", round_trips_ms(daemon), quiet, 20)
