"""The cross build, under qemu-user. It runs no command: for that the daemon executes itself."""

from artifacts import output

from support.schema import ROOT

BUILD = ROOT / "build/aarch64"
ELF_AARCH64 = 183


def test_builds_filters_and_serves(start, tmp_path):
    output(ROOT / "scripts/build-aarch64", "CFLAGS=-O0")
    assert int.from_bytes((BUILD / "execd").read_bytes()[18:20], "little") == ELF_AARCH64
    qemu = ["qemu-aarch64", "-L", output(ROOT / "scripts/aarch64-sysroot").strip()]

    # This runs the compiled seccomp filters, for every call of the architecture.
    output("make", "-C", BUILD, "test/unit/filter_test")
    output(*qemu, BUILD / "test/unit/filter_test")

    daemon = start(wrapper=qemu, binary=BUILD / "execd")
    assert daemon.get("/ping").status == 200
    content = bytes(range(256)) * 4096
    path = tmp_path / "grüße"
    url = f"/v1/files{tmp_path}/gr%C3%BC%C3%9Fe"
    daemon.put(url, content).json(201)
    assert path.read_bytes() == content
    assert daemon.get(url).bytes() == content
