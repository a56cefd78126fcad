"""Readiness, metrics, endpoints and tokens through the official `opensandbox` package."""

import time

import httpx
import pytest
from opensandbox import AcquirePolicy, PoolCreationSpec
from opensandbox.models.sandboxes import NetworkRule

from sdk.clients import LONG, exercises, refused
from support.system import PATIENCE, eventually


@exercises("Sandbox", "create create_from_template connect resume")
def test_each_way_to_a_sandbox_finds_the_daemon(client, tmp_path):
    ways, options = client.Sandbox, {"connection_config": client.config()}
    for sandbox in (
        client.keep(ways.create("any", ready_timeout=LONG, **options)),
        client.keep(ways.create_from_template("any", timeout=LONG, ready_timeout=LONG, **options)),
        client.keep(ways.resume("s1", resume_timeout=LONG, **options)),
        client.connect(),
    ):
        assert sandbox.commands.run("pwd").text == str(tmp_path)


@exercises("SandboxPool", "start acquire")
def test_a_pool_warms_a_sandbox_and_hands_it_out(client, tmp_path):
    pool = client.adopt(
        client.pool_class(
            pool_name="pool",
            max_idle=1,
            state_store=client.store_class(),
            connection_config=client.config(),
            creation_spec=PoolCreationSpec(image="any"),
            warmup_sandbox_preparer=lambda sandbox: sandbox.files.write_file("warm", "ready"),
        )
    )
    pool.start()
    client.callback(pool.shutdown, graceful=False)
    eventually(lambda: pool.snapshot().idle_count)
    sandbox = client.keep(pool.acquire(policy=AcquirePolicy.FAIL_FAST))
    assert sandbox.files.read_file("warm") == (tmp_path / "warm").read_text() == "ready"


@exercises("Sandbox", "is_healthy check_ready get_metrics")
@exercises("HealthAdapter", "ping")
@exercises("MetricsAdapter", "get_metrics")
def test_health_and_metrics(client, sandbox):
    sandbox.check_ready(LONG, LONG)
    assert sandbox.is_healthy()
    health = client.health_class(sandbox.connection_config, sandbox.get_endpoint(44772))
    assert client.adopt(health).ping(sandbox.id)

    before = time.time()
    for found in (sandbox.get_metrics(), sandbox.metrics.get_metrics(sandbox.id)):
        assert found.cpu_count > 0
        assert 0 <= found.cpu_used_percentage <= 100
        assert 0 < found.memory_used_in_mib <= found.memory_total_in_mib
        assert before - 1 < found.timestamp / 1000 < time.time() + 1


@exercises("Sandbox", "get_endpoint get_signed_endpoint")
def test_an_endpoint_leads_through_the_proxy(sandbox, platform):
    port, path = platform.server_port, "/echo/a%2Fb?c=d+e"
    for found in (sandbox.get_endpoint(port), sandbox.get_signed_endpoint(port, 2**32)):
        url = f"http://{found.endpoint}{path}"
        reply = httpx.post(
            url,
            headers=found.headers,
            content="名",
            timeout=PATIENCE,
            trust_env=False,
            verify=False,
        )
        assert reply.json() == {"path": path, "body": "名", "token": None}


@exercises("Sandbox", "get_egress_policy patch_egress_rules delete_egress_rules")
def test_the_egress_sidecar_is_reached_through_the_proxy(sandbox):
    sandbox.patch_egress_rules([NetworkRule(action="allow", target=f"{n}.test") for n in "ab"])
    sandbox.delete_egress_rules(["a.test"])
    assert [rule.target for rule in sandbox.get_egress_policy().egress] == ["b.test"]


@pytest.mark.parametrize("platform", ["direct-token", "proxied-token"], indirect=True)
@pytest.mark.parametrize("token", ["", "wrong"])
def test_a_bad_token_shows_at_the_first_real_call(client, platform, token, tmp_path):
    """The SDK would give up at a 401 from /ping, but that route is open."""
    platform.token = token
    sandbox = client.connect()
    with refused(401, "UNAUTHORIZED"):
        sandbox.commands.run("touch made")
    with refused(401, "UNAUTHORIZED"):
        sandbox.files.write_file("made", "x")
    with refused(401):
        sandbox.get_metrics()
    assert not (tmp_path / "made").exists()
