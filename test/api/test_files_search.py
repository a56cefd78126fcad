"""Listings, globs and grep."""

import os
import random
import re
import subprocess

import pytest

from support.daemon import NO_QUARANTINE
from support.files import populate, url, varied_tree
from support.system import MIB, status

TREE = [
    "a.c",
    "a.h",
    ".hidden",
    "名.c",
    "[x]",
    "src/b.c",
    "src/deep/c.c",
    "src/deep/src/d.txt",
    "lib/src",
]


def listed(daemon, root, **query):
    items = daemon.get(url("dirs", root), **query).json()["items"]
    return [item["path"].removeprefix(f"{root}/") for item in items]


def found(daemon, path, pattern, **query):
    reply = daemon.get(url("grep", path), pattern=pattern, **query).json()
    return [(item["line"], item["text"]) for item in reply["items"]]


def test_listing_is_sorted_depth_first_and_follows_no_link(daemon, tmp_path):
    populate(tmp_path, {"b/z": "", "b/a/f": "", "b.txt": "", "B": "", ".x": ""})
    (tmp_path / "loop").symlink_to(".")
    assert listed(daemon, tmp_path) == [".x", "B", "b", "b.txt", "loop"]
    assert listed(daemon, tmp_path, depth=2) == [".x", "B", "b", "b/a", "b/z", "b.txt", "loop"]
    assert (
        len(listed(daemon, tmp_path, depth=0))
        == len(listed(daemon, tmp_path / "loop", depth=0))
        == 8
    )
    assert "/etc" in [item["path"] for item in daemon.get("/v1/dirs").json()["items"]]


def test_items_are_what_stat_gives(daemon, tmp_path):
    items = daemon.get(url("dirs", varied_tree(tmp_path))).json()["items"]
    names = sorted(os.listdir(tmp_path), key=os.fsencode)
    assert items == [daemon.get(url("stat", tmp_path / name)).json() for name in names]


def test_limit_says_whether_it_cut(daemon, tmp_path):
    populate(tmp_path, {"a": "x\nx", "b": "x"})
    for route, query, total in (("dirs", {}, 2), ("grep", {"pattern": "x"}, 3)):
        for limit in (total - 1, total):
            reply = daemon.get(url(route, tmp_path), limit=limit, **query).json()
            assert (len(reply["items"]), reply["truncated"]) == (limit, limit < total)


def test_listing_needs_a_directory(daemon):
    assert "not a directory" in daemon.get("/v1/dirs/etc/passwd").error(400, "INVALID_ARGUMENT")
    for route, query in (("dirs", {}), ("archive", {}), ("watch", {}), ("grep", {"pattern": "x"})):
        daemon.get(f"/v1/{route}/no/such", **query).error(404, "NOT_FOUND")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"glob": "*.c"}, "a.c src/b.c src/deep/c.c 名.c"),
        ({"glob": "/?.{c,h}"}, "a.c a.h 名.c"),
        ({"glob": "./src/*.c"}, "src/b.c"),
        ({"glob": "src/"}, "src src/deep/src"),
        ({"glob": ["*.c", "!src/**", "*.h"]}, "a.c a.h 名.c"),
        ({"glob": "{*.{h,txt},\\[x],lib/*}"}, "[x] a.h lib/src src/deep/src/d.txt"),
        ({"glob": "*.c", "exclude": ["deep", "[[:alpha:]].c", "!b.c"]}, "src/b.c"),
    ],
)
def test_globs(daemon, tmp_path, query, expected):
    populate(tmp_path, dict.fromkeys(TREE, ""))
    assert listed(daemon, tmp_path, depth=0, **query) == expected.split()


def test_exclude_agrees_with_git(daemon, tmp_path):
    rng, names = random.Random(2), ["a", "b", "ab", "a.c", ".b"]
    paths = {f"{x}/{y}/{z}" for x in names[:3] for y in names[:3] for z in names}
    tree = populate(tmp_path / "tree", dict.fromkeys([*paths, "a.c", "a/.b", "b/a.c"], ""))
    git = ["git", f"--git-dir={tmp_path}/git", f"--work-tree={tree}"]
    subprocess.run([*git, "init", "-q"], check=True)
    parts = [*names, "*", "**", "?", "a*", "*b", "[ab]", "[!a]*", "*.c", "[a-c]?", "\\a"]
    for _ in range(300):
        patterns = [
            rng.choice(["", "", "/", "!"])
            + "/".join(rng.choices(parts, k=rng.randint(1, 3)))
            + rng.choice(["", "", "/"])
            for _ in range(rng.randint(1, 3))
        ]
        kept = subprocess.check_output(
            [*git, "ls-files", "-o", *(f"--exclude={p}" for p in patterns)], cwd=tree, text=True
        )
        items = daemon.get(url("dirs", tree), depth=0, exclude=patterns, checked=False).json()[
            "items"
        ]
        ours = {item["path"].removeprefix(f"{tree}/") for item in items if item["type"] == "file"}
        assert ours == set(kept.split()), patterns


