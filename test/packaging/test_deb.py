"""The .deb, installed in a Debian container."""

import re
from pathlib import Path

import pytest
from artifacts import VERSION, artifact, output

from support import confinement, oci
from support.client import Client
from support.rootfs import WORKLOAD
from support.system import eventually

INSTALL = "dpkg --force-unsafe-io -i /execd.deb"


@pytest.fixture
def files():
    name = f"execd_{VERSION}_{output('dpkg', '--print-architecture').strip()}.deb"
    return {"/execd.deb": artifact(name), "/execd": None}


def test_without_systemd(sandbox, debian, files):
    box = sandbox("sh", "-c", f"{INSTALL} && exec execd", base=debian, files=files)
    api = box.api("127.0.0.1")
    assert not [line for line in box.log if "warning" in line]
    verified = api.run("dpkg --verify execd")
    assert (verified["success"], verified["stdout"]) == (True, "")
    assert "======== musl " in api.run("cat /usr/share/doc/execd/copyright")["stdout"]

    page = api.run("zcat /usr/share/man/man8/execd.8.gz")["stdout"]
    render = ("groff", "-man", "-Tascii", "-P-cbou", "-rLL=500n", "-rHY=0")
    text = " ".join(output(*render, input=page).split())
    flags = re.findall(r"(?m)^  --.*", api.run("execd --help")["stdout"])
    assert len(flags) > 20
    assert [line for line in flags if " ".join(line.split()) not in text] == []
    assert f"execd {VERSION}" in text


def test_under_systemd(sandbox, debian, files, workload):
    box = sandbox(
        *("/lib/systemd/systemd", "--unit=basic.target"),
        base=debian,
        files={**files, WORKLOAD: Path(workload)},
        env={"container": "oci"},
        cgroups="rw",
        mounts=[oci.tmpfs("/run", "mode=755"), oci.tmpfs("/run/lock")],
    )
    pid = box.pid()
    eventually(lambda: box.shell("systemctl is-active basic.target || true") == "active\n")
    box.shell(INSTALL)
    assert box.shell("systemd-analyze verify --man=no execd.service 2>&1") == ""
    state = "systemctl show --value -p {} execd".format
    assert box.shell(state("ActiveState")) == "inactive\n"
    assert box.shell(state("Delegate")) == "yes\n"

    def wait_until_it_answers(settings):
        eventually(lambda: box.shell(f"execd --check {settings} && echo up || true") == "up\n")

    box.shell("systemctl enable --now execd")
    wait_until_it_answers("--listen unix:/run/execd/execd.sock")
    api = Client(f"/proc/{pid}/root/run/execd/execd.sock")
    assert "/execd.service" in api.run("cat /proc/self/cgroup")["stdout"]
    assert confinement.memory_limit_bites(api, WORKLOAD).startswith("cgroup")

    events = api.stream("echo started; sleep 999")
    assert any(event["type"] == "stdout" for event in events)
    box.shell("echo EXECD_LISTEN=127.0.0.1:81 >/etc/default/execd; systemctl restart execd")
    assert list(events)[-1]["type"] == "exit"
    wait_until_it_answers("--listen 127.0.0.1:81")

    main = box.shell(state("MainPID")).strip()
    box.shell("dpkg --purge execd")
    assert box.shell(state("LoadState")) == "not-found\n"
    box.shell(f"test ! -e /proc/{main}")
    assert box.shell("find /etc/systemd /usr -name 'execd*'") == ""
