"""Reaches the loopback of a container, which has no other network."""

import contextlib
import ctypes
import os

CLONE_NEWNET = 0x40000000


def enter(namespace):
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def network_of(pid):
    """Moves this thread, and those that it starts meanwhile. A socket stays where it was made."""
    with open("/proc/thread-self/ns/net") as own, open(f"/proc/{pid}/ns/net") as other:
        enter(other)
        try:
            yield
        finally:
            enter(own)
