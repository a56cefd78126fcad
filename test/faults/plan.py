"""The test's end of the plan in plan.c."""

import ctypes
import mmap
import re
import subprocess
from pathlib import Path


class Plan(ctypes.Structure):
    _fields_ = (
        ("trial", ctypes.c_uint32),
        ("rounds", ctypes.c_uint32),
        ("shortage", ctypes.c_uint32),
        ("claimed", ctypes.c_uint32),
        ("fired", ctypes.c_uint32),
        ("story", ctypes.c_char * 4096),
    )

    @classmethod
    def open(cls, path):
        with open(path, "r+b") as file:
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def arm(self, trial):
        self.fired = self.claimed = 0
        self.trial = trial

    def disarm(self):
        self.trial = 0

    def fault(self):
        """The one of this trial, or None."""
        return Fault(self.story.decode()) if self.fired else None


class Fault:
    def __init__(self, story):
        head, *frames = story.splitlines()
        self.program, self.call = head.split()
        self.refused = False
        # Each is an offset, and the path of a library or nothing.
        self.frames = [frame.partition(" ")[::2] for frame in frames]

    def names(self):
        """The call, the program, and the library that has made the call, as in "libz"."""
        return self.call, self.program, re.match(r"[a-z]*", Path(self.frames[0][1]).name)[0]

    def describe(self, binary):
        lines = [f"{self.call} failed in {self.program}"]
        for offset, library in self.frames:
            if library:
                lines.append(f"{library}+{offset}")
            else:
                lookup = ["addr2line", "-fips", "-e", binary, offset]
                lines += subprocess.check_output(lookup, text=True).splitlines()
        return "\n    ".join(lines)
