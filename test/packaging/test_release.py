"""The release tarball, and its binary alone in other systems' roots."""

import platform
import re

import pytest
from artifacts import VERSION, artifact, output

from support.schema import ROOT

NAME = f"execd-{VERSION}-linux-{platform.machine()}"


@pytest.fixture
def release(tmp_path):
    output("tar", "-xf", artifact(f"{NAME}.tar.gz"), "-C", tmp_path)
    return tmp_path / NAME


def test_checksums(release):
    outer = output("sha256sum", "-c", f"{NAME}.tar.gz.sha256", cwd=ROOT / "dist")
    assert outer == f"{NAME}.tar.gz: OK\n"
    assert "execd: OK\n" in output("sha256sum", "-c", "SHA256SUMS", cwd=release)


def test_every_linked_library_has_its_notice(release):
    _, *parts = re.split(r"(?m)^======== (\S+).* ========$", (release / "NOTICES").read_text())
    notices = dict(zip(parts[::2], parts[1::2], strict=True))
    makefile = (ROOT / "build/static/Makefile").read_text()
    linked = re.findall(r" -l([a-z]+)", re.search(r"(?m)^DEPS_LIBS =.*", makefile)[0])
    assert "seccomp" in linked
    for library in [*linked, "llhttp", "musl", "gcc"]:
        (title,) = [name for name in notices if re.match(f"(lib|node-)?{library}", name)]
        assert "Copyright" in notices[title]
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices["libseccomp"]


@pytest.mark.parametrize("system", ["busybox", "debian"])
def test_binary_alone_runs_commands(sandbox, release, debian, system):
    base = debian if system == "debian" else None
    box = sandbox("/execd", base=base, files={"/execd": release / "execd"})
    api = box.api("127.0.0.1")
    result = api.run("test -f /etc/debian_version && echo debian || echo busybox; exit 3")
    assert (result["stdout"], result["exit_code"]) == (f"{system}\n", 3)
    assert api.run({"command": "id -un", "user": "nobody"})["stdout"] == "nobody\n"
