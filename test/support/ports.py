"""Checks of ports and metrics that hold on every platform."""

import json

from .sockets import websocket
from .system import PATIENCE

HOSTS = ("127.0.0.1", "::1", "::")


def listeners(client, port):
    return [item for item in client.get("/v1/ports").json()["items"] if item["port"] == port]


def ports_work(client, workload, connections=3, **spec):
    """In a network of its own, since one of the servers listens on every address."""
    path = client.spawn({"command": f"{workload} serve {connections}; :", **spec})
    name = path.rpartition("/")[2]
    *ports, udp = map(int, client.read_until(path, "\n").split())
    for host, port in zip(HOSTS, ports, strict=True):
        (found,) = (item for item in listeners(client, port) if item["protocol"] == "tcp")
        assert (found["address"], found["process_id"]) == (host, name)
        assert found["command"] == f"{workload} serve {connections}"
        options = {"process_id": name, "http_path": "/", "wait_ms": PATIENCE * 1000}
        assert client.get(f"/v1/ports/{port}", **options).json() == {"ready": True, **found}
        for prefix in (f"/proxy/{port}", f"/v1/ports/{port}/http"):
            assert client.get(prefix, checked=False).bytes() == host.encode()
        with websocket(client, f"/v1/ports/{port}/tunnel") as tunnel:
            tunnel.send(b"anything")
            assert b"".join(tunnel).endswith(host.encode())
    assert client.get(f"/v1/ports/{udp}", protocol="udp").json()["process_id"] == name
    client.delete(path).json()
    assert [listeners(client, port) for port in (*ports, udp)] == [[]] * 4
    assert str(ports[0]) in client.get(f"/proxy/{ports[0]}/", checked=False).error(
        502, "BAD_GATEWAY"
    )


def metrics(client):
    found = client.get("/metrics").json()
    assert 0 < found["mem_used_mib"] <= found["mem_total_mib"]
    return found


def metrics_follow_the_load(client, workload):
    """Returns them, with one CPU busy."""
    path = client.spawn({"argv": [workload, "spin", "999000"]})
    reply = client.get("/metrics/watch")
    busy = next(
        each
        for _, line in zip(range(2 * PATIENCE), reply.lines(), strict=False)
        if line and (each := reply.check(json.loads(line)))["cpu_used_pct"] * each["cpu_count"] > 10
    )
    reply.close()
    client.delete(path).json()
    return busy