@pytest.mark.parametrize(
    "pattern", ["[a", "{a,b", "a\\", "", "[[:nope:]]", "{a,b}" * 9, "x" * 1025]
)
def test_bad_glob_is_named(daemon, pattern):
    assert "glob: pattern" in daemon.get("/v1/dirs/etc", glob=pattern).error(
        400, "INVALID_ARGUMENT"
    )


def test_glob_cannot_backtrack_for_ever(daemon, tmp_path):
    populate(tmp_path, {"a/" * 60 + "a" * 250: ""})
    assert listed(daemon, tmp_path, depth=0, glob=["*a" * 100 + "b", "**/a/" * 30 + "b"]) == []


def test_trees_deeper_than_path_max(daemon, tmp_path, deep):
    paths = listed(daemon, tmp_path / "deep", depth=0)
    assert (len(paths), paths[200], paths[-1]) == (
        401,
        str(deep.relative_to(tmp_path / "deep")),
        "z",
    )
    assert found(daemon, tmp_path, "needle") == [(1, "needle")]


def test_what_vanishes_during_a_listing_is_left_out(daemon, tmp_path):
    churn = daemon.spawn("while :; do mkdir -p t/{1..9}/{1..9}; touch t/{1..9}/f; rm -r t; done")
    for _ in range(100):
        for route, query in (("dirs", {"depth": 0}), ("grep", {"pattern": "x"})):
            assert (
                "unreadable" not in daemon.get(url(route, tmp_path), checked=False, **query).json()
            )
    daemon.delete(churn).json()


@pytest.mark.slow
def test_folder_too_large_to_hold_comes_whole_and_in_order(start, tmp_path):
    daemon, rng = start(env=NO_QUARANTINE), random.Random(1)
    names = [f"{rng.getrandbits(64):016x}" * 15 for _ in range(60_000)]
    (tmp_path / "f").touch()
    (tmp_path / "big").mkdir()
    for name in names:
        os.link(tmp_path / "f", tmp_path / "big" / name)
    assert listed(daemon, tmp_path / "big", checked=False) == sorted(names)
    assert daemon.delete(url("files", tmp_path / "big"), recursive="true").status == 204


def test_grep_of_real_files(daemon, tmp_path):
    files = {
        "bom": b"\xef\xbb\xbfneedle\r\nno\r\na needle, a needle",
        "latin": b"\n\ncaf\xe9 needle\n",
        "binary": b"needle\0",
        "sub/x.py": "needle",
        "empty": "",
    }
    populate(tmp_path, files)
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to("bom")
    for query in ({}, {"regex": 1, "pattern": "ne+dle"}):
        items = daemon.get(url("grep", tmp_path), **{"pattern": "needle", **query}).json()["items"]
        assert items == [
            {"path": f"{tmp_path}/bom", "line": 1, "text": "needle"},
            {"path": f"{tmp_path}/bom", "line": 3, "text": "a needle, a needle"},
            {"path": f"{tmp_path}/latin", "line": 3, "text": "caf\ufffd needle", "lossy": True},
            {"path": f"{tmp_path}/sub/x.py", "line": 1, "text": "needle"},
        ]
    assert found(daemon, tmp_path / "link", "^needle$", regex=1) == [(1, "needle")]
    assert len(found(daemon, tmp_path, "needle", glob="*.py")) == 1
    assert len(found(daemon, tmp_path, "needle", exclude="sub")) == 3
    assert len(found(daemon, "/proc/self/status", "Name:")) == 1
    daemon.get(url("grep", tmp_path / "fifo"), pattern="x").error(400, "INVALID_ARGUMENT")


