"""The docker module under real Podman, with a registry of the test's own on loopback."""

import base64
import hashlib
import http.server
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import threading

import pytest

OCI = "application/vnd.oci.image"
AUTHORIZATION = f"Basic {base64.b64encode(b'robot:open sesame').decode()}"
# Enough for a sandbox without cgroups, a network, or the right to raise limits.
CONTAINER_OPTIONS = ["--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]


def shell_image():
    """An image with this machine's shell and one data file, as a registry's paths and bodies."""
    layer = io.BytesIO()
    libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        for path in ("/bin/sh", *libraries):
            tar.add(path)
        greeting = tarfile.TarInfo("data/greeting")
        greeting.size = 2
        tar.addfile(greeting, io.BytesIO(b"hi"))

    served = {"/v2/": b"{}"}

    def blob(kind, body):
        digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
        served[f"/v2/shell/blobs/{digest}"] = body
        return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(body)}

    files = blob("layer.v1.tar", layer.getvalue())
    config = {"os": "linux", "rootfs": {"type": "layers", "diff_ids": [files["digest"]]}}
    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [files],
    }
    return served | {"/v2/shell/manifests/1": json.dumps(manifest).encode()}


class Registry(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.served.get(self.path)
        if self.headers["Authorization"] != AUTHORIZATION:
            status = 401
        elif "manifests" in self.path and self.server.refusals:
            self.server.refusals -= 1
            status = 404
        else:
            status = 404 if body is None else 200
        body = body if status == 200 else b""
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.send_header("Content-Type", f"{OCI}.manifest.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def podman():
    if not (shutil.which("podman") and shutil.which("runc")):
        pytest.skip("needs podman and runc")
    # Podman refuses a long --runroot, so this is not under pytest's folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
        yield [
            "podman",
            "--runtime=runc",
            "--storage-driver=vfs",
            "--cgroup-manager=cgroupfs",
            "--events-backend=none",
            *(f"--{name}={state}/{name}" for name in ("root", "runroot", "tmpdir")),
        ]


@pytest.fixture
def registry():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.served, server.refusals = shell_image(), 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_example(run_recipe, podman, registry, tmp_path):
    host = f"127.0.0.1:{registry.server_port}"
    config = tmp_path / "registries.conf"
    config.write_text(f'[[registry]]\nlocation = "{host}"\ninsecure = true\n')

    def run(script, **kwargs):
        properties = {
            "image": f"{host}/shell:1",
            "script": script,
            "$mlinline/docker": {"command": podman, "container_options": CONTAINER_OPTIONS},
        }
        env = {"CONTAINERS_REGISTRIES_CONF": str(config), "NO_PROXY": "127.0.0.1"}
        output = run_recipe("docker:examples/full", tmp_path, properties, env=env, **kwargs)
        assert subprocess.check_output([*podman, "ps", "--all", "--quiet"]) == b""
        return output

    return run


def test_every_verb(run_example, registry, tmp_path):
    registry.refusals = 1
    output = run_example("echo $((6 * 7))")
    work_dir = tmp_path / "clang_ml_training"
    assert "docker pull (2)" in output
    assert "open sesame" not in output
    assert (work_dir / "written").read_text() == "two words; $(text)\n"
    assert (work_dir / "written").stat().st_uid == os.getuid()
    assert (work_dir / "printed").read_text() == "42\n"
    assert (work_dir / "copied/data/greeting").read_text() == "hi"


def test_a_failing_container_fails_the_build_and_is_removed(run_example):
    output = run_example("exit 3", fails=True)
    assert "docker start" in output
    assert "docker cp" not in output
