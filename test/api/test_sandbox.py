"""Status, history, configuration and reset, and OpenSandbox's /internal/init on top of them."""

import hashlib
import http.client
import itertools
import json
import socket

import pytest

from support.client import Reply, take_until, without_pings
from support.daemon import LOOPBACK, run_binary
from support.shells import Session
from support.sockets import BINARY, PING, PONG, RawSocket
from support.system import MIB, descendants, eventually, exists


def status(daemon):
    return daemon.get("/v1/status").json()


def history(daemon, **query):
    return list(daemon.get("/v1/events", **query).events())


def ends_idleness(daemon, act):
    """The daemon's own clock says whether it was last active before this began."""
    before = eventually(lambda: (found := status(daemon))["idle_ms"] > 2 and found)
    act()
    after = status(daemon)
    return after["uptime_ms"] - after["idle_ms"] > before["uptime_ms"] - before["idle_ms"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_status(daemon, gate):
    first = status(daemon)
    assert (
        first["running"],
        0 < first["memory"]["used_bytes"] <= first["memory"]["limit_bytes"],
    ) == (0, True)
    assert 0 < first["disk"]["used_bytes"] <= first["disk"]["limit_bytes"]
    for route in ("/v1/exec?format=ndjson", "/command"):
        events = daemon.post(route, {"command": f"echo up; {gate.wait}"}).events()
        take_until(events, "up\n")
        found = eventually(lambda: (found := status(daemon))["output_idle_ms"] > 20 and found)
        assert (found["idle_ms"], found["running"]) == (0, 1)
        assert found["output_idle_ms"] <= found["uptime_ms"] - first["uptime_ms"]
        gate.open()
        list(events)
        eventually(lambda: status(daemon)["idle_ms"] > 0)
    assert status(daemon)["instance_id"] == first["instance_id"]


def test_what_counts_as_activity(daemon, tmp_path):
    daemon.spawn("while :; do echo noise; sleep .01; done")
    watch = daemon.get(f"/v1/watch{tmp_path}").events()
    next(watch)
    for path in ("/ping", "/ready", "/v1/status", "/v1/events", "/metrics"):
        assert not ends_idleness(daemon, lambda path=path: daemon.get(path).bytes()), path
    assert not ends_idleness(daemon, lambda: daemon.get("/v1/processes", headers={"Origin": "a"}))
    assert ends_idleness(daemon, daemon.ids)

    with RawSocket(daemon, daemon.spawn({"argv": ["cat"], "stdin_open": True}) + "/attach") as raw:
        assert not ends_idleness(
            daemon, lambda: (raw.send(PING), next(raw.frames()) == (PONG, b""))
        )
        assert ends_idleness(daemon, lambda: (raw.send(BINARY, b"x"), next(raw.frames())))
    with socket.create_server(("127.0.0.1", 0)) as server:
        connection = daemon.send("GET", f"/proxy/{server.getsockname()[1]}/")
        with server.accept()[0] as service:
            assert ends_idleness(
                daemon,
                lambda: (service.sendall(b"HTTP/1.0 200 OK\r\n\r\n"), connection.getresponse()),
            )


def test_history_covers_every_dialect_and_holds_no_secret(start, tmp_path):
    daemon = start("--state-dir", tmp_path / "state")
    live = daemon.get("/v1/events", follow="true").events()
    daemon.run({"id": "a", "command": "exit 3 # secret", "env": {"V": "secret"}})
    list(daemon.post("/command", {"command": "true"}).events())
    daemon.delete(Session(daemon, id="s").path).bytes(204)
    daemon.put(f"/v1/files{tmp_path}/in/%E5%90%8D%0A", b"secret").json(201)
    daemon.post("/files/mv", [{"src": "in", "dest": "out"}]).bytes()
    daemon.post("/v1/snapshots", {"name": "n", "path": f"{tmp_path}/out"}).json(201)
    daemon.delete("/directories", path="out").bytes()
    daemon.get("/v1/processes/secret", headers={"Origin": "secret"}).error(403, "FORBIDDEN")
    daemon.put("/v1/config", {"env": {"V": "secret"}}).bytes(204)

    events = history(daemon)
    types = "process.start process.exit process.start process.exit session.create session.delete"
    types += (
        " file.write file.move file.mkdir snapshot.create file.delete auth.denied config.update"
    )
    assert [event["type"] for event in events] == types.split()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[1]["id"], events[1]["exit_code"], events[6]["path"]) == (
        "a",
        3,
        f"{tmp_path}/in/名\n",
    )
    assert "secret" not in json.dumps(events).replace(str(tmp_path), "")
    assert list(itertools.islice(without_pings(live), len(events))) == events
    assert history(daemon, since=11) == events[11:]
    resumed = daemon.get("/v1/events", headers={"Last-Event-ID": "12"}, format="sse", checked=False)
    assert resumed.bytes().startswith(b'id: 13\ndata: {"type":"config.update"')
    assert "restarted" in daemon.get("/v1/events", since=99).error(400, "INVALID_ARGUMENT")
    daemon.process.terminate()
    assert list(without_pings(live)) == []


