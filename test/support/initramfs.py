"""What a guest boots: Debian's cloud kernel, and an archive of its root folder."""

import lzma
import os
import re
import subprocess
from pathlib import Path

from .rootfs import BUSYBOX

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "execd"
KERNEL_PACKAGE = CACHE / "guest-kernel"


def kernel():
    found = list(KERNEL_PACKAGE.glob("boot/vmlinuz-*"))
    assert found, "scripts/deps platform unpacks the guest's kernel"
    return found[0]


def modules(*names):
    """Maps these modules and those that they need to their contents, in the order of loading."""
    paths = {
        path.name.partition(".")[0].replace("-", "_"): path
        for path in KERNEL_PACKAGE.rglob("*.ko*")
    }
    ordered = {}

    def add(name):
        # One that has no file is built in.
        path = paths.get(name.replace("-", "_"))
        if path and name not in ordered:
            content = path.read_bytes()
            if path.suffix == ".xz":
                content = lzma.decompress(content)
            for needed in re.search(rb"\0depends=([^\0]*)", content)[1].decode().split(","):
                add(needed)
            ordered[name] = content

    for name in names:
        add(name)
    return ordered


def pack(root, archive):
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    with archive.open("wb") as output:
        subprocess.run(
            [BUSYBOX, "cpio", "-o", "-H", "newc"],
            input=names.encode(),
            stdout=output,
            stderr=subprocess.PIPE,
            cwd=root,
            check=True,
        )
