"""Flags, listeners, the token, web pages and the daemon's own log."""

import hashlib
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support.client import Client
from support.daemon import LOOPBACK, run_binary
from support.schema import OPENAPI, ROOT
from support.system import descendants, eventually, in_network_namespace

TOKEN = "correct horse-battery"
DIGEST = hashlib.sha256(TOKEN.encode()).hexdigest()
BEARER = {"Authorization": f"Bearer {TOKEN}"}
LIST = "/v1/processes"


@pytest.mark.parametrize(
    "configured", [TOKEN, f"sha256:{DIGEST}", f"sha256:key:nonce:{DIGEST.upper()}"]
)
def test_token_in_either_header(start, configured):
    daemon = start("--access-token", configured)
    for headers in (
        BEARER,
        {"authorization": f"bearer  {TOKEN} "},
        {"X-EXECD-ACCESS-TOKEN": TOKEN, "Authorization": "Bearer for-someone-else"},
    ):
        assert daemon.get(LIST, headers=headers).status == 200
    for wrong in ("", TOKEN[:-1], TOKEN + "x", DIGEST, f"sha256:{DIGEST}"):
        reply = daemon.get(LIST, headers={"X-EXECD-ACCESS-TOKEN": wrong})
        reply.error(401, "UNAUTHORIZED")
        assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_only_the_described_routes_are_open_on_any_listener(start, tmp_path):
    daemon = start("--access-token", TOKEN, "--listen", f"unix:{tmp_path}/sock")
    for client in map(Client, daemon.addresses):
        is_open = {
            path
            for path, methods in OPENAPI["paths"].items()
            for method in set(methods) - {"parameters"}
            if client.request(method.upper(), re.sub(r"\{\w+\}", "no-such", path)).status != 401
        }
        assert is_open == {"/", "/ping", "/ready", "/v1/openapi.json"}
        assert client.get("/nope").status == 401
    assert daemon.post("/command", {"command": "true"}).json(401)["error"]


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n\r\n"])
def test_token_file_as_editors_save_it(start, tmp_path, form):
    (tmp_path / "token").write_bytes(form.format(TOKEN).encode())
    daemon = start("--access-token-file", "token")
    assert [daemon.get(LIST, headers=headers).status for headers in (BEARER, {})] == [200, 401]


@pytest.mark.parametrize(
    ("flags", "env"),
    [
        (["--access-token", TOKEN], {"EXECD_ACCESS_TOKEN": "horse-overridden"}),
        ([f"--access-token={TOKEN}"], {"JUPYTER_TOKEN": "horse-jupyter"}),
        ([], {"EXECD_ACCESS_TOKEN": TOKEN}),
    ],
)
def test_token_reaches_no_child_no_proc_file_and_no_log(start, flags, env):
    daemon = start(*flags, env=env, headers=BEARER)
    assert "horse" not in daemon.run("env")["stdout"]
    daemon.spawn("sleep 999")
    for pid in (daemon.pid, *descendants(daemon.pid)):
        assert b"horse" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    assert "horse" not in daemon.run(f"cat /proc/{{{daemon.pid},$PPID}}/environ")["stdout"]
    daemon.get(f"/{TOKEN.replace(' ', '')}", token=TOKEN).error(404, "NOT_FOUND")
    daemon.wait_for_log("request.failed code=NOT_FOUND")
    assert "horse" not in "".join(daemon.log)


PAGES = [
    {"Origin": "https://evil.example"},
    {"Origin": "http://localhost:3000"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "same-origin"},
    {"Host": "evil.example:44772"},
    {"Host": "localhost.evil.example"},
    {"Host": "127.0.0.1.evil.example"},
]


@pytest.mark.parametrize("headers", PAGES, ids=str)
def test_web_pages_are_kept_out_unless_there_is_a_token(start, headers):
    daemon = start()
    for path in ("/v1/exec", "/command"):
        daemon.post(path, {"command": "true"}, headers=headers).error(403, "FORBIDDEN")
    assert daemon.ids() == []
    assert start("--access-token", TOKEN, headers=BEARER).get(LIST, headers=headers).status == 200


@pytest.mark.parametrize("host", ["localhost", "LocalHost:1", "127.0.0.2:80", "[::1]:44772"])
def test_loopback_hosts_are_not_foreign(daemon, host):
    assert daemon.get(LIST, headers={"Host": host}).status == 200


def test_allow_unauthenticated_lifts_only_the_host_rule(start):
    daemon = start("--allow-unauthenticated")
    assert daemon.get(LIST, headers={"Host": "sandbox.example"}).status == 200
    assert daemon.get(LIST, headers={"Origin": "https://evil.example"}).status == 403


def test_allowed_origin_gets_in_and_can_read_the_reply(start):
    daemon = start(env={"EXECD_ALLOW_ORIGIN": "https://a.example, https://b.example"})
    page = {"Origin": "https://b.example", "Sec-Fetch-Site": "cross-site"}
    reply = daemon.get(LIST, headers=page)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, page["Origin"])
    asks = {"Access-Control-Request-Method": "DELETE", "Access-Control-Request-Headers": "x-a"}
    preflight = daemon.request("OPTIONS", f"{LIST}/a", headers={**page, **asks})
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "x-a")
    assert daemon.get(LIST, headers={"Origin": "https://b.example.evil"}).status == 403


