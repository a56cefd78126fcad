"""Building from sources the usual way, outside the checkout. Unoptimised, to save time."""

import os

from artifacts import VERSION, output

from support.schema import ROOT


def make(folder, *arguments):
    output("make", "-C", folder, f"-j{os.cpu_count()}", *arguments)


def check_installed(start, prefix):
    assert start(binary=prefix / "bin/execd").run("echo $((6 * 7))")["stdout"] == "42\n"
    assert r"\-\-access\-token" in (prefix / "share/man/man8/execd.8").read_text()


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def test_dist_tarball(start, tmp_path):
    """Also what `make distcheck` asks of it, which would take a build of its own."""
    name = f"execd-{VERSION}"
    make(ROOT / "build/static", "dist")
    output("tar", "-xf", ROOT / f"build/static/{name}.tar.gz", "-C", tmp_path)
    source, build, prefix = tmp_path / name, tmp_path / "build", tmp_path / "prefix"
    shipped = {path: path.stat().st_mtime_ns for path in files_in(source)}
    build.mkdir()
    output(source / "configure", f"--prefix={prefix}", "CFLAGS=-O0", cwd=build)
    # It builds every unit test. The others take long unoptimised, and have run in other builds.
    make(build, "check", "TESTS=test/unit/base_test")
    make(build, "install")
    check_installed(start, prefix)

    make(build, "dist")
    (build / f"{name}.tar.gz").unlink()
    make(build, "uninstall")
    make(build, "distclean")
    assert files_in(prefix) + files_in(build) == []
    assert {path: path.stat().st_mtime_ns for path in files_in(source)} == shipped


def test_clone(start, tmp_path):
    """It builds the last commit, and not the working tree."""
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    output("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    output("autoreconf", "-i", cwd=clone)
    output("./configure", f"--prefix={prefix}", "CFLAGS=-O0", cwd=clone)
    make(clone, "install")
    check_installed(start, prefix)
    assert output("git", "status", "--porcelain", cwd=clone) == ""
