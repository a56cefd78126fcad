"""The official `opensandbox` package must understand that there are no isolated sessions."""

import uuid

import pytest
from opensandbox.models import filesystem as models
from opensandbox.models.isolated import (
    CreateIsolatedSessionRequest,
    IsolatedSessionInfo,
    IsolatedWorkspaceSpec,
)
from opensandbox.transport import RetryPolicy

from sdk.clients import exercises, refused

SESSION = str(uuid.UUID(int=1))
SESSION_CALLS = {
    "run": ["touch made"],
    "run_background": ["touch made"],
    "run_status": ["run"],
    "run_logs": ["run"],
    "get": [],
    "delete": [],
}
EDIT = models.ContentReplaceEntry(path="kept", old_content="x", new_content="y")
FILE_CALLS = {
    "read_file": ["kept"],
    "read_bytes": ["kept"],
    "read_bytes_detailed": ["kept"],
    "write_file": ["made", "x"],
    "write_files": [[models.WriteEntry(path="made", data=bytes(1 << 20))]],
    "create_directories": [[models.WriteEntry(path="made")]],
    "delete_files": [["kept"]],
    "delete_directories": [["kept"]],
    "move_files": [[models.MoveEntry(src="kept", dest="made")]],
    "set_permissions": [[models.SetPermissionEntry(path="kept")]],
    "replace_contents": [[EDIT]],
    "replace_contents_detailed": [[EDIT]],
    "search": [models.SearchEntry(path=".", pattern="*")],
    "list_directory": [models.DirectoryListEntry(path=".")],
    "get_file_info": [["kept"]],
}


@pytest.fixture
def isolation(client):
    # By default the SDK answers a 503 by trying three more times, over several seconds.
    return client.connect(retry_policy=RetryPolicy.disabled()).isolation


def unavailable():
    return refused(503, "SERVICE_UNAVAILABLE")


@exercises("IsolatedSessionsAdapter", "capabilities create attach list run_once session")
def test_no_session_can_be_had(client, isolation, tmp_path):
    found = isolation.capabilities()
    assert (found.available, found.setpriv_available, found.userns_available) == (False,) * 3
    assert (found.commit_supported, found.diff_supported) == (False, False)
    assert found.message

    request = CreateIsolatedSessionRequest(workspace=IsolatedWorkspaceSpec(path=str(tmp_path)))
    with unavailable():
        isolation.create(request)
    with unavailable():
        isolation.attach(SESSION)
    with unavailable():
        isolation.list()
    with unavailable():
        isolation.run_once("touch made", workspace=str(tmp_path))
    with unavailable(), client.entered(isolation.session(request)):
        pass
    assert not list(tmp_path.iterdir())


@exercises("IsolationSessionHandle", " ".join(SESSION_CALLS))
@exercises("IsolatedFilesystemAdapter", " ".join(FILE_CALLS))
@exercises("IsolatedFilesystemAdapter", "read_bytes_stream read_bytes_stream_detailed")
def test_a_handle_from_an_earlier_daemon_does_nothing(client, isolation, tmp_path):
    (tmp_path / "kept").write_text("x")
    info = IsolatedSessionInfo(session_id=SESSION)
    session = client.adopt(client.handle_class(info, isolation.target))
    for service, calls in ((session, SESSION_CALLS), (session.files, FILE_CALLS)):
        for method, args in calls.items():
            with unavailable():
                getattr(service, method)(*args)
    with refused(503):
        list(client.chunks(session.files.read_bytes_stream("kept")))
    with refused(503):
        session.files.read_bytes_stream_detailed("kept")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept": "x"}