@pytest.mark.parametrize(
    ("pattern", "options", "lines"),
    [
        ("a.c", "", [1]),
        ("a.c", "regex", [1, 2]),
        ("A.C", "ignore_case", [1]),
        ("ÜBER", "ignore_case", [3]),
        ("(?i)^[à-ü]b", "regex", [3]),
        ("^.{4} 名$", "regex", [3]),
        (r"\<\w+ber\>", "regex", [3]),
        (r"\d{2}\s[[:upper:]]\x5f", "regex", [4]),
        ("f() {", "", [5]),
        (r"f\(\) {$", "regex", [5]),
        ("^$", "regex", [6]),
    ],
)
def test_patterns(daemon, tmp_path, pattern, options, lines):
    (tmp_path / "f").write_text("a.c\nabc\nüber 名\n42 X_\nf() {\n\n")
    query = dict.fromkeys(options.split(), "true")
    assert [line for line, _ in found(daemon, tmp_path / "f", pattern, **query)] == lines


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("", "1 to 1024"),
        ("x" * 1025, "1 to 1024"),
        ("a\nb", "span lines"),
        ("(a", "( is not closed"),
        ("a)", ") closes nothing"),
        ("[a", "[ is not closed"),
        ("[a-", "[ is not closed"),
        ("[z-a]", "backwards"),
        ("a{3,1}", "backwards"),
        ("*a", "nothing to repeat"),
        ("a\\", "backslash"),
        (r"(a)\1", "backreferences"),
        (r"\p{L}", "unknown escape"),
        ("(?=a)", "only (?:"),
        ("a{255}{255}{255}", "too large"),
        ("(" * 500, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_pattern_says_why(daemon, pattern, words):
    assert words in daemon.get("/v1/grep/etc/passwd", pattern=pattern, regex=1).error(
        400, "INVALID_ARGUMENT"
    )


def test_carriage_return_is_found_only_when_spelt_out(daemon, tmp_path):
    (tmp_path / "f").write_bytes(b"unix\ndos\r\n")
    for pattern in (r"\r", r"s\r$", r"[\x01-\x1f]$", r"^.{3}\r?$"):
        assert found(daemon, tmp_path / "f", pattern, regex=1) == [(2, "dos")]
    for pattern in (r"\s$", "[^a-z]", r"\B$"):
        assert found(daemon, tmp_path / "f", pattern, regex=1) == []


def random_regex(rng, depth=0):
    def piece():
        if rng.random() < 0.15:
            return rng.choice(["^", "$", r"\b"])
        atoms = ["a", "b", "A", "é", " ", ".", "[ab]", "[^a]", r"\w", r"\S", r"[\d ]"]
        atom = (
            f"({random_regex(rng, depth + 1)})"
            if depth < 2 and rng.random() < 0.25
            else rng.choice(atoms)
        )
        return atom + rng.choice(["", "", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "+?", "{0}"])

    return "|".join(
        "".join(piece() for _ in range(rng.randint(1, 4))) for _ in range(rng.choice([1, 1, 2, 3]))
    )


def test_regex_agrees_with_pythons(daemon, tmp_path):
    rng = random.Random(3)
    lines = ["".join(rng.choices("aabAé1 ", k=rng.randint(0, 7))) for _ in range(60)] + ["ab"]
    (tmp_path / "f").write_text(
        "".join(line + rng.choice(["\n", "\r\n"]) for line in lines).rstrip(), newline=""
    )
    for _ in range(1000):
        pattern, blind = random_regex(rng), rng.random() < 0.3
        theirs = re.compile(pattern, re.IGNORECASE if blind else 0)
        expected = [(number, line) for number, line in enumerate(lines, 1) if theirs.search(line)]
        assert (
            found(daemon, tmp_path / "f", pattern, regex=1, ignore_case=blind, checked=False)
            == expected
        ), pattern


@pytest.mark.parametrize(
    "query", [{"pattern": "nee名dle"}, {"pattern": "ne+名dle", "regex": 1}], ids=str
)
def test_matches_across_the_reading_windows_edges(daemon, tmp_path, query):
    rng = random.Random(5)
    widths = [0, 1, 30, 1000, 2030, 2048, 2060, 5000]
    lines = [
        "é" * (rng.choice(widths) // 2)
        + rng.choice(["nee名dle", "nee名dl"])
        + "x" * rng.choice(widths)
        for _ in range(3000)
    ]
    (tmp_path / "f").write_text("\n".join(lines))
    items = daemon.get(url("grep", tmp_path / "f"), checked=False, **query).json()["items"]
    assert [item["line"] for item in items] == [
        n for n, line in enumerate(lines, 1) if "dle" in line
    ]
    for item in items:
        line = lines[item["line"] - 1]
        assert item.get("cut", False) == (len(line.encode()) > 2048)
        assert "nee名dle" in item["text"]
        assert item["text"] in line if "cut" in item else item["text"] == line


def test_very_long_line_and_explosive_pattern(start, tmp_path):
    daemon = start(env=NO_QUARANTINE)
    (tmp_path / "long").write_bytes(b"x" * 100 * MIB + b"needle" + b"y" * MIB + b"needle\nneedle")
    (tmp_path / "as").write_bytes(b"a" * 200_000)
    assert found(daemon, tmp_path / "as", "(a*)*(a|aa)+b", regex=1) == []
    before = status(daemon.pid, "VmHWM")
    for query in ({}, {"regex": 1}):
        matches = found(daemon, tmp_path / "long", "ne+dle" if query else "needle", **query)
        assert [(line, len(text)) for line, text in matches] == [(1, 2048), (2, 6)]
    assert status(daemon.pid, "VmHWM") - before < 20 * 1024


@pytest.mark.root
def test_file_that_gives_an_io_error_is_counted(daemon):
    pid = daemon.get(daemon.spawn({"argv": ["sleep", "999"]})).json()["pid"]
    reply = daemon.get(f"/v1/grep/proc/{pid}", pattern="sleep", glob=["/mem", "/comm"])
    assert (len(reply.json()["items"]), reply.json()["unreadable"]) == (1, 1)
