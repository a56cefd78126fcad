"""Sessions: shell state from run to run, and runs as ordinary processes."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import shells
from support.client import Reply, take_until, text_of
from support.shells import Session
from support.sockets import Attachment
from support.system import descriptors, eventually, exists, in_mount_namespace


@pytest.fixture
def session(daemon):
    return Session(daemon)


@pytest.fixture(
    params=["bash", *(pytest.param(name, marks=pytest.mark.root) for name in ("dash", "busybox"))]
)
def with_each_shell(request, start):
    if request.param == "bash":
        return start()
    hide = f"mount --bind /dev/null {shutil.which('bash')}"
    if request.param == "busybox":
        hide += " && mount --bind /bin/busybox $(readlink -f /bin/sh)"
    return start(wrapper=in_mount_namespace(hide))


def hold_turn(session, gate):
    """Returns the events of a run that lasts until the gate opens."""
    events = session.client.stream(session.spec(f"echo up; {gate.wait}; V=first"))
    take_until(events, "up\n")
    return events


def enqueue(session, spec):
    result = session.run(spec, wait_ms=0)
    assert (result["state"], result["pid"], result["stdout"]) == ("queued", None, "")
    return f"/v1/processes/{result['id']}"


def test_state_carries(with_each_shell):
    created = shells.state_carries(with_each_shell).created
    has_bash = with_each_shell.run("echo $BASH_VERSION")["stdout"] != "\n"
    assert created["shell"] == ("bash" if has_bash else "sh")
    assert ("functions" in created["keeps"]) == has_bash


def test_nothing_wedges(with_each_shell):
    shells.nothing_wedges(with_each_shell)


@pytest.mark.parametrize(
    ("command", "stdout", "code"),
    [
        ("trap 'echo bye $?' EXIT; V=1; (exit 3)", "bye 3\n", 3),
        ("set -e; trap 'echo bye $?' 0 INT; V=1; false; V=2", "bye 1\n", 1),
        ("trap 'echo no' EXIT; trap - EXIT; V=1", "", 0),
        ("trap 'echo no' EXIT; trap EXIT; V=1", "", 0),
        ("trap -- 'exit 7' EXIT; V=1", "", 7),
        ("trap 'V=1; exit 8' USR1; kill -USR1 $$; sleep 9", "", 8),
        ("V=1; (trap 'echo inner' EXIT; V=2); echo outer", "inner\nouter\n", 0),
        ("V=1; set -aeuC; ulimit -n 20; umask 777", "", 0),
        ("printf() { :; }; pwd() { :; }; alias set=: export=: exit=:; V=1", "", 0),
        ("V=1; exec 9>/dev/null 3>/dev/null", "", 0),
    ],
)
def test_traps_and_options_last_for_one_run(with_each_shell, command, stdout, code):
    session = Session(with_each_shell)
    result = session.run(command)
    assert (result["stdout"], result["stderr"], result["exit_code"]) == (stdout, "", code)
    assert session.out("false; echo $V $UNSET") == "1\n"


def test_removed_directory_is_said_and_no_other_takes_its_place(with_each_shell, tmp_path):
    session = Session(with_each_shell)
    (tmp_path / "precious").touch()
    session.run("mkdir build; cd build")
    (tmp_path / "build").rmdir()
    result = session.run("echo *")
    assert (result["stdout"], f"{tmp_path}/build is gone" in result["stderr"]) == ("*\n", True)
    (tmp_path / "build").mkdir()
    assert session.out("pwd") == f"{tmp_path}/build\n"
    (tmp_path / "build").rmdir()
    session.run("cd /")
    assert session.out("pwd") == "/\n"


def test_what_only_bash_has(session):
    session.out(
        """
        declare -A map=([a b]='c
        d'); list=(1 '2 3'); declare -i sum=1; readonly fixed=1; declare -n ref=sum
        shopt -s extglob globstar
        my-func() { case $1 in @(a|b)) cat <<END
        $1's
END
        esac; }; shared() { echo "$1's"; }; export -f shared
        export UID; pushd /usr >/dev/null; pushd /etc >/dev/null
        alias -- -='echo dash' quoted="echo 'x'"
        """
    )
    command = """sum+=2; echo "${map[a b]}" ${#list[@]} $ref; my-func a; bash -c 'shared b'
        -; quoted; popd; shopt -q globstar && printenv UID >/dev/null; declare -p fixed"""
    lines = [line.strip() for line in session.out(command).splitlines()]
    assert lines[:6] == ["c", "d 2 3", "a's", "b's", "dash", "x"]
    assert (lines[6].split()[0], lines[7]) == ("/usr", 'declare -r fixed="1"')
    session.out("unset -f my-func; unalias quoted; unset list")
    assert session.out("type my-func quoted 2>/dev/null; echo ${list-gone}") == "gone\n"


def test_field_case_of_strict_options(session):
    session.out("set -euo pipefail")
    assert session.run("false")["exit_code"] == 1
    session.out("PS1=; PATH=/x")
    assert session.out("echo fine") == "fine\n"


def test_locals_do_not_leak_when_a_function_exits(session):
    command = (
        "V=global; f() { local V=inner PATH=; local -r R=1; W=set; exit 4; }; if f; then :; fi"
    )
    assert session.run(command)["exit_code"] == 4
    assert session.out("echo $V $W ${R-none}; ls -d /") == "global set none\n/\n"


def test_other_traps_behave_as_in_plain_bash(daemon, session):
    command = """f() { trap 'echo returned' RETURN; echo inside; }; f; trap - RETURN
        trap 'echo failed' ERR; false; trap - ERR; false
        trap 'echo first' EXIT; saved=$(trap -p EXIT); trap 'echo second' EXIT; eval "$saved"
        trap : NONSENSE 2>/dev/null; echo $?; nonsense"""
    plain, ours = daemon.run(command), session.run(command)
    assert plain["stdout"] == "inside\nreturned\nfailed\n1\nfirst\n"
    for key in ("stdout", "stderr", "exit_code"):
        assert ours[key] == plain[key]
    assert ours["state_saved"]


def test_dynamic_variables_stay_dynamic_and_the_state_does_not_grow(session):
    command = "echo $$ $BASHPID $RANDOM$RANDOM $SHLVL"
    first = session.out(command).split()
    size = session.describe()["state_bytes"]
    for _ in range(5):
        last = session.out(command).split()
    assert (last[0] == last[1] != first[0], last[2] != first[2], last[3]) == (True, True, first[3])
    assert session.describe()["state_bytes"] == size
    assert session.run("set -x; : traced")["stderr"] == "++ : traced\n"


def test_names_that_no_variable_can_have_reach_programs(daemon):
    session = Session(daemon, env={"a.b": "dotted"})
    session.out("true")
    assert session.out("printenv a.b") == "dotted\n"


def test_virtual_environment(session, tmp_path):
    before = session.out("echo $PATH")
    session.out(f"{sys.executable} -m venv --without-pip v; . v/bin/activate")
    assert session.out("which python") == f"{tmp_path}/v/bin/python\n"
    session.out("deactivate")
    assert session.out("echo $PATH$VIRTUAL_ENV") == before


def test_own_cwd_and_env_last_for_one_run(session):
    session.out("cd /usr; A=kept; export B=kept")
    spec = {"command": "echo $PWD; printenv A B C; D=new", "cwd": "lib"}
    assert session.out({**spec, "env": {"A": "1", "B": "2", "C": "3"}}) == "/usr/lib\n1\n2\n3\n"
    assert (
        session.out("echo $PWD $A $B ${C-none} $D; printenv A || :") == "/usr kept kept none new\n"
    )
    reply = session.client.post("/v1/exec", session.spec({**spec, "cwd": "/no/such"}))
    assert "/no/such" in reply.error(422, "SPAWN_FAILED")
    assert session.describe()["cwd"] == "/usr"


def test_streams_stdin_and_terminals(daemon, session):
    result = session.run({"command": "read -r V; cat; echo err >&2", "stdin": "one\ntwo"})
    assert (result["stdout"], result["stderr"], result["session"]) == ("two", "err\n", session.id)
    assert session.out("wc -c; echo $V; TERM=mine") == "0\none\n"
    assert session.out({"command": "test -t 0 && echo $TERM", "pty": {}}) == "xterm-256color\r\n"
    assert session.out("echo $TERM") == "mine\n"
    assert session.out("#" + "'" * 2_000_000 + "\necho long") == "long\n"


def test_runs_never_mix(session):
    def run(number):
        return session.out(f"N=$((N + 1)); echo {number}; sleep .01; echo $N").split()

    with ThreadPoolExecutor(8) as pool:
        names, counts = zip(*pool.map(run, range(24)), strict=True)
    assert names == tuple(map(str, range(24)))
    assert sorted(map(int, counts)) == list(range(1, 25))


def test_queue_keeps_its_order_and_timeouts_start_with_the_run(daemon, session, gate):
    events = hold_turn(session, gate)
    slow = enqueue(session, {"command": "V+=,second; cd /usr", "timeout_ms": 3000})
    last = enqueue(session, {"command": "read -r W; echo $V $W $PWD", "stdin_open": True})
    attachment = Attachment(daemon, last)
    attachment.send("typed\n")
    assert daemon.ids(state="queued") == [path.rpartition("/")[2] for path in (slow, last)]
    assert (session.describe()["queued"], list(daemon.get(f"{last}/output").events())) == (2, [])
    daemon.post(f"{last}/signal", {"signal": "INT"}).error(409, "CONFLICT")
    assert daemon.get(slow, wait_ms=3100).json()["state"] == "queued"
    gate.open()
    list(events)
    assert daemon.wait(slow)["success"]
    assert attachment.finish() == b"first,second typed /usr\n"
    assert (daemon.get(last).json()["cwd"], session.describe()["running"]) == ("/usr", None)


def test_queued_run_can_be_killed_left_or_fail(daemon, session, gate):
    events = hold_turn(session, gate)
    record = daemon.delete(enqueue(session, "V=killed")).json()
    assert (record["reason"], record["exit_code"], record["state_saved"]) == ("killed", None, False)
    left = daemon.send("POST", "/v1/exec", session.spec("W=left"))
    eventually(lambda: session.describe()["queued"] == 1)
    left.close()
    eventually(lambda: session.describe()["queued"] == 0)

    doomed = session.spec({"id": "doomed", "command": "true", "cwd": "/no/such"})
    waiting = daemon.send("POST", "/v1/exec", doomed, format="ndjson")
    eventually(lambda: session.describe()["queued"] == 1)
    follower = daemon.follow("/v1/processes/doomed")
    assert daemon.post("/v1/processes", doomed).json()["state"] == "queued"
    gate.open()
    list(events)
    Reply(waiting, "POST", "/v1/exec", True).error(422, "SPAWN_FAILED")
    assert next(follower)["code"] == "SPAWN_FAILED"
    assert session.out("echo $V $W") == "first\n"


@pytest.mark.slow
def test_stream_is_kept_alive_while_it_is_queued(daemon, session, gate):
    first = hold_turn(session, gate)
    events = daemon.stream(session.spec("echo $V"))
    assert next(events) == {"type": "ping"}
    gate.open()
    list(first)
    assert [event["type"] for event in events] == ["start", "stdout", "exit"]


def test_killed_run_leaves_the_state_even_if_it_exits_politely(daemon, session):
    session.out("V=before")
    spec = session.spec({"id": "run", "command": "V=after; trap 'exit 0' TERM; echo up; read -r"})
    events = daemon.stream({**spec, "stdin_open": True})
    take_until(events, "up\n")
    assert session.describe()["running"] == "run"
    assert not daemon.delete("/v1/processes/run").json()["state_saved"]
    assert not session.run("V=after; kill -TERM $$")["state_saved"]
    assert session.out("echo $V") == "before\n"


def test_named_run_outlives_its_connection_and_is_joined(daemon, session, gate):
    spec = session.spec({"id": "run", "command": f"echo up; {gate.wait}; N=$((N + 1))"})
    reply = daemon.post("/v1/exec", spec, format="ndjson")
    take_until(reply.events(), "up\n")
    reply.close()
    gate.open()
    assert daemon.run(spec)["joined"]
    assert session.out("echo $N") == "1\n"
    daemon.post("/v1/exec", {**spec, "session": Session(daemon).id}).error(409, "CONFLICT")


def test_background_run_gets_a_copy_and_holds_no_queue(daemon, session, gate):
    session.out("V=saved; f() { echo $V; }")
    events = hold_turn(session, gate)
    path = daemon.spawn(session.spec("f; V=server; cd /; trap 'echo bye' EXIT"))
    assert text_of(daemon.follow(path)) == "saved\nbye\n"
    assert "state_saved" not in daemon.get(path).json()
    gate.open()
    list(events)
    daemon.spawn(session.spec("sleep 999"))
    assert session.out("f") == "first\n"


@pytest.mark.parametrize("kill", ["false", "true"])
def test_delete(daemon, session, gate, kill):
    result = session.run("nohup sleep 900 >/dev/null 2>&1 & echo $!")
    server = daemon.spawn(session.spec("sleep 999"))
    other = daemon.spawn(Session(daemon).spec("sleep 999"))
    events = hold_turn(session, gate)
    queued = enqueue(session, "echo never")
    assert daemon.delete(session.path, kill=kill).status == 204

    lives = kill == "false"
    assert exists(int(result["stdout"])) == lives
    for path in (f"/v1/processes/{result['id']}", server):
        assert daemon.get(path).json()["tree_alive"] == lives
    assert daemon.get(other).json()["state"] == "running"
    assert (list(events)[-1]["reason"], daemon.get(queued).json()["reason"]) == ("killed",) * 2
    daemon.get(session.path).error(404, "NOT_FOUND")
    daemon.post("/v1/exec", session.spec("true")).error(404, "NOT_FOUND")
    assert Session(daemon, id=session.id).out("echo ${V-new}") == "new\n"


def test_shutdown_ends_queued_runs(daemon, session, gate):
    events = hold_turn(session, gate)
    queued = daemon.follow(enqueue(session, "echo never"))
    daemon.process.terminate()
    assert [event["reason"] for event in (list(events)[-1], *queued)] == ["killed"] * 2


def test_state_past_the_limit_is_not_kept_and_the_caller_is_told(start):
    daemon = start("--max-session-bytes", 100_000)
    session = Session(daemon)
    session.out("V=before")
    result = session.run("V=after; cd /; BIG=$(printf %0100000d 0); echo ran")
    assert (result["stdout"], result["success"], result["state_saved"]) == ("ran\n", True, False)
    assert "--max-session-bytes" in result["state_error"]
    assert session.out("echo $V ${#BIG}") == "before 0\n"
    daemon.post("/v1/sessions", {"env": {"BIG": "x" * 100_000}}).error(413, "TOO_LARGE")
    start("--max-session-bytes", 10).post("/v1/sessions").error(413, "TOO_LARGE")


@pytest.mark.parametrize(
    "command",
    [
        "exec 217>&-",
        "builtin trap - EXIT",
        "echo junk >&217",
        r"printf 'bash\0/\0V=\"open\0\0\0\0end\0' >&217",
        "builtin() { :; }",
        "ulimit -f 0",
    ],
)
def test_spoilt_hand_over_keeps_the_earlier_state(session, command):
    session.out("V=before")
    result = session.run(f"V=after; {command}")
    assert (result["exit_code"], result["state_saved"]) == (0, False)
    assert session.out("echo $V") == "before\n"


def test_creation_list_and_limits(start, tmp_path):
    daemon = start("--max-sessions", 2)
    assert daemon.post("/v1/sessions", {"id": "a", "cwd": "/usr"}).json(201)["cwd"] == "/usr"
    daemon.post("/v1/sessions", {"id": "a"}).error(409, "CONFLICT")
    for spec in ({"id": "a/b"}, {"command": "x"}, {"user": ":"}, {"capabilities": ["none"]}):
        daemon.post("/v1/sessions", spec).error(400, "INVALID_ARGUMENT")
    (tmp_path / "rc").write_text("echo no way >&2; exit 3")
    for spec, named in (
        ({"cwd": "/no/such"}, "/no/such"),
        ({"user": "no-such-user"}, "no-such-user"),
        ({"env": {"BASH_ENV": "rc"}}, "code 3: no way"),
    ):
        assert named in daemon.post("/v1/sessions", spec).error(422, "SPAWN_FAILED")
    second = daemon.post("/v1/sessions").json(201)
    assert second["cwd"] == str(tmp_path)
    assert "--max-sessions" in daemon.post("/v1/sessions").error(429, "BUSY")
    listed = daemon.get("/v1/sessions").json()["items"]
    assert ([each["id"] for each in listed], daemon.ids()) == (["a", second["id"]], [])


@pytest.mark.parametrize(
    "fields",
    [
        {"user": "root"},
        {"network": "none"},
        {"seccomp": "none"},
        {"limits": {"pids": 9}},
        {"capabilities": []},
        {"write_paths": []},
        {"command": None, "argv": ["true"]},
    ],
    ids=json.dumps,
)
def test_run_cannot_choose_its_rights(daemon, session, fields):
    for route in ("/v1/exec", "/v1/processes"):
        daemon.post(route, {**session.spec("true"), **fields}).error(400, "INVALID_ARGUMENT")


@pytest.mark.root
def test_user_and_confinement_hold_for_every_run(with_each_shell, shared):
    fields = {"write_paths": [str(shared)], "network": "none", "seccomp": {"deny": ["mkdir"]}}
    session = Session(with_each_shell, user="nobody", cwd=str(shared), **fields)
    session.out("V=kept; touch mine")
    result = session.run("touch /var/tmp/no 2>&- || echo $V $USER $(id -u)")
    assert result["stdout"] == "kept nobody 65534\n"
    assert set(result["enforced"]) == set(fields)


@pytest.mark.root
def test_policy_binds_sessions(start, tmp_path):
    (tmp_path / "policy").write_text('{"user":"nobody","write_paths":[]}')
    daemon = start("--policy", "policy")
    daemon.post("/v1/sessions", {"user": "root"}).error(403, "FORBIDDEN")
    session = Session(daemon, cwd="/")
    session.out("V=1")
    assert session.out("echo $V $(id -u)") == "1 65534\n"


@pytest.mark.root
def test_runs_leave_nothing_behind(daemon):
    Session(daemon).out("true")
    before = descriptors(daemon.pid)
    for _ in range(20):
        session = Session(daemon)
        session.out("true")
        daemon.delete(session.path).bytes(204)
    eventually(lambda: descriptors(daemon.pid) <= before)


@pytest.mark.parametrize("gone", ["b", "a/b"])
def test_parent_of_a_removed_directory_is_where_it_was(with_each_shell, tmp_path, gone):
    session = Session(with_each_shell)
    session.run(f"mkdir -p {gone}; cd {gone}")
    shutil.rmtree(tmp_path / gone[0])
    session.run("cd -P " + "/".join(".." for _ in gone.split("/")))
    assert session.out("pwd; ls -A") == f"{tmp_path}\n"


def test_background_run_is_its_program(daemon, session):
    server = "sh -c 'trap : HUP; echo $$; until read -r _; do :; done'"
    path = daemon.spawn(session.spec({"command": server, "stdin_open": True}))
    pid = int(daemon.read_until(path, "\n"))
    daemon.post(f"{path}/signal", {"signal": "HUP"}).bytes(204)
    daemon.post(f"{path}/stdin", b"\n").bytes(204)
    record = daemon.wait(path)
    assert (record["pid"], record["success"]) == (pid, True)


def test_background_run_has_the_aliases(with_each_shell):
    session = Session(with_each_shell)
    session.out("alias greet='echo hi'; V=1")
    path = with_each_shell.spawn(session.spec("greet $V"))
    assert text_of(with_each_shell.follow(path)) == "hi 1\n"


def test_function_that_bash_misprints_takes_no_other_with_it(session):
    odd = "m() {\nif ! cat <<E\nx\nE\nthen\necho a\nfi\necho b\n}"
    session.out(f"a() {{ echo a; }}; z() {{ echo z; }}; export -f z; {odd}")
    result = session.run("a; z; bash -c z; declare -F m >/dev/null || echo lost")
    lost = "the function m\n" in result["stderr"]
    assert result["stdout"] == "a\nz\nz\n" + "lost\n" * lost
    assert session.out("a; z") == "a\nz\n"


def test_shell_that_starts_strict(daemon, tmp_path):
    (tmp_path / "strict").write_text("set -eu")
    for env in ({"BASH_ENV": "strict"}, {"SHELLOPTS": "errexit:nounset"}):
        session = Session(daemon, env=env)
        session.out({"command": "V=1", "env": env})
        assert session.out({"command": "echo $_ $V", "env": env}) == "bash 1\n"


def test_options_that_are_turned_off_stay_off(session):
    session.out("shopt -u sourcepath; shopt -s nullglob")
    assert session.out("shopt -p sourcepath nullglob cmdhist || :").split()[1::3] == [
        "-u",
        "-s",
        "-s",
    ]


def test_each_terminal_has_its_own_size_and_a_locale(start):
    session = Session(start(env={"COLUMNS": "33"}, wrapper=["env", "-u", "LANG"]))
    for cols in (99, 200):
        command = "printenv COLUMNS; /bin/true; echo $COLUMNS $LANG"
        assert session.out({"command": command, "pty": {"cols": cols}}) == f"{cols} C.UTF-8\r\n"
    assert session.out("echo $COLUMNS ${LANG-none}") == "33 none\n"
