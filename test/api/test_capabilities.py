"""GET /v1/capabilities tells the truth."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.confinement import FEATURES, features_match_behaviour
from support.system import descendants


@pytest.mark.root
def test_as_root_everything_works(daemon, workload):
    assert set(features_match_behaviour(daemon, workload)) == set(FEATURES)


@pytest.mark.root
def test_unprivileged(unprivileged, workload):
    daemon = unprivileged()
    assert features_match_behaviour(daemon, workload) == {
        "seccomp": "seccomp",
        "landlock": "landlock",
        "drop_capabilities": "no_new_privs",
        "pty": "devpts",
        "pause": "signals",
        "watch": "inotify",
    }
    assert not daemon.get("/v1/capabilities").json()["capabilities"]["packages"]


def test_probes_are_lazy_shared_and_leave_no_record(start):
    daemon = start("--max-processes", 7)
    assert descendants(daemon.pid) == []
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda _: daemon.get("/v1/capabilities").json(), range(8))
    assert others == [first] * 7
    assert daemon.ids() == []
    assert not any("process." in line for line in daemon.log)
    assert first["containment_levels"] == ["none", "native"]
    assert first["capabilities"]["network_enforced"]
    has_packages = os.path.exists("/usr/bin/apt-get") and os.geteuid() == 0
    assert first["capabilities"]["packages"] or not has_packages
    assert first["limits"]["max_processes"] == 7


def test_leaving_or_stopping_during_the_probes_does_no_harm(daemon):
    daemon.send("GET", "/v1/capabilities").close()
    waiting = daemon.send("GET", "/v1/capabilities")
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    waiting.close()


def test_api_is_protected_by_a_token_or_a_policy(start, tmp_path):
    def protection(*flags, **options):
        return start(*flags, **options).get("/v1/capabilities").json()["features"]["api_protected"]

    (tmp_path / "empty").write_text("{}")
    (tmp_path / "policy").write_text('{"network":"none"}')
    assert "accidents" in protection()["reason"]
    assert not protection("--policy", "empty")["available"]
    assert protection("--policy", "policy")["via"] == "policy"
    assert protection("--access-token=t", headers={"Authorization": "Bearer t"})["via"] == "token"
    start("--access-token=t").get("/v1/capabilities").error(401, "UNAUTHORIZED")
