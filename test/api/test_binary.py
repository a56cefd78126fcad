"""The default build is hardened."""

import subprocess

from support.daemon import BINARY


def test_hardening():
    described = subprocess.check_output(["readelf", "-W", "-l", "-d", "-s", BINARY], text=True)
    for sign in ("PIE", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail"):
        assert sign in described
    (stack,) = (line for line in described.splitlines() if "GNU_STACK" in line)
    assert " RW " in stack
