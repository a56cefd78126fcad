"""The settings that OpenSandbox's daemon has, in its spellings."""

import pytest

from support.daemon import LOOPBACK, run_binary


def init(*flags, script="true", env=None):
    return run_binary(*LOOPBACK, *flags, "--init", "--", "sh", "-c", script, env=env)


def test_those_without_effect_are_taken(start):
    flags = ["-graceful-shutdown-timeout=1m30.5s", "--jupyter-idle-poll-interval", "0"]
    flags += [
        "-jupyter-reply-finalize-timeout",
        "200µs",
        "--jupyter-host=",
        "-log-level=7",
        "tail",
        "-f",
        "/dev/null",
    ]
    assert start(*flags, env={"EXECD_API_GRACE_SHUTDOWN": "3s", "EXECD_INIT": "1"}).run("true")[
        "success"
    ]


@pytest.mark.parametrize(
    ("flags", "env", "named"),
    [
        (["--isolation-config=a.toml"], {}, "isolated"),
        ([], {"EXECD_ISOLATION_CONFIG": "a.toml"}, "isolated"),
        ([], {"OPENSANDBOX_LIFECYCLE": '{"preStart":{}}'}, "OPENSANDBOX_LIFECYCLE"),
        ([], {"EXECD_API_GRACE_SHUTDOWN": "3"}, "EXECD_API_GRACE_SHUTDOWN"),
        (["--jupyter-idle-poll-interval=1 day"], {}, "duration"),
        (["--log-level=8"], {}, "0 to 7"),
        ([], {"JUPYTER_HOST": "https://localhost"}, "TLS"),
        (["--jupyter-host=http://localhost:port"], {}, "--jupyter-host"),
        (["--log-file=/no/such/file"], {}, "/no/such/file"),
        (["tail", "-f"], {}, "not a flag"),
    ],
)
def test_those_that_cannot_be_honoured_fail_the_start(flags, env, named):
    done = init(*flags, script="echo ran", env=env)
    assert (done.returncode in (1, 2), done.stdout, named in done.stderr) == (True, "", True)


def test_log_level_and_file(tmp_path):
    assert init("--log-level=4").stderr == ""
    (log := tmp_path / "log").write_text("earlier\n")
    assert init(env={"EXECD_LOG_FILE": str(log)}).stderr == ""
    assert log.read_text().startswith("earlier\n")
    assert "daemon.ready" in log.read_text()


def test_entrypoint_gets_the_token_with_which_it_starts_jupyter():
    script = "echo $JUPYTER_TOKEN; tr -d '\\0' </proc/$PPID/cmdline | grep -c hors[e]"
    assert init("--jupyter-token=horse", script=script).stdout == "horse\n0\n"


def test_legacy_events_have_no_exit_code(start):
    daemon = start(env={"EXECD_SSE_LEGACY_COMPAT": "true"})
    for command, text in ("true", b"execution_complete"), ("exit 3", b'"evalue":"3"'):
        body = daemon.post("/command", {"command": command}).bytes()
        assert (text in body, b"exit_code" in body) == (True, False)
