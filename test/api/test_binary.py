"""The default build is hardened."""

import subprocess
from pathlib import Path

from support.daemon import BINARY


def test_hardening():
    described = subprocess.check_output(["readelf", "-W", "-l", "-d", BINARY], text=True)
    for sign in ("PIE", "GNU_RELRO", "BIND_NOW"):
        assert sign in described
    (stack,) = (line for line in described.splitlines() if "GNU_STACK" in line)
    assert " RW " in stack
    # The release has lost its symbols; the build that it was stripped from has them.
    unstripped = BINARY if "INTERP" in described else Path(BINARY).parents[1] / "build/static/execd"
    assert "__stack_chk_fail" in subprocess.check_output(["nm", unstripped], text=True)
