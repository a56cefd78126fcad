"""The proxy and /ping, beside one nginx process; the list of ports, and waiting for one."""

import re
import resource
import socket
import subprocess
import time
from statistics import median

from report import QUIET_CURL, base_url, compare, compare_rates, ms, p99, peak_memory, race, row
from support.services import nginx, reserved_port
from support.system import MIB, descriptors, resident_bytes

PROXY = (
    'location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; }'
)
UPSTREAM = "upstream app { server 127.0.0.1:%d; keepalive 32; keepalive_requests 100000000; }"


def wrk(url):
    """Returns the requests of two seconds."""
    report = subprocess.check_output(["wrk", "-t1", "-c32", "-d2s", url], text=True)
    assert "Non-2xx" not in report, report
    assert "Socket errors" not in report, report
    return int(re.search(r"(\d+) requests in", report)[1])


def rates(name, ours, theirs):
    figures, floors = zip(*((wrk(ours), wrk(theirs)) for _ in range(7)), strict=True)
    compare_rates(name, *([2000 / count for count in side] for side in (figures, floors)), 0.8)
    return sum(figures)


def proxy(daemon, folder):
    base = base_url(daemon)
    for name in ("app", "front"):
        (folder / name).mkdir(parents=True)
    with (folder / "app/large").open("wb") as file:
        file.truncate(1024 * MIB)
    with (
        nginx(folder / "app", "location = /ping { return 200; }") as app,
        nginx(folder / "front", PROXY, UPSTREAM % app) as front,
    ):
        idle, before = resident_bytes(daemon.pid), descriptors(daemon.pid)
        rates("/ping; nginx", f"{base}/ping", f"http://127.0.0.1:{app}/ping")
        ours, theirs = f"{base}/proxy/{app}", f"http://127.0.0.1:{front}"
        count = rates("proxied requests; nginx", f"{ours}/ping", f"{theirs}/ping")
        time.sleep(1.5)
        left = descriptors(daemon.pid) - before
        row(
            f"descriptors left after {count:,}", str(left), "0", None, "0", count > 1e5 and not left
        )
        fetches = ([*QUIET_CURL, f"{at}/large"] for at in (ours, theirs))
        race("1 GiB through the proxy; nginx", *fetches, rounds=5)
        peak_memory("  peak resident", daemon, idle, idle + 2 * MIB)


def wait_ms(daemon, number):
    with reserved_port() as port:
        waiting = daemon.send("GET", f"/v1/ports/{port}", wait_ms=5000)
        time.sleep(0.02 + number % 17 / 1000)
        with socket.create_server(("127.0.0.1", port), reuse_port=True):
            start = time.perf_counter()
            assert b"true" in waiting.getresponse().read()
            return (time.perf_counter() - start) * 1000


def listing_ms(daemon):
    start = time.perf_counter()
    daemon.get("/v1/ports", checked=False).bytes()
    return (time.perf_counter() - start) * 1000


def ports(daemon, folder):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        quiet = [listing_ms(daemon) for _ in range(50)]
        held = [
            (socket.create_connection(server.getsockname()), server.accept()[0])
            for _ in range(5000)
        ]
        compare(
            "listing with 10,000 connected; with none",
            [listing_ms(daemon) for _ in range(50)],
            quiet,
        )
        for pair in held:
            for sock in pair:
                sock.close()
    times = [wait_ms(daemon, number) for number in range(200)]
    name, slow = "from a port's opening to ready", p99(times)
    row(name, ms(median(times)), goal="p99 25 ms", met=slow <= 25, tails=(ms(slow), ""))
