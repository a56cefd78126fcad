"""The check of includes that scripts/lint runs can fail, under the real page's rule."""

import subprocess
import sys

import pytest

from support.schema import ROOT

PAGE = "docs/architecture.md"


@pytest.fixture
def check(tmp_path):
    """Checks a tree of the project's sources, emptied, with the given files laid over it."""

    def run(files):
        sources = [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("include/**/*.h")]
        tree = {str(path.relative_to(ROOT)): "" for path in sources}
        for name, text in {**tree, PAGE: (ROOT / PAGE).read_text(), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        command = [sys.executable, ROOT / "scripts/check_includes.py", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == bool(done.stderr)
        return done.stderr

    return run


def test_what_the_page_allows_passes(check):
    text = """
        #include <stdio.h>
        #include "internal.h"
        #include "execd/base/buf.h" /* through api */
        /* #include "execd/api/mcp/mcp.h" */
    """
    assert check({"src/api/v1/new.c": text}) == ""


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("src/fs/new.c", '#include "execd/http/url.h"', "fs may not include http"),
        ("src/fs/new.c", "#include <execd/process/log.h>", "fs may not include process"),
        ("include/execd/base/new.h", '#include "../fs/fs.h"', "base may not include fs"),
        ("src/api/new.c", '#include "v1/internal.h"', "api may not include api/v1"),
        ("src/api/v1/new.c", '#include "../mcp/clip.h"', "api/v1 may not include api/mcp"),
        ("src/fs/new.c", '#include "execd/base/../http/url.h"', "fs may not include http"),
        ("src/fs/new.c", '#include "src/http/conn.h"', "fs may not include http"),
        ("src/fs/new.c", ' # /**/ inc\\\nlude "../http/conn.h"', "fs may not include http"),
        ("src/api/new.c", '#include "../http/conn.h"', "private to src/http"),
        ("include/execd/http/new.h", '#include "src/http/conn.h"', "private to src/http"),
        ("src/fs/new.c", f'#include "{PAGE}"', "no header of"),
        ("src/fs/new.c", "#include <../elsewhere/conn.h>", "leads to no file"),
        ("src/fs/new.c", "#include HEADER", "plain name"),
        ("src/api/v2/new.c", "", "has no row"),
    ],
)
def test_faults_are_found(check, name, text, fault):
    (line,) = check({name: text}).splitlines()
    assert line.startswith(name)
    assert fault in line


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("| `fs` | `confine` |", "| `fs` | `base` |", "fs may not include confine"),
        ("| `base` | |", "| `base` | `fs` |", "no row below it"),
        ("| `base` | |", "| `base`, `gone` | |", "no src/gone"),
        ("May include", "Uses", "no table"),
    ],
)
def test_the_rule_is_the_pages(check, old, new, fault):
    page = (ROOT / PAGE).read_text().replace(old, new)
    assert fault in check({PAGE: page, "src/fs/new.c": '#include "execd/confine/policy.h"'})
