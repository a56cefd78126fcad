"""The file routes, beside nginx, find and grep."""

import base64
import json
import os
import random
import shutil

from report import QUIET_CURL, base_url, peak_memory, race, timed_ms
from support.files import file_url, url
from support.services import nginx
from support.system import MIB, resident_bytes


def make_large(folder):
    with (folder / "large").open("wb") as file:
        file.writelines([random.Random(1).randbytes(MIB)] * 1024)
    os.sync()
    return folder / "large"


def find_command(tree):
    return ["find", tree, "-fprintf", "/dev/null", "%p %y %s %m %U %G %T@ %l\n"]


def transfers(base, folder):
    ours = base + file_url(folder)
    make_large(folder)
    (folder / "small").write_bytes(b"x" * 1024)

    def clear():
        shutil.rmtree(folder / "up", ignore_errors=True)
        os.sync()

    with nginx(folder) as port:
        theirs = f"http://127.0.0.1:{port}"
        race("1 GiB down; nginx", *([*QUIET_CURL, f"{at}/large"] for at in (ours, theirs)), 1.1)
        for name, source, target, limit in (
            ("1 GiB up; nginx", "large", "large", 1.1),
            ("1,000 uploads of 1 KiB; nginx", "small", "[1-1000]", 1.5),
        ):
            commands = (
                [*QUIET_CURL, "-T", folder / source, f"{at}/up/{target}"] for at in (ours, theirs)
            )
            race(name, *commands, limit, between=clear)
    clear()
    (folder / "large").unlink()


def make_tree(root, folders, files):
    """Files of about 4 KiB, with a match in one of a hundred."""
    text = base64.encodebytes(random.Random(1).randbytes(MIB))
    for outer in range(folders):
        (root / f"folder-{outer}").mkdir(parents=True)
        for inner in range(files):
            start = (outer * files + inner) * 77 % (len(text) - 4096)
            content = text[start : start + 4096] + (b"needle here\n" if inner % 100 == 0 else b"")
            (root / f"folder-{outer}/file-{inner}.txt").write_bytes(content)
    os.sync()


def walks(base, folder):
    make_tree(folder / "tree", 100, 500)
    race(
        "listing 50,000 files; find -printf",
        [*QUIET_CURL, base + url("dirs", folder / "tree") + "?depth=0"],
        find_command(folder / "tree"),
        1.2,
    )
    search = [*QUIET_CURL, base + url("grep", folder / "tree") + "?pattern=needle+here"]
    race(
        "grep in them, 200 MB; grep -rnF",
        search,
        ["grep", "-rnF", "needle here", folder / "tree"],
        1.5,
    )

    (folder / "flat").mkdir()
    for number in range(500_000):
        os.link(
            folder / f"tree/folder-{number % 100}/file-1.txt", folder / f"flat/file-{number}.txt"
        )
    size = timed_ms(*QUIET_CURL, "-w", "%{size_download}", base + url("dirs", folder / "flat"))[1]
    assert int(size) > 500_000 * 100


def files(daemon, folder):
    base = base_url(daemon)
    idle = resident_bytes(daemon.pid)
    transfers(base, folder)
    walks(base, folder)
    peak_memory("peak resident, with 500,000 listed", daemon, idle, 16 * MIB)


def snapshots(daemon, folder):
    base, tree = f"{base_url(daemon)}/v1/snapshots", folder / "tree"
    make_tree(tree, 40, 500)
    archive = folder / "floor.tar.gz"
    idle = resident_bytes(daemon.pid)

    def clear():
        daemon.delete("/v1/snapshots/timed").close()
        os.sync()

    ours = [*QUIET_CURL, base, "-d", json.dumps({"name": "timed", "path": str(tree)})]
    tar = ["tar", "-I", "gzip -1", "-f", archive, "-C", tree]
    race("snapshot of 20,000 files; tar, gzip -1", ours, [*tar, "-c", "."], 1.2, 5, clear)
    daemon.post("/v1/snapshots", {"name": "kept", "path": str(tree)}).json(201)
    ours = [*QUIET_CURL, "-X", "POST", f"{base}/kept/restore"]
    race("restoring it over them; tar -x", ours, [*tar, "-x"], 1.2, 5, os.sync)
    peak_memory("  peak resident", daemon, idle, idle + 3 * MIB)
