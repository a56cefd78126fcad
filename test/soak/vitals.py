"""What the daemon holds, as the kernel tells it from outside the container."""

import collections
import dataclasses
import re

from support.system import descendants, eventually, open_files, spilled_bytes, status


@dataclasses.dataclass
class Vitals:
    descriptors: collections.Counter
    processes: int
    threads: int
    spilled_bytes: int
    # Anonymous only: the pages of its program come and go with the page cache.
    memory_bytes: int = dataclasses.field(compare=False)


def descriptors(pid):
    """By what they lead to, less the inode's number."""
    return collections.Counter(re.sub(r"\d+", "N", target) for target in open_files(pid))


def measure(pid):
    return Vitals(
        descriptors(pid),
        1 + len(descendants(pid)),
        status(pid, "Threads"),
        spilled_bytes(pid),
        (status(pid, "RssAnon") + status(pid, "RssShmem")) * 1024,
    )


def at_rest(container, fresh):
    """After a reset, once the daemon has only what it keeps for good.

    That is one keeper with its socket, and one file thread, more than when it was `fresh`.
    """

    def resting():
        now = measure(container.pid)
        sockets = now.descriptors["socket:[N]"] - fresh.descriptors["socket:[N]"]
        return (now.processes, now.threads, sockets) == (2, 2, 1)

    container.post("/v1/reset").bytes(204)
    # A reset may have cost the waiting keeper its life.
    container.run("true")
    container.post("/v1/reset").bytes(204)
    try:
        eventually(resting)
    except AssertionError:
        raise AssertionError(
            f"the daemon does not come to rest: {measure(container.pid)}"
        ) from None
    return measure(container.pid)
