"""Rows of figures, each beside its floor."""

import subprocess
import time
from statistics import median

CURL = ["curl", "-sSf", "--noproxy", "*"]
missed = []


def row(name, figure, floor="", ratio=None, goal="", met=True):
    shown = "" if ratio is None else f"{ratio:.2f}x"
    print(
        f"{name:<46}{figure:>11}{floor:>11}{shown:>8}  {goal}{'' if met else '  MISSED'}",
        flush=True,
    )
    if not met:
        missed.append(name)


def compare(name, figures, floors, limit=None):
    figure, floor = median(figures), median(floors)
    goal, met = (f"{limit}x", figure <= floor * limit) if limit else ("", True)
    digits = 3 if floor < 0.1 else 2
    row(name, f"{figure:.{digits}f} ms", f"{floor:.{digits}f} ms", figure / floor, goal, met)


def timed_ms(*command):
    start = time.perf_counter()
    output = subprocess.check_output(command)
    return (time.perf_counter() - start) * 1000, output
