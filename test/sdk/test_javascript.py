"""The official `@alibaba-group/opensandbox` package. The checks are in js/opensandbox."""

import subprocess

import pytest

from support.node import node
from support.system import PATIENCE

pytestmark = pytest.mark.slow


def run_checks(folder, *args):
    """Gives their report: the name of each check as it begins, then an error or `done`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with node("opensandbox/main.cjs", *args, cwd=folder, **options) as process:
        try:
            return process.communicate(timeout=2 * PATIENCE)[0]
        except subprocess.TimeoutExpired:
            process.kill()
            return f"{process.communicate()[0]}timed out"


def test_every_public_method(domain, tmp_path):
    report = run_checks(tmp_path, domain)
    assert report.endswith("\ndone\n"), report


@pytest.mark.root
def test_owners_and_identities(domain, tmp_path):
    report = run_checks(tmp_path, domain, "identity")
    assert report.endswith("\ndone\n"), report
