"""Files through the official SDKs."""

import asyncio
import io
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from opensandbox import Sandbox, SandboxSync
from opensandbox.config import ConnectionConfig, ConnectionConfigSync
from opensandbox.exceptions import SandboxApiException
from opensandbox.models import filesystem as models

from support.schema import ROOT
from support.system import MIB, PATIENCE


@pytest.fixture
def sandbox(domain):
    config = ConnectionConfigSync(domain=domain, api_key="unused")
    sandbox = SandboxSync.create("any", connection_config=config)
    yield sandbox
    sandbox.close()


def test_write_and_read(sandbox, tmp_path):
    files, large = sandbox.files, random.Random(1).randbytes(5 * MIB)
    contents = {
        'a/ü "名".txt': "one\r\ntwo\n",
        "bytes": bytes(range(256)),
        "stream": io.BytesIO(large),
        "empty": "",
    }
    files.write_files(
        [models.WriteEntry(path=f"{tmp_path}/{name}", data=data) for name, data in contents.items()]
    )
    text = f'{tmp_path}/a/ü "名".txt'
    assert files.read_file(text) == "one\r\ntwo\n"
    assert files.read_file(text, offset=2, limit=1) == "two"
    assert files.read_bytes("bytes", range_header="bytes=254-") == b"\xfe\xff"
    assert b"".join(files.read_bytes_stream("stream")) == large
    assert (tmp_path / "empty").stat().st_mode & 0o777 == 0o755
    with pytest.raises(SandboxApiException) as missing:
        files.read_file("gone")
    assert missing.value.status_code == 404


def test_the_other_routes(sandbox, tmp_path):
    files = sandbox.files
    files.create_directories([models.WriteEntry(path="a/b", mode=750)])
    files.write_file("a/b/f.c", "x x", mode=644)
    files.set_permissions([models.SetPermissionEntry(path="a/b/f.c", mode=600)])
    edit = models.ContentReplaceEntry(path="a/b/f.c", old_content="x", new_content="yz")
    assert files.replace_contents_detailed([edit])[0].replaced_count == 2
    files.replace_contents([edit])
    files.move_files([models.MoveEntry(src="a/b/f.c", dest="a/g.c")])
    info = files.get_file_info(["a/g.c"])["a/g.c"]
    assert (info.mode, info.size, info.owner) == (600, 5, tmp_path.owner())
    assert info.modified_at.timestamp() == pytest.approx(
        (tmp_path / "a/g.c").stat().st_mtime, abs=0.002
    )
    assert [entry.path for entry in files.search(models.SearchEntry(path=".", pattern="*.c"))] == [
        f"{tmp_path}/a/g.c"
    ]
    assert [entry.mode for entry in files.list_directory(models.DirectoryListEntry(path="a"))] == [
        750,
        600,
    ]
    files.delete_files(["a/g.c"])
    files.delete_directories(["a"])
    assert not (tmp_path / "a").exists()


@pytest.mark.root
def test_as_another_user(sandbox, shared):
    sandbox.files_with_identity(1234, 77).write_file(f"{shared}/a/f", "x")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in shared.rglob("*")} == {(1234, 77)}


def test_async_client(domain, tmp_path):
    async def main():
        config = ConnectionConfig(domain=domain, api_key="unused")
        async with await Sandbox.create("any", connection_config=config) as sandbox:
            await asyncio.gather(
                *(sandbox.files.write_file(f"many/{n}", str(n)) for n in range(20))
            )
            return await sandbox.files.read_file("many/7")

    assert (asyncio.run(main()), len(os.listdir(tmp_path / "many"))) == ("7", 20)


@pytest.mark.slow
def test_javascript(domain, tmp_path):
    # Beside its packages, since that is where a module looks for them.
    (tmp_path / "node_modules").symlink_to(ROOT / "build/node/node_modules")
    script = shutil.copy(Path(__file__).parent / "js/files.mjs", tmp_path)
    subprocess.run(["node", script, domain, tmp_path / "work"], check=True, timeout=PATIENCE)
    written = {path.name: path.read_bytes() for path in (tmp_path / "work").iterdir()}
    assert written == {"blob": b"", "stream": bytes(range(256)) * 4096}