def test_flood_of_refusals_pushes_out_only_refusals(start):
    daemon = start("--access-token", "t", headers=bearer("t"))
    daemon.run("true")
    connection = daemon.connection()
    for _ in range(3000):
        connection.request("GET", "/v1/processes")
        connection.getresponse().read()
    started, _, gap, *rest = history(daemon)
    assert (started["type"], gap, len(rest)) == (
        "process.start",
        {"type": "gap", "seq": 2938, "missed": 2936},
        64,
    )


def test_history_is_bounded_and_says_what_was_missed(daemon, tmp_path):
    folder = tmp_path.joinpath(*["x" * 250] * 5)
    folder.mkdir(parents=True)
    connection = daemon.connection()
    for _ in range(1200):
        connection.request("PATCH", f"/v1/stat{folder}", b'{"mode":"0700"}')
        connection.getresponse().read()
    gap, *kept = (json.loads(line) for line in daemon.get("/v1/events").lines())
    assert (gap["missed"] + len(kept), kept[0]["seq"]) == (1200, gap["seq"] + 1)
    assert (len(kept[0]["path"]), MIB // 2 < len(kept) * 1024 < MIB) == (1024, True)


def test_config(start):
    daemon = start(env={"OWN": "own", "OVER": "own"})
    ids = {status(daemon)["instance_id"]}
    events = daemon.stream({"id": "a", "command": "echo up; cat", "stdin_open": True})
    take_until(events, "up\n")
    for body, shown in (
        ({"env": {"OVER": "new", "A": "名"}}, "own new 名"),
        ({}, "own new 名"),
        ({"env": {"B": "b"}}, "own own b"),
    ):
        daemon.put("/v1/config", body).bytes(204)
        assert daemon.run("echo $OWN $OVER $A $B")["stdout"] == shown + "\n"
        assert Session(daemon).out("echo $OWN $OVER $A $B") == shown + "\n"
        ids.add(status(daemon)["instance_id"])
    for body in ({"access_token": ""}, {"access_token": "sha256:1", "env": {}}, {"token": "a"}):
        daemon.put("/v1/config", body).error(400, "INVALID_ARGUMENT")
    daemon.put("/v1/config", {"access_token": "t", "env": {"A": "x" * 200_000}}).error(
        413, "TOO_LARGE"
    )
    assert (len(ids), status(daemon)["instance_id"] in ids, daemon.run("echo $B")["stdout"]) == (
        4,
        True,
        "b\n",
    )

    daemon.post("/v1/processes/a/stdin", b"open\n").bytes(204)
    take_until(events, "open\n")
    daemon.put("/v1/config", {"access_token": "first"}).bytes(204)
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        list(events)
    daemon.get("/v1/status").error(401, "UNAUTHORIZED")
    daemon.headers = bearer("first")
    events = daemon.follow("/v1/processes/a")
    daemon.put(
        "/v1/config", {"access_token": "sha256:" + hashlib.sha256(b"first").hexdigest()}
    ).bytes(204)
    daemon.post("/v1/processes/a/stdin", b"still\n").bytes(204)
    take_until(events, "still\n")


def test_ids_differ_where_the_kernels_randomness_does_not(start, workload):
    def ids():
        daemon = start(wrapper=[workload, "without-randomness"])
        return {status(daemon)["instance_id"], daemon.run("true")["id"], daemon.run("true")["id"]}

    assert len(ids() | ids()) == 6


def test_reset(daemon, gate):
    stubborn = "(setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 999' &)"
    orphan = int(
        daemon.read_until(
            daemon.spawn(
                {
                    "id": "a",
                    "command": stubborn + "; cat",
                    "stdin_open": True,
                    "kill_grace_ms": 999_000,
                }
            ),
            "\n",
        )
    )
    daemon.run({"id": "done", "command": "true"})
    session = Session(daemon, id="s")
    running = daemon.stream(session.spec(f"echo up; {gate.wait}"))
    take_until(running, "up\n")
    session.run("echo never", wait_ms=0)
    pty = daemon.post("/pty").json(201)["session_id"]

    resets = [daemon.send("POST", "/v1/reset") for _ in range(2)]
    for connection in resets:
        assert (Reply(connection, "POST", "/v1/reset", True).status, exists(orphan)) == (204, False)
    assert list(running)[-1]["reason"] == "killed"
    assert (daemon.ids(), daemon.get("/v1/sessions").json(), status(daemon)["running"]) == (
        [],
        {"items": []},
        0,
    )
    daemon.get(f"/pty/{pty}").error(404, "CONTEXT_NOT_FOUND")
    assert "joined" not in daemon.run({"id": "done", "command": "false"})
    assert (Session(daemon, id="s").out("echo new"), "done" in daemon.ids()) == ("new\n", True)


def test_reset_leaves_the_init_command(start):
    daemon = start("--init", "--", "sleep", "999")
    daemon.expected_status = 143
    (entrypoint,) = descendants(daemon.pid)
    daemon.post("/v1/reset").bytes(204)
    assert daemon.run(f"kill -0 {entrypoint}")["success"]


def test_runtime_init(start):
    daemon = start("--runtime-init", "--access-token", "pool")
    assert (daemon.get("/ping").status, daemon.get("/ready").json(503)) == (
        200,
        {"initialized": False},
    )
    for path in ("/", "/v1/status", "/metrics", "/proxy/1/"):
        daemon.get(path, headers=bearer("pool"), checked=False).error(503, "SERVICE_UNAVAILABLE")
    digest = "sha256:" + hashlib.sha256(b"mine").hexdigest()
    body = {
        "sandboxId": "s1",
        "generation": 1,
        "accessTokenHash": digest,
        "envs": {"A": "a"},
        "lifecycle": {},
    }
    daemon.post("/internal/init", body, headers={"Origin": "http://a"}).error(403, "FORBIDDEN")
    for change in (
        {"generation": 0},
        {"sandboxId": ""},
        {"accessTokenHash": "plain"},
        {"entrypointPolicy": "restart"},
        {"lifecycle": {"preStart": {"command": ["x"]}}},
    ):
        daemon.post("/internal/init", body | change).error(400, "INVALID_REQUEST_BODY")
    daemon.post("/internal/init", body | {"pad": "x" * MIB}).error(413, "TOO_LARGE")

    named = {"sandboxId": "s1", "generation": 1}
    assert daemon.post("/internal/init", body).json() == {"status": "initialized", **named}
    assert daemon.get("/ready").json() == {"initialized": True, **named}
    daemon.post("/internal/init", body).error(401, "UNAUTHORIZED")
    daemon.headers = bearer("mine")
    assert daemon.run("echo $OPENSANDBOX_ID $A")["stdout"] == "s1 a\n"
    daemon.post(
        "/internal/init", {"sandboxId": "s2", "generation": 2, "preserveRuntimeState": True}
    ).json()
    assert (daemon.run("echo $OPENSANDBOX_ID $A")["stdout"], len(daemon.ids())) == ("s2\n", 2)
    daemon.post("/internal/init", {"sandboxId": "s2", "generation": 3}).json()
    assert daemon.ids() == []


def test_only_one_call_is_the_first(start):
    daemon = start("--runtime-init", "--access-token", "pool")
    body = json.dumps({"sandboxId": "s", "generation": 1}).encode()
    late = daemon.send(
        "POST", "/internal/init", headers={"Content-Length": len(body), "Expect": "100-continue"}
    )
    assert late.sock.recv(99).startswith(b"HTTP/1.1 100")
    daemon.post("/internal/init", body).json()
    late.send(body)
    assert late.getresponse().status == 401


@pytest.mark.parametrize("flags", [[], ["--runtime-init", "--init-auth"]])
def test_init_needs_the_token(start, flags):
    daemon = start("--access-token", "t", *flags)
    body = {"sandboxId": "s", "generation": 1}
    daemon.post("/internal/init", body).error(401, "UNAUTHORIZED")
    daemon.post("/internal/init", body, headers=bearer("t")).json()
    assert "--access-token" in run_binary(*LOOPBACK, "--init-auth").stderr
