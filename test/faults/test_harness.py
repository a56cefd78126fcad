"""That the jail holds, that a sweep notices what it should, and what no sweep can see."""

import pytest

from faults.sweep import sweep
from support.files import file_url

pytestmark = pytest.mark.root


def test_only_its_folder_is_writable_and_only_its_processes_show(box):
    script = "find $(findmnt -ln -o TARGET) -maxdepth 0 -type d -writable"
    writable = set(box.run(script)["stdout"].split()) - {"/dev/pts"}
    assert writable == {str(box.work.parent), str(box.other), str(box.work)}
    assert list(box.others().values()) == ["execd-keeper"]


def test_leftovers_show(box):
    assert box.leftovers() is None
    with box.connect() as sock:
        sock.sendall(b"GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert sock.recv(1)
        assert "descriptors" in box.leftovers()
    box.spawn({"argv": ["sleep", "999"]})
    assert "processes" in box.leftovers()


def test_a_wrong_answer_fails_the_sweep_and_names_the_call(box):
    def demands_success(box):
        with box.trial():
            assert box.get(file_url("/etc/passwd")).status == 200

    with pytest.raises(AssertionError) as failure:
        sweep(box, demands_success)
    assert "failed in execd" in failure.value.__notes__[0]
    assert ".c:" in failure.value.__notes__[0]


def test_a_timer_needs_no_memory(box):
    """One that libevent had no room for would never fire, and nobody would be told."""

    def many_timers(box):
        with box.trial() as client:
            for _ in range(20):
                client.connect()
            client.get("/ping").bytes()

    faults = sweep(box, many_timers)
    assert "epoll_ctl" in {fault.call for fault in faults}
    for fault in faults:
        assert not (
            fault.call == "realloc" and "libevent" in fault.frames[1][1] + fault.frames[0][1]
        )
