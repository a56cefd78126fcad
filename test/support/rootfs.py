"""Root file systems for containers and guests, made of the static binary and the host's busybox."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

from .schema import ROOT

STATIC_BINARY = ROOT / "dist/execd"
EXECD = "/execd"
WORKLOAD = "/workload"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
BUSYBOX = Path("/bin/busybox")
ACCOUNTS = {
    "/etc/passwd": (
        "root:x:0:0::/root:/bin/sh\n"
        "user:x:1000:1000::/home/user:/bin/sh\n"
        "nobody:x:65534:65534::/nonexistent:/bin/false\n"
    ),
    "/etc/group": "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
    "/etc/hosts": "127.0.0.1 localhost\n",
}


def make_root(root, files=None, bare=False):
    """`files` maps paths inside to a Path to copy, or to contents; those with #! are executable.

    None leaves a path out.
    """
    assert STATIC_BINARY.exists(), "scripts/build-static makes dist/execd"
    make_folder(root)
    if not bare:
        add_busybox(root)
    for name, source in {EXECD: STATIC_BINARY, **(files or {})}.items():
        if source is not None:
            add_file(root, name, source)


def host_program(name):
    """The `files` that make one of the host's programs work inside, as /usr/bin/NAME."""
    path = shutil.which(name)
    assert path, f"{name} is not installed"
    needed = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
    libraries = re.findall(r"(/\S+) \(0x", needed)
    return {f"/usr/bin/{name}": Path(path), **{library: Path(library) for library in libraries}}


def make_folder(path, mode=0o755):
    """With parents that every user can enter, whatever the umask."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir()
        path.chmod(mode)


def add_file(root, name, source):
    target = root / name.lstrip("/")
    make_folder(target.parent)
    # It may be a link to busybox, which a write would follow.
    target.unlink(missing_ok=True)
    if isinstance(source, Path):
        shutil.copy(source, target)
        return
    content = source.encode() if isinstance(source, str) else source
    target.write_bytes(content)
    target.chmod(0o755 if content.startswith(b"#!") else 0o644)


@functools.cache
def applets():
    return set(subprocess.check_output([BUSYBOX, "--list"], text=True).split()) - {"busybox"}


def add_busybox(root):
    for name, source in {"/bin/busybox": BUSYBOX, **ACCOUNTS}.items():
        add_file(root, name, source)
    for applet in applets():
        (root / "bin" / applet).symlink_to("busybox")
    make_folder(root / "tmp", 0o1777)
    make_folder(root / "root", 0o700)
    make_folder(root / "home/user")
    if os.geteuid() == 0:
        os.chown(root / "home/user", 1000, 1000)
