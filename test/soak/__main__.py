"""Mixed work from unruly clients, after which the daemon must hold what it held before.

"Before" is at rest after one calm round of each kind of work, which makes what is made on
first use, but is no load: a heap that only keeps its peak fails.
"""

import collections
import contextlib
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support.containers import Container
from support.network import network_of
from support.system import MIB, eventually, status

from . import corpus, vitals
from .echo import echo_service
from .mischief import STALL_TIMEOUT_SECONDS, Unruly
from .work import KINDS, Worker

SEED = os.environ.get("TEST_SEED", "1")
CLIENTS = 64
TCP = ("127.0.0.1", 44772)
# The history outlives a reset, and fills its 1 MiB. The rest is for holes in the heap.
SLACK_BYTES = 2 * MIB


def make_worker(container, number, service_port, **options):
    # Two generators, so that the work does not depend on how many connections it takes.
    luck, rng = (random.Random(f"{SEED} {number} {use}") for use in ("luck", "work"))
    client = Unruly(TCP if number % 4 else container.address, luck)
    return Worker(f"client{number}", client, rng, service_port, **options)


def warm_up(container, service_port):
    # Large enough to spill, and to touch the daemon's fixed buffers.
    worker = make_worker(container, CLIENTS, service_port, sizes=(22, 22))
    worker.client = worker.calm
    for work in KINDS:
        worker.do(work)


def soak(workers, seconds):
    failed = threading.Event()
    deadline = time.monotonic() + seconds

    def keep_working(worker):
        try:
            while time.monotonic() < deadline and not failed.is_set():
                worker.do(worker.rng.choice(KINDS))
        except Exception as error:
            failed.set()
            error.add_note(f"in {worker.work.__name__} {worker.id}, with TEST_SEED={SEED}")
            raise
        finally:
            worker.client.hang_up()

    with ThreadPoolExecutor(len(workers)) as pool:
        outcomes = [pool.submit(keep_working, worker) for worker in workers]
    if errors := [each.exception() for each in outcomes if each.exception()]:
        raise ExceptionGroup("clients failed", errors)


def listed(counts):
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))


def summarize(workers, before, after, peak_bytes):
    """Returns what is wrong."""
    checked = sum((worker.checked for worker in workers), collections.Counter())
    tricks = sum((worker.client.tricks for worker in workers), collections.Counter())
    done, abandoned, size = (
        sum(getattr(worker, count) for worker in workers)
        for count in ("serial", "abandoned", "checked_bytes")
    )
    print(f"work         {done:,} pieces from {len(workers)} clients, {abandoned:,} abandoned")
    print(f"hashed       {checked.total():,} outputs, {size // MIB:,} MiB: {listed(checked)}")
    print(f"mischief     {listed(tricks)}")
    print(f"descriptors  {before.descriptors.total()} -> {after.descriptors.total()}")
    print(f"processes    {before.processes} -> {after.processes}")
    print(
        f"memory       {before.memory_bytes >> 10:,} -> {after.memory_bytes >> 10:,} KiB,"
        f" with {SLACK_BYTES >> 10:,} of slack; resident at most {peak_bytes >> 10:,}"
    )
    faults = [f"no {work.__name__} was completed" for work in KINDS if not checked[work.__name__]]
    if after != before:
        faults.append(f"it held {before}, and now holds {after}")
    if after.memory_bytes > before.memory_bytes + SLACK_BYTES:
        faults.append("memory has not returned")
    return faults


def main(seconds):
    timeout_ms = STALL_TIMEOUT_SECONDS * 1000
    flags = ["--listen", "{}:{}".format(*TCP)]
    flags += ["--stall-timeout-ms", timeout_ms, "--header-timeout-ms", timeout_ms]
    with (
        contextlib.closing(
            Container(*flags, files=corpus.FILES, memory=128 * MIB, pids=1024)
        ) as container,
        network_of(container.pid),
        echo_service() as service_port,
    ):
        fresh = vitals.measure(container.pid)
        warm_up(container, service_port)
        before = vitals.at_rest(container, fresh)
        workers = [make_worker(container, number, service_port) for number in range(CLIENTS)]
        soak(workers, seconds)
        # Before the reset, which would hide a command that has lost its client and hangs.
        eventually(lambda: container.get("/v1/status").json()["running"] == 0)
        after = vitals.at_rest(container, fresh)
        faults = summarize(workers, before, after, status(container.pid, "VmHWM") * 1024)
    return "\n".join(faults) or None


sys.exit(main(int(sys.argv[1])))
