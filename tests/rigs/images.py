"""Images made of this machine's static busybox, and a registry on loopback to pull them from."""

import base64
import gzip
import http.client
import io
import json
import platform
import subprocess
import tarfile
from contextlib import closing, contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path

from tests.rigs.ports import free_port
from tests.rigs.process import Process
from tests.rigs.programs import program
from tests.rigs.waiting import until

USER = "reader"
PASSWORD = "sesame"
_BCRYPT_OF_PASSWORD = "$2b$04$KkIVvOAY76w.Rotlvr0iy.unC8l9VzbzLAOAwgadxh1/uTO9XdcHG"


def tar_of(entries):
    """An entry of text is a link, and one of None a folder."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.mode, entry.size = 0o755, len(content)
                tar.addfile(entry, io.BytesIO(content))
            else:
                entry.mode = 0o777
                entry.linkname = content or ""
                entry.type = tarfile.SYMTYPE if content else tarfile.DIRTYPE
                tar.addfile(entry)
    return buffer.getvalue()


@cache
def _layer():
    applets = subprocess.run([program("busybox"), "--list"], capture_output=True, text=True, check=True).stdout.split()
    files = {"bin": None, "etc": None, "tmp": None, **{f"bin/{name}": "busybox" for name in applets}}
    users = b"root:x:0:0::/:/bin/sh\nguest:x:405:100::/:/bin/sh\n"
    return tar_of(files | {"bin/busybox": Path(program("busybox")).read_bytes(), "etc/passwd": users})


def _digest(data):
    return f"sha256:{sha256(data).hexdigest()}"


def _config(settings):
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "999999"], **settings},
        "rootfs": {"type": "layers", "diff_ids": [_digest(_layer())]},
    }
    return json.dumps(config).encode()


def busybox_image(name, **settings):
    """As `docker save` writes it. `settings` are those of an image's config, such as `User`. It sleeps by default."""
    manifest = [{"Config": "config", "RepoTags": [name], "Layers": ["layer"]}]
    return tar_of({"manifest.json": json.dumps(manifest).encode(), "config": _config(settings), "layer": _layer()})


def image_file(folder, name, **settings):
    (path := folder / f"{sha256(name.encode()).hexdigest()[:8]}.tar").write_bytes(busybox_image(name, **settings))
    return path


class Registry(Process):
    def __init__(self, folder, *, locked):
        folder.mkdir()
        self.address = f"127.0.0.1:{free_port()}"
        config = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": self.address}}
        if locked:
            (folder / "users").write_text(f"{USER}:{_BCRYPT_OF_PASSWORD}\n")
            config["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "users")}}
        (folder / "config.yml").write_text(json.dumps(config))
        super().__init__([program("docker-registry"), "serve", folder / "config.yml"], folder / "log")

    def push(self, repository, tag, **settings):
        """Returns the image's name."""
        config = self._blob(repository, _config(settings), "config.v1+json")
        layer = self._blob(repository, gzip.compress(_layer(), 1, mtime=0), "layer.v1.tar+gzip")
        kind = "application/vnd.oci.image.manifest.v1+json"
        manifest = {"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}
        self._ask("PUT", f"/v2/{repository}/manifests/{tag}", json.dumps(manifest).encode(), kind)
        return f"{self.address}/{repository}:{tag}"

    def _blob(self, repository, data, kind):
        place = self._ask("POST", f"/v2/{repository}/blobs/uploads/").removeprefix(f"http://{self.address}")
        self._ask("PUT", f"{place}&digest={_digest(data)}", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": _digest(data), "size": len(data)}

    def _ask(self, method, path, body=b"", kind="application/octet-stream"):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        with closing(http.client.HTTPConnection(self.address)) as connection:
            connection.request(method, path, body, {"Authorization": f"Basic {login}", "Content-Type": kind})
            response = connection.getresponse()
            assert response.status < 300, response.read()
            return response.headers["Location"]


@contextmanager
def running_registry(folder, *, locked=False):
    with Registry(folder, locked=locked) as registry:
        until(lambda: "listening on" in registry.output, every=0.01)
        yield registry
