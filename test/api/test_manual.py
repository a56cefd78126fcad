"""The manual's figures are the code's, and its links lead somewhere."""

import re

from support.daemon import run_binary
from support.schema import ROOT
from support.system import MIB

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
UNITS = {"": 1, "bytes": 1, "KiB": 1024, "MiB": MIB, "ms": 1, "s": 1000, "h": 3600 * 1000}


def limits():
    """Each flag or constant of the table, with the value that stands beside it."""
    rows = re.findall(r"(?m)^\|.*", (ROOT / "docs/limits.md").read_text())[2:]
    found = {}
    for _, _, values, names, *_ in (row.split("|") for row in rows if "**" not in row):
        numbers = re.findall(r"(\d[\d,]*) ?(\w*)", values)
        for name, (digits, unit) in zip(re.findall(r"`(.+?)`", names), numbers, strict=True):
            assert name not in found
            found[name] = int(digits.replace(",", "")) * UNITS[unit]
    return found


def test_limits_with_a_flag(daemon):
    pattern = r"(?m)^  (--max-\S+|--\S+-ms) N .*\(default (\d+)\)$"
    defaults = {
        flag: int(value) for flag, value in re.findall(pattern, run_binary("--help").stdout)
    }
    assert defaults == {name: value for name, value in limits().items() if name.startswith("--")}
    reported = daemon.get("/v1/capabilities").json()["limits"]
    assert defaults == {flag: reported[flag[2:].replace("-", "_")] for flag in defaults}


def test_fixed_limits():
    defines = [
        (path.name, *define)
        for path in [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("include/**/*.h")]
        for define in re.findall(r"(?m)^#define (\w+) (.+)", path.read_text())
    ]

    def value_of(name):
        """Of a product of numbers and other constants. FILE:NAME picks among namesakes."""
        texts = {text for file, own, text in defines if name in (own, f"{file}:{own}")}
        assert len(texts) == 1, f"{name} is defined as {texts}"
        value = 1
        for factor in re.sub(r"UINT64_C|size_t|[() ]", "", texts.pop()).split("*"):
            value *= int(factor) if factor.isdigit() else value_of(factor)
        return value

    fixed = {name: value for name, value in limits().items() if not name.startswith("--")}
    assert fixed == {name: value_of(name) for name in fixed}


def test_links():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name}: {link}"


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]
