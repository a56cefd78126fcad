"""The bytes that the work moves about: slices of two files, which the container has too."""

import dataclasses
import hashlib
import random

from support.system import MIB

SIZE = 4 * MIB
LINE_BYTES = 64


def line(number):
    # With characters of two to four bytes, for reads to split, and some that JSON must escape.
    start = f'{number:06} é名😀"\\\t'.encode()
    return (start + hashlib.sha256(start).hexdigest().encode())[: LINE_BYTES - 1] + b"\n"


FILES = {
    "/data/binary": random.Random(0).randbytes(SIZE),
    "/data/text": b"".join(map(line, range(SIZE // LINE_BYTES))),
}


@dataclasses.dataclass
class Slice:
    path: str
    start: int
    size: int

    @property
    def data(self):
        return FILES[self.path][self.start : self.start + self.size]

    @property
    def command(self):
        """Prints it."""
        part = f"skip={self.start} count={self.size} iflag=skip_bytes,count_bytes"
        return f"dd if={self.path} bs=50000 {part} status=none"


def digest(data):
    return hashlib.sha256(data).hexdigest()
