"""The cross build, under qemu-user. It runs no command: for that the daemon executes itself."""

import os
import shlex

from artifacts import output

from support.schema import ROOT

BUILD = ROOT / "build/aarch64"
ELF_AARCH64 = 183


def test_builds_passes_the_unit_tests_and_serves(start, tmp_path):
    output(ROOT / "scripts/build-aarch64", "CFLAGS=-O0")
    assert int.from_bytes((BUILD / "execd").read_bytes()[18:20], "little") == ELF_AARCH64
    qemu = ["qemu-aarch64", "-L", output(ROOT / "scripts/aarch64-sysroot").strip()]

    # One of them runs the compiled seccomp filters, for every call of this architecture.
    runner = f"LOG_COMPILER={shlex.join(qemu)}"
    report = output("make", "-C", BUILD, f"-j{os.cpu_count()}", "check", runner, "VERBOSE=1")
    assert "PASS: test/unit/filter_test" in report

    daemon = start(wrapper=qemu, binary=BUILD / "execd")
    assert daemon.get("/ping").status == 200
    content = bytes(range(256)) * 4096
    path = tmp_path / "grüße"
    url = f"/v1/files{tmp_path}/gr%C3%BC%C3%9Fe"
    daemon.put(url, content).json(201)
    assert path.read_bytes() == content
    assert daemon.get(url).bytes() == content
