"""Ports and metrics in a container and under gVisor."""

import pytest

from support import ports
from support.containers import Container, Gvisor
from support.rootfs import WORKLOAD
from support.system import MIB

on_both = pytest.mark.parametrize("kind", [Container, Gvisor])


@on_both
@pytest.mark.parametrize("user", ["root", "user"])
def test_ports(launch, kind, user):
    ports.ports_work(launch(kind=kind), WORKLOAD, 100, user=user)


def test_without_sock_diag(launch):
    sandbox = launch(wrapper=[WORKLOAD, "without-netlink"])
    assert sandbox.get("/v1/capabilities").json()["features"]["ports"]["via"] == "proc"
    ports.ports_work(sandbox, WORKLOAD, 100)


@on_both
def test_metrics_follow_the_load(launch, kind):
    sandbox = launch(kind=kind)
    ports.metrics(sandbox)
    ports.metrics_follow_the_load(sandbox, WORKLOAD)


def test_metrics_are_the_containers(launch):
    assert ports.metrics(launch())["mem_used_mib"] < 32
    sandbox = launch("--cgroups", "off", memory=128 * MIB, cpus=0.5)
    sandbox.run("head -c 50000000 /dev/zero >/dev/shm/held")
    found = ports.metrics(sandbox)
    assert (found["cpu_count"], found["mem_total_mib"]) == (0.5, 128)
    assert 47 < found["mem_used_mib"] < 80
