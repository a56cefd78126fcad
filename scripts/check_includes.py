#!/usr/bin/env python3
"""Checks that includes point only as the table of folders in docs/architecture.md allows.

Usage: check_includes.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = "docs/architecture.md"
PRIVATE, PUBLIC = "src", "include/execd"
# Strings come first, so that what looks like a comment inside one stays.
STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?s:/\*.*?\*/)|//.*""")
DIRECTIVE = re.compile(r"(?m)^\s*#\s*(?:include_next|include|import)\b\s*(.*?)\s*$")

Rule = dict[str, set[str]]


def read_rule(root: Path) -> Rule:
    """What each folder may reach. A row can name only rows below it, so there is no cycle."""
    table = re.search(r"(?m)^\| `src/` \| May include \|.*\n.*\n((?:\|.*\n)+)", read(root / PAGE))
    if not table:
        sys.exit(f"{PAGE}: there is no table of folders")
    rule: Rule = {}
    for row in reversed(table[1].splitlines()):
        folders, named = (re.findall(r"`(.+?)`", cell) for cell in row.split("|")[1:3])
        for name in named:
            if name not in rule:
                sys.exit(f"{PAGE}: {folders[0]} names {name}, which is no row below it")
        below = {folder for name in named for folder in rule[name]}
        rule.update({folder: {folder, *below} for folder in folders})
    return rule


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def folder_of(root: Path, path: Path) -> str | None:
    for top in (root / PRIVATE, root / PUBLIC):
        if path.is_relative_to(top):
            return path.parent.relative_to(top).as_posix()
    return None


def includes_of(path: Path) -> list[str]:
    text = read(path).replace("\\\n", "")
    code = STRING_OR_COMMENT.sub(lambda found: " " if found[0][0] == "/" else found[0], text)
    return DIRECTIVE.findall(code)


def fault_of(root: Path, rule: Rule, source: Path, include: str) -> str | None:
    """Judges the file that the compiler would find, however the include spells it."""
    if not re.fullmatch(r'"[^"]+"|<[^>]+>', include):
        return "only a plain name can be checked"
    name = Path(include[1:-1])
    places = [source.parent] * include.startswith('"') + [root, root / "include"]
    header = next(((at / name).resolve() for at in places if (at / name).is_file()), None)
    if not header:
        return "it leads to no file here" if ".." in name.parts else None
    own, other = folder_of(root, source), folder_of(root, header)
    if other is None or header.suffix != ".h":
        return f"it is no header of {PRIVATE} or {PUBLIC}"
    if other not in rule[str(own)]:
        return f"{own} may not include {other}"
    if header.is_relative_to(root / PRIVATE) and header.parent != source.parent:
        return f"it is private to {PRIVATE}/{other}"
    return None


def faults(root: Path) -> Iterator[str]:
    rule = read_rule(root)
    for folder in rule:
        if not (root / PRIVATE / folder).is_dir():
            yield f"{PAGE}: there is no {PRIVATE}/{folder}"
    for source in sorted(path for top in (PRIVATE, "include") for path in (root / top).rglob("*")):
        if source.suffix not in (".c", ".h"):
            continue
        if folder_of(root, source) not in rule:
            yield f"{source.relative_to(root)}: its folder has no row in {PAGE}"
            continue
        for include in includes_of(source):
            if fault := fault_of(root, rule, source, include):
                yield f"{source.relative_to(root)}: #include {include}: {fault}"


if __name__ == "__main__":
    top = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sys.exit("\n".join(faults(top.resolve())) or 0)
