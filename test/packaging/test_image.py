"""The OCI image, used as OpenSandbox's server uses it."""

import json
import signal
from types import SimpleNamespace

import pytest
from artifacts import VERSION, artifact, output
from sandboxes import BOOTSTRAP, FOLDER

from support import oci


@pytest.fixture
def image(tmp_path):
    output("tar", "-xf", artifact(f"execd-{VERSION}-image.tar"), "-C", tmp_path)

    def blob(descriptor):
        return tmp_path / "blobs" / descriptor["digest"].replace(":", "/")

    (entry,) = json.loads((tmp_path / "index.json").read_text())["manifests"]
    assert entry["annotations"]["org.opencontainers.image.ref.name"] == f"execd:{VERSION}"
    manifest = json.loads(blob(entry).read_text())
    root = tmp_path / "root"
    root.mkdir()
    for layer in manifest["layers"]:
        output("tar", "-xpf", blob(layer), "-C", root)
    config = json.loads(blob(manifest["config"]).read_text())["config"]
    return SimpleNamespace(root=root, config=config)


@pytest.fixture
def run_image(sandbox, image):
    def start(*args, **options):
        env = dict(entry.split("=", 1) for entry in image.config["Env"])
        # None keeps the image's own binary in view.
        return sandbox(*args, base=image.root, files={"/execd": None}, env=env, **options)

    return start


def test_layout(image):
    assert (image.config["Entrypoint"], image.config["WorkingDir"]) == (["/execd"], "/")
    assert (image.root / "execd").read_bytes() == artifact("execd").read_bytes()
    for name in ("execd", "bootstrap.sh"):
        assert (image.root / name).lstat().st_mode == 0o100755
    assert "======== busybox " in (image.root / "usr/share/doc/execd/NOTICES").read_text()


def test_stays_up_as_docker_starts_it(run_image, image):
    box = run_image(*image.config["Entrypoint"], "tail", "-f", "/dev/null")
    assert box.api("127.0.0.1").run("pwd")["stdout"] == "/\n"
    assert all(address.startswith(("127.0.0.1:", "[::1]:")) for address in box.listeners())
    box.signal(signal.SIGTERM)
    assert box.result() == (0, "")


def test_init_container_equips_a_sandbox(run_image, sandbox, debian, shared):
    volume = [oci.bind(shared, FOLDER)]
    copy = f"cp ./execd ./bootstrap.sh {FOLDER} && chmod +x {FOLDER}/execd {BOOTSTRAP}"
    assert run_image("/bin/sh", "-c", copy, mounts=volume, user=1000).result() == (0, "")
    box = sandbox(BOOTSTRAP, "tail", "-f", "/dev/null", base=debian, mounts=volume, user=1000)
    assert box.api().run("id -u; ls $EXECD_ENVS")["stdout"] == f"1000\n{FOLDER}/.env\n"
