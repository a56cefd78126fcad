"""The proxy and /ping, beside one nginx process; the list of ports, and waiting for one."""

import re
import resource
import socket
import subprocess
import time
from statistics import median

from report import CURL, compare, row, timed_ms
from support.services import nginx, reserved_port
from support.system import MIB, descriptors, resident_bytes, status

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
    figure, floor = median(figures) / 2, median(floors) / 2
    row(name, f"{figure:.0f}/s", f"{floor:.0f}/s", figure / floor, "0.8x", figure >= 0.8 * floor)
    return sum(figures)


def proxy(daemon, folder):
    base = "http://{}:{}".format(*daemon.address)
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
        quiet = [*CURL, "-o", "/dev/null"]
        pairs = [[timed_ms(*quiet, f"{at}/large")[0] for at in (ours, theirs)] for _ in range(5)]
        compare("1 GiB through the proxy; nginx", *zip(*pairs, strict=True))
        peak = status(daemon.pid, "VmHWM") * 1024
        figures = f"{peak / MIB:.1f} MiB", f"{idle / MIB:.1f} MiB"
        row("  peak resident; at start", *figures, None, "+2 MiB", peak < idle + 2 * MIB)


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


def ports(daemon):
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
    times = sorted(wait_ms(daemon, number) for number in range(200))
    figures = f"{times[-3]:.1f} ms", f"{median(times):.1f} ms"
    row("a port opens until ready: p99; median", *figures, None, "25 ms", times[-3] <= 25)
