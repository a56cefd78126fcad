"""Checks of terminals and sessions that hold on every platform, with bash or with sh."""

from .client import as_spec, numbers
from .sockets import Attachment, Terminal


class Session:
    def __init__(self, client, **spec):
        self.client = client
        self.created = client.post("/v1/sessions", spec).json(201)
        self.id = self.created["id"]
        self.path = f"/v1/sessions/{self.id}"

    def spec(self, spec):
        return {**as_spec(spec), "session": self.id}

    def run(self, spec, **options):
        return self.client.run(self.spec(spec), **options)

    def out(self, spec):
        result = self.run(spec)
        assert (result["stderr"], result["exit_code"], result["state_saved"]) == ("", 0, True)
        return result["stdout"]

    def describe(self):
        return self.client.get(self.path).json()


def terminal_works(client, workload=None):
    command = "test -t 0 && test -t 1 && test -t 2 && stty size && echo $TERM >&2"
    result = client.run({"command": command, "pty": {"rows": 30, "cols": 100}})
    assert (result["stdout"], result["stderr"]) == ("30 100\r\nxterm-256color\r\n", "")
    for _ in range(5):
        output = client.run({"command": "seq 30000", "pty": {}})["stdout"]
        assert output == numbers(30000).replace("\n", "\r\n")
    path = client.spawn({"command": "read -r line; echo got $line; stty size", "pty": {}})
    assert client.post(f"{path}/resize", {"rows": 5, "cols": 7}).status == 204
    attachment = Attachment(client, path)
    attachment.send("名\n")
    assert attachment.finish().endswith("got 名\r\n5 7\r\n".encode())
    return "devpts"


def job_control_works(client, argv):
    terminal = Terminal(client, {"argv": argv})
    terminal.see_prompt()
    job = 'sh -c \'trap "echo again" CONT; trap "stty size" WINCH; echo up; '
    terminal.type(job + "while :; do sleep 1 & wait; done'\r")
    terminal.see("up")
    terminal.resize(30, 100)
    terminal.see("30 100")
    terminal.type("\x1a")
    terminal.see_prompt()
    assert "Stopped" in terminal.describe()
    terminal.type("fg\r")
    terminal.see("again")
    terminal.type("\x03")
    terminal.see_prompt()
    terminal.type("echo status $?; exit 3\r")
    terminal.finish()
    assert "status 130" in terminal.lines()
    assert terminal.events[-1]["exit_code"] == 3


def state_carries(client):
    session = Session(client, cwd="/", env={"FIRST": "1", "GONE": "2"})
    odd = 'it\'s "a"\n\\ $HOME `x` 名\t\x01'
    session.out(
        {"command": "cd /bin; PLAIN=$ODD; export OUT=$ODD; unset GONE", "env": {"ODD": odd}}
    )
    result = session.run("alias greet='echo hi'; umask 027; trap 'echo bye $?' EXIT; exit 6")
    assert (result["stdout"], result["exit_code"], result["state_saved"]) == ("bye 6\n", 6, True)
    assert session.out('printf %s "$PLAIN"; sh -c \'printf %s "$OUT$PLAIN"\'') == odd * 2
    assert session.out("echo $PWD $FIRST ${GONE-no} ${ODD-no}; greet; umask") == (
        "/bin 1 no no\nhi\n0027\n"
    )
    return session


def nothing_wedges(client):
    session = Session(client)
    lines = "".join(f"line {n} 'x' \"$y\"\n" for n in range(3000))
    assert session.out(f"cat <<'END'\n{lines}END") == lines
    assert session.out("echo a # c") == "a\n"
    result = session.run('echo "open')
    assert (result["exit_code"], result["stdout"], bool(result["stderr"])) == (2, "", True)
    result = session.run("echo bye; exit 6")
    assert (result["stdout"], result["exit_code"]) == ("bye\n", 6)
    result = session.run("exec true")
    assert (result["success"], result["state_saved"]) == (True, False)
    assert "exec" in result["state_error"]
    assert session.out("cd /bin; V=1; set -eu") == ""
    assert session.run("false")["exit_code"] == 1
    assert session.out("false; echo $UNSET ok") == "ok\n"
    result = session.run({"command": "cd /; V=2; while :; do :; done", "timeout_ms": 300})
    assert (result["reason"], result["state_saved"]) == ("timeout", False)
    session.out("PS1=; PATH=/x; IFS=e; exec >/dev/null 2>&1 <&-")
    assert session.out('echo "fine $PWD $V"') == "fine /bin 1\n"
