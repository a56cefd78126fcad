"""Listing ports and waiting for them; the sandbox's metrics."""

import json
import os
import socket
import sys

import pytest

from support import ports
from support.client import Reply
from support.ports import listeners
from support.services import reserved_port
from support.system import PATIENCE, descriptors, eventually, in_network_namespace, without_ptrace

LONG = PATIENCE * 1000


@pytest.fixture
def port():
    with reserved_port() as port:
        yield port


@pytest.fixture
def isolated(start, tmp_path):
    def start_daemon(*flags, setup="true"):
        listen = ("--listen", f"unix:{tmp_path}/api")
        return start(*flags, listen=listen, wrapper=in_network_namespace(setup))

    return start_daemon


def waiting(daemon, port, **options):
    """Gives a function that returns the reply, once the daemon has read the request."""
    connection = daemon.send("GET", f"/v1/ports/{port}", wait_ms=LONG, **options)
    daemon.get(f"/v1/ports/{port}").json()
    return lambda: Reply(connection, "GET", f"/v1/ports/{port}", True)


def python(code):
    return {"argv": [sys.executable, "-c", f"import socket, sys, time\n{code}"]}


@pytest.mark.root
def test_every_family_among_10000_connections(isolated, workload):
    daemon = isolated()
    ports.ports_work(daemon, workload, 5000)
    assert daemon.get("/v1/capabilities").json()["capabilities"]["ports"]


@pytest.mark.root
def test_owners_are_seen_under_a_policy(isolated, workload, tmp_path):
    (tmp_path / "policy").write_text('{"user":"nobody","write_paths":[]}')
    ports.ports_work(isolated("--policy", "policy"), workload, cwd="/")


@pytest.mark.root
def test_dual_stack_other_addresses_and_one_that_is_not_ours(isolated):
    setup = "ip addr add 10.9.9.1/24 dev lo noprefixroute && ip route add default dev lo"
    daemon = isolated(setup=setup)
    code = """
held = [socket.create_server(("::", 1), family=10, dualstack_ipv6=True),
        socket.create_server(("::", 2), family=10), socket.create_server(("10.9.9.1", 3)),
        socket.socket()]
held[3].setsockopt(0, 15, 1)  # IP_FREEBIND
held[3].bind(("192.0.2.1", 4)); held[3].listen(); print(flush=True)
with held[2].accept()[0] as sock:
    sock.recv(999); sock.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nthere")
time.sleep(999)"""
    daemon.read_until(daemon.spawn(python(code)), "\n")
    found = [
        (each["address"], each.get("dual_stack"))
        for each in daemon.get("/v1/ports").json()["items"]
    ]
    assert found == [("::", True), ("::", False), ("10.9.9.1", None), ("192.0.2.1", None)]
    assert daemon.get("/proxy/3", checked=False).bytes() == b"there"
    assert "nothing on this machine" in daemon.get("/proxy/4", checked=False).error(
        502, "BAD_GATEWAY"
    )
    assert "address" in daemon.get("/v1/ports/4", http_path="/").headers["Execd-Not-Ready"]


@pytest.mark.root
def test_long_list_is_cut_and_each_port_can_still_be_asked_for(isolated):
    daemon = isolated()
    code = """import resource; resource.setrlimit(7, [resource.getrlimit(7)[1]] * 2)
held = [socket.create_server(("127.0.0.1", port)) for port in range(1, 4201)]
print(flush=True); time.sleep(999)"""
    daemon.read_until(daemon.spawn(python(code)), "\n")
    listing = daemon.get("/v1/ports", checked=False).json()
    assert (len(listing["items"]), listing["truncated"]) == (4096, True)
    missing = min(set(range(1, 4201)) - {item["port"] for item in listing["items"]})
    assert daemon.get(f"/v1/ports/{missing}").json()["ready"]


