"""What scripts/test-packages has left in dist."""

import re
import subprocess

from support.schema import ROOT

VERSION = re.search(r"AC_INIT\(\[execd\], \[(.*?)\]", (ROOT / "configure.ac").read_text())[1]


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def artifact(name):
    path = ROOT / "dist" / name
    assert path.exists(), f"scripts/test-packages makes dist/{name}"
    return path
