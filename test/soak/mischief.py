"""Clients whose connections stall, half-close and vanish, at a byte chosen beforehand."""

import collections
import contextlib
import socket
import struct
import time

from support.client import Client

# Short enough to pass within a short soak, and longer than a busy machine starves a client.
STALL_TIMEOUT_SECONDS = 20
LONGEST_STALL_SECONDS = 1.5
ODDS = {None: 50, "stall": 12, "half-close": 14, "cut short": 5, "close": 8, "reset": 8, "hang": 3}


class Gone(Exception):
    """The client has left on purpose."""


class Wire(socket.socket):
    def __init__(self, sock, owner, trick):
        timeout = sock.gettimeout()
        super().__init__(fileno=sock.detach())
        self.settimeout(timeout)
        self.owner, self.trick = owner, trick
        # Evenly over the magnitudes, so heads get their share. It counts both directions.
        self.fuse = int(2 ** owner.luck.uniform(3, 19))
        self.stall_seconds = owner.luck.uniform(0, LONGEST_STALL_SECONDS)
        self.half_closes = trick == "half-close"
        if self.half_closes:
            self.trick = None

    def play(self):
        trick, self.trick = self.trick, None
        self.owner.tricks[trick] += 1
        if trick == "stall":
            time.sleep(self.stall_seconds)
            return
        if trick == "cut short":
            with contextlib.suppress(ConnectionError):
                self.shutdown(socket.SHUT_WR)
                super().recv(1)
        elif trick == "reset":
            self.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        left = socket.socket(fileno=self.detach())
        if trick == "hang":
            self.owner.hung = (left, time.monotonic() + STALL_TIMEOUT_SECONDS + 3)
        else:
            left.close()
        raise Gone

    def sendall(self, data):
        if self.trick and len(data) > self.fuse:
            super().sendall(data[: self.fuse])
            data = data[self.fuse :]
            self.play()
        self.fuse -= len(data)
        super().sendall(data)

    def recv_into(self, buffer):
        if self.half_closes:
            self.half_closes = False
            self.owner.tricks["half-close"] += 1
            self.shutdown(socket.SHUT_WR)
        if self.trick and self.fuse <= 0:
            self.play()
        count = super().recv_into(buffer, min(len(buffer), self.fuse) if self.trick else 0)
        self.fuse -= count
        return count


class Unruly(Client):
    """Any call may raise Gone. `calm` makes the same calls without mischief.

    Replies are not checked against the OpenAPI file, which would leave the daemon idle.
    """

    def __init__(self, address, luck, odds=ODDS):
        super().__init__(address)
        self.luck, self.odds = luck, odds
        self.tricks = collections.Counter()
        self.hung = None
        self.calm = Unruly(address, luck, {None: 1}) if len(odds) > 1 else self

    def connect(self, upgrades=False):
        if self.hung and time.monotonic() > self.hung[1]:
            self.hang_up()
        (trick,) = self.luck.choices(list(self.odds), list(self.odds.values()))
        # One hung connection a client bounds the load. A WebSocket ends with its input.
        if (trick == "hang" and self.hung) or (trick == "half-close" and upgrades):
            trick = "close"
        return Wire(super().connect(), self, trick)

    def hang_up(self):
        if self.hung:
            self.hung[0].close()
        self.hung = None

    def request(self, method, path, /, body=None, headers=None, **query):
        return super().request(method, path, body, headers, checked=False, **query)