@pytest.mark.root
@pytest.mark.parametrize(
    ("flags", "reached"),
    [
        ([], ["127.0.0.1", "[::1]"]),
        (["--allow-unauthenticated"], ["127.0.0.1", "[::1]"]),
        (["--access-token", TOKEN], ["127.0.0.1", "[::1]", "198.51.100.1"]),
        (["--listen", "0.0.0.0:44772", "--allow-unauthenticated"], ["127.0.0.1", "198.51.100.1"]),
    ],
)
def test_default_addresses_follow_the_token(start, flags, reached):
    wrapper = in_network_namespace("ip address add 198.51.100.1/32 dev lo")
    daemon = start(*flags, wrapper=wrapper, listen=())

    def reaches(host):
        curl = ["curl", "-sf", "--noproxy", "*", "-o", "/dev/null", f"http://{host}:44772{LIST}"]
        curl += ["-H", f"X-EXECD-ACCESS-TOKEN: {TOKEN}"]
        return (
            subprocess.run(["nsenter", f"--net=/proc/{daemon.pid}/ns/net", *curl]).returncode == 0
        )

    assert list(filter(reaches, ["127.0.0.1", "[::1]", "198.51.100.1"])) == reached


def failure_of(*flags, env=None):
    done = run_binary(*flags, env=env)
    assert done.returncode > 0
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    return done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--nope"], "unknown flag --nope"),
        (["--por", "1"], "unknown flag --por"),
        (["--a\nb"], "unknown flag --a\\x0ab"),
        (["stray"], "not a flag"),
        (["--port"], "--port needs a value"),
        (["--port", "65536"], "from 0 to 65535"),
        (["--max-processes", "0"], "--max-processes"),
        (["--line-endings", "x"], "keep|strip"),
        (["--listen", "44772"], "expected HOST:PORT"),
        (["--listen", "unix:" + "a" * 200], "socket path"),
        (["--listen", "198.51.100.1:1"], "--allow-unauthenticated"),
        (["--allow-origin", "https://a.example/"], "SCHEME://HOST"),
        (["--access-token", ""], "--access-token: the value is empty"),
        (["--access-token", "--port", "1"], "--access-token needs a value"),
        (["--access-token", "sha256:abc"], "64 hex digits"),
        (["--access-token-file", "/dev/null"], "the token is empty"),
        (["--access-token-file", "/no/such"], "No such file"),
        (["--access-token", "a", "--access-token-file", "b"], "only one"),
        (["--access-token", "a\x01b"], "no header can carry"),
        (["--access-token-file", "/proc/self/cmdline"], "has a NUL byte"),
        (["--init-auth"], "needs --access-token"),
        (LOOPBACK * 16, "more than 16 addresses"),
    ],
)
def test_bad_flag_is_one_clear_line(flags, words):
    assert words in failure_of(*LOOPBACK, *flags)


def test_variables_work_and_flags_beat_them(start):
    assert "EXECD_MAX_RECORDS" in failure_of(*LOOPBACK, env={"EXECD_MAX_RECORDS": "x"})
    env = {"EXECD_PORT": "0", "EXECD_MAX_RECORDS": "x", "EXECD_ACCESS_TOKEN": ""}
    daemon = start("--max-records", 1, listen=(), env=env)
    assert daemon.address[1] != 44772
    assert daemon.get(LIST).status == 200


def test_busy_address_fails_and_harms_nobody(start, tmp_path):
    daemon = start("--listen", f"unix:{tmp_path}/sock")
    (tmp_path / "file").write_text("mine")
    assert " in use" in failure_of("--port", str(daemon.address[1]))
    for name in ("sock", "file"):
        assert " in use" in failure_of("--listen", f"unix:{tmp_path}/{name}")
    assert Client(daemon.addresses[1]).get("/ping").status == 200
    assert (tmp_path / "file").read_text() == "mine"


def test_stale_socket_is_replaced(start, tmp_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(tmp_path / "sock"))
    assert start(listen=("--listen", f"unix:{tmp_path}/sock")).get("/ping").status == 200


def test_check_tells_whether_the_daemon_answers(start, tmp_path):
    daemon = start("--access-token", TOKEN, "--listen", f"unix:{tmp_path}/sock")
    port = {"EXECD_PORT": str(daemon.address[1])}
    assert run_binary("--check", env=port).returncode == 0
    assert run_binary("--check", "--listen", f"unix:{tmp_path}/sock").returncode == 0
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        assert "timed out" in failure_of("--check", env=port)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert "No such file" in failure_of("--check", "--listen", f"unix:{tmp_path}/other")


def test_help_and_the_manual_name_the_same_flags():
    done = run_binary("--help")
    manual = (ROOT / "docs/configuration.md").read_text()
    limits = (ROOT / "docs/limits.md").read_text()
    assert done.returncode == 0
    assert set(re.findall(r"(?m)^  (--[a-z-]+)", done.stdout)) == set(
        re.findall(r"(?m)^\| `(--[a-z-]+)", manual) + re.findall(r"\| `(--[a-z-]+)` \|", limits)
    )


def test_log_has_one_line_an_event_and_none_of_the_users_text(daemon):
    daemon.run({"id": "a", "command": "echo $V; : secret", "env": {"V": "secret"}})
    daemon.post("/v1/exec", {"argv": ["secret\nforged"]}).error(422, "SPAWN_FAILED")
    daemon.post("/v1/exec", {"secret": 1}).error(400, "INVALID_ARGUMENT")
    daemon.wait_for_log("request.failed")
    assert [line.split()[1] for line in daemon.log[2:]] == [
        "process.start",
        "process.exit",
        "process.failed",
        "request.failed",
    ]
    assert "secret" not in "".join(daemon.log)


def test_unread_log_does_not_block_the_daemon(daemon):
    daemon.reading.clear()
    assert {daemon.get("/nope", checked=False).status for _ in range(2000)} == {404}
    daemon.reading.set()
    eventually(lambda: daemon.get("/nope") and any("log.dropped" in line for line in daemon.log))
