"""Rows of figures, each beside its floor."""

import math
import subprocess
import time
from statistics import median

from support.daemon import BUILD, environment
from support.system import MIB, status

CURL = ["curl", "-sSf", "--noproxy", "*"]
QUIET_CURL = [*CURL, "-o", "/dev/null"]
PROGRAMS = BUILD / "test/bench"
missed = []


def heading():
    print(
        f"{'measure; floor':<46}{'median':>11}{'p99':>11}{'floor':>11}{'p99':>11}{'ratio':>8}  goal"
    )


def row(name, figure, floor="", ratio=None, goal="", met=True, tails=("", "")):
    shown = "" if ratio is None else f"{ratio:.2f}x"
    cells = f"{figure:>11}{tails[0]:>11}{floor:>11}{tails[1]:>11}{shown:>8}"
    print(f"{name:<46}{cells}  {goal}{'' if met else '  MISSED'}", flush=True)
    if not met:
        missed.append(name)


def p99(samples):
    """By nearest rank, so the worst of fewer than a hundred."""
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def ms(value):
    return f"{value:.{3 if value < 1 else 2 if value < 100 else 0}f} ms"


def mib(value):
    return f"{value / MIB:.2f} MiB"


def compare(name, figures, floors, limit=None):
    figure, floor = median(figures), median(floors)
    goal, met = (f"{limit}x", figure <= floor * limit) if limit else ("", True)
    row(name, ms(figure), ms(floor), figure / floor, goal, met, (ms(p99(figures)), ms(p99(floors))))


def compare_rates(name, figures, floors, least=None):
    """Takes the milliseconds that one of many takes."""
    ratio = median(floors) / median(figures)
    figure, floor, *tails = (
        f"{1000 / pick(times):.0f}/s" for pick in (median, p99) for times in (figures, floors)
    )
    row(name, figure, floor, ratio, f"{least}x" if least else "", ratio >= (least or 0), tails)


def peak_memory(name, daemon, at_start, limit):
    peak = status(daemon.pid, "VmHWM") * 1024
    row(f"{name}; at start", mib(peak), mib(at_start), None, mib(limit), peak < limit)


def timed_ms(*command):
    start = time.perf_counter()
    output = subprocess.check_output(command)
    return (time.perf_counter() - start) * 1000, output


def race(name, ours, floor, limit=None, rounds=9, between=lambda: None):
    """Two commands or functions take turns, and turns at going first."""
    figures, floors = [], []
    for number in range(rounds):
        pairs = [(ours, figures), (floor, floors)]
        for runner, times in pairs[:: 1 if number % 2 else -1]:
            between()
            start = time.perf_counter()
            runner() if callable(runner) else subprocess.check_output(runner)
            times.append((time.perf_counter() - start) * 1000)
    compare(name, figures, floors, limit)


def probe(name, *arguments):
    """Runs one of the C programs, and returns its figures and floors in milliseconds."""
    command = [PROGRAMS / name, *map(str, arguments)]
    lines = subprocess.check_output(command, env=environment(), text=True).splitlines()
    floors, figures = zip(
        *([float(us) / 1000 for us in line.split()] for line in lines), strict=True
    )
    return figures, floors


def base_url(daemon):
    return "http://{}:{}".format(*daemon.address)