def test_own_listener_is_marked_and_a_strangers_has_no_record(daemon):
    (own,) = (item for item in listeners(daemon, daemon.address[1]) if item["protocol"] == "tcp")
    assert (own["daemon"], own["pid"], "process_id" in own) == (True, daemon.pid, False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        found = daemon.get(f"/v1/ports/{server.getsockname()[1]}").json()
    assert (found["pid"], {"daemon", "process_id"} & set(found)) == (os.getpid(), set())


@pytest.mark.root
def test_owner_that_cannot_be_seen_is_left_out(unprivileged):
    daemon = unprivileged()
    name = daemon.spawn("sleep 999").rpartition("/")[2]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        found = daemon.get(f"/v1/ports/{port}").json()
        assert found == {"ready": True, "protocol": "tcp", "address": "127.0.0.1", "port": port}
        reply = daemon.get(f"/v1/ports/{port}", process_id=name)
        assert "does not show" in reply.headers["Execd-Not-Ready"]


def test_forked_workers_and_an_orphan_lead_to_the_first_process(daemon, port):
    code = f"""import os
if os.fork(): sys.exit()
os.setsid(); sock = socket.create_server(("127.0.0.1", {port}), reuse_port=True)
if os.fork(): print(os.getpid(), flush=True)
time.sleep(999)"""
    path = daemon.spawn(python(code))
    pid = int(eventually(lambda: daemon.get(f"{path}/result").json()["stdout"]))
    found = daemon.get(f"/v1/ports/{port}").json()
    assert (found["pid"], found["process_id"]) == (pid, path.rpartition("/")[2])
    assert len(found["command"].encode()) <= 255


def test_waiting_makes_no_connection(daemon, port):
    assert daemon.get(f"/v1/ports/{port}", wait_ms=30).json() == {"ready": False}
    replies = [waiting(daemon, port) for _ in range(20)]
    with socket.create_server(("127.0.0.1", port), reuse_port=True) as server:
        assert [reply().json()["port"] for reply in replies] == [port] * 20
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_http_path_waits_for_a_reply_below_500(daemon, port):
    reply = waiting(daemon, port, http_path="/a b/名?x=%2F")
    with socket.create_server(("127.0.0.1", port), reuse_port=True) as server:
        for answer in (b"", b"junk\r\n", b"HTTP/1.1 503 No\r\n\r\n", b"HTTP/1.1 404 No\r\n\r\n"):
            with server.accept()[0] as sock:
                request = sock.recv(999)
                sock.sendall(answer)
        assert request.startswith(
            f"GET /a%20b/%e5%90%8d?x=%2F HTTP/1.1\r\nHost: localhost:{port}".encode()
        )
        assert reply().json()["ready"]
        silent = daemon.get(f"/v1/ports/{port}", http_path="/", wait_ms=50)
        assert (silent.json(), "answered" in silent.headers["Execd-Not-Ready"]) == (
            {"ready": False},
            True,
        )


def test_probe_that_hangs_is_tried_again_and_its_connection_is_not_kept(daemon, port):
    reply = waiting(daemon, port, http_path="/")
    server = socket.create_server(("127.0.0.1", port), reuse_port=True)
    with server, server.accept()[0], server.accept()[0] as second:
        second.recv(999)
        second.sendall(b"HTTP/1.1 204 OK\r\n\r\n")
        assert reply().json()["ready"]
        daemon.send("POST", f"/proxy/{port}")
        assert second.recv(999) == b""


def test_process_id_ignores_a_stranger_and_fails_with_its_tree(daemon, port, gate):
    daemon.spawn({"id": "dev", "command": f"({gate.wait}) &"})
    with socket.create_server(("127.0.0.1", port), reuse_port=True):
        reply = waiting(daemon, port, process_id="dev")
        assert not daemon.get(f"/v1/ports/{port}", process_id="dev").json()["ready"]
        gate.open()
        assert "dev" in reply().error(409, "CONFLICT")
    daemon.get(f"/v1/ports/{port}", process_id="none").error(404, "NOT_FOUND")


def test_bad_requests(daemon):
    for text in ("0", "65536", "http", "-1", "80x", "9" * 30):
        assert text[:9] in daemon.get(f"/v1/ports/{text}").error(400, "INVALID_ARGUMENT")
    for query in ({"http_path": "health"}, {"http_path": "/", "protocol": "udp"}, {"wait": 1}):
        daemon.get("/v1/ports/1", **query).error(400, "INVALID_ARGUMENT")


@pytest.mark.root
def test_waiters_that_leave_and_a_shutdown(daemon, port):
    daemon.get("/v1/ports").json()
    before = descriptors(daemon.pid)
    for _ in range(50):
        daemon.send("GET", f"/v1/ports/{port}", wait_ms=LONG).close()
    eventually(lambda: descriptors(daemon.pid) <= before)
    reply, watch = waiting(daemon, port), daemon.get("/metrics/watch")
    daemon.process.terminate()
    assert (reply().json(), watch.body[-3:]) == ({"ready": False}, b"}\n\n")


def test_metrics(daemon, workload):
    assert 0 < ports.metrics(daemon)["cpu_count"] <= len(os.sched_getaffinity(0))
    ports.metrics_follow_the_load(daemon, workload)
    reply = daemon.get("/metrics/watch")
    first, blank, second = (line for _, line in zip(range(3), reply.lines(), strict=False))
    assert (reply.type, blank) == ("text/event-stream", b"")
    assert json.loads(second)["timestamp"] - json.loads(first)["timestamp"] >= 990


@pytest.mark.root
def test_owners_of_other_users_ports_are_found_without_the_right_to_trace(
    start, workload, tmp_path
):
    wrapper = [*in_network_namespace(), *without_ptrace()]
    daemon = start(listen=("--listen", f"unix:{tmp_path}/api"), wrapper=wrapper, cwd="/")
    ports.ports_work(daemon, workload, user="1234")


@pytest.mark.root
def test_ports_come_from_proc_where_netlink_is_refused(start, workload, tmp_path):
    wrapper = [*in_network_namespace(), workload, "without-netlink"]
    daemon = start(listen=("--listen", f"unix:{tmp_path}/api"), wrapper=wrapper)
    assert daemon.get("/v1/capabilities").json()["features"]["ports"]["via"] == "proc"
    ports.ports_work(daemon, workload)
