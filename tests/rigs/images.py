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

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}.get(platform.machine())
USER = "reader"
PASSWORD = "sesame"
_BCRYPT_OF_PASSWORD = "$2b$04$KkIVvOAY76w.Rotlvr0iy.unC8l9VzbzLAOAwgadxh1/uTO9XdcHG"


class Entry:
    """An entry for `tar_of` with fields of its own, which are those of TarInfo: `Entry(b"x", mode=0o600, uid=101)`."""

    def __init__(self, content, **fields):
        self.content = content
        self.fields = fields


def tar_of(entries):
    """An entry of bytes is a file, one of text a link, and one of None a folder. Takes a dict, or a list of pairs."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, given in entries.items() if isinstance(entries, dict) else entries:
            entry = given if isinstance(given, Entry) else Entry(given)
            header = tarfile.TarInfo(name)
            is_file = isinstance(entry.content, bytes)
            if is_file:
                header.mode = 0o755
                header.size = len(entry.content)
            else:
                header.mode = 0o777
                header.linkname = entry.content or ""
                header.type = tarfile.SYMTYPE if entry.content else tarfile.DIRTYPE
            for field, value in entry.fields.items():
                setattr(header, field, value)
            tar.addfile(header, io.BytesIO(entry.content) if is_file else None)
    return buffer.getvalue()


@cache
def busybox_layer():
    applets = subprocess.run([program("busybox"), "--list"], capture_output=True, text=True, check=True).stdout.split()
    files = {"bin": None, "etc": None, "tmp": None, **{f"bin/{name}": "busybox" for name in applets}}
    users = b"root:x:0:0::/:/bin/sh\nguest:x:405:100::/:/bin/sh\n"
    return tar_of(files | {"bin/busybox": Path(program("busybox")).read_bytes(), "etc/passwd": users})


def digest_of(data):
    return f"sha256:{sha256(data).hexdigest()}"


def config_of(layers, **settings):
    config = {
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "999999"], **settings},
        "rootfs": {"type": "layers", "diff_ids": [digest_of(layer) for layer in layers]},
    }
    return json.dumps(config).encode()


def saved_image(name, layers, **settings):
    """As `docker save` writes it. `settings` are those of an image's config, such as `User`. It sleeps by default."""
    files = {f"layer{number}": layer for number, layer in enumerate(layers)}
    manifest = [{"Config": "config", "RepoTags": [name], "Layers": list(files)}]
    return tar_of({"manifest.json": json.dumps(manifest).encode(), "config": config_of(layers, **settings), **files})


def busybox_image(name, *layers, **settings):
    """`layers` go on top of busybox, each as the entries for `tar_of`."""
    return saved_image(name, [busybox_layer(), *map(tar_of, layers)], **settings)


def image_file(folder, name, *layers, **settings):
    path = folder / f"{sha256(name.encode()).hexdigest()[:8]}.tar"
    path.write_bytes(busybox_image(name, *layers, **settings))
    return path


def pull_secret(name, place, password=PASSWORD):
    config = {"auths": {place: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}}
    data = {".dockerconfigjson": base64.b64encode(json.dumps(config).encode()).decode()}
    return {"metadata": {"namespace": "default", "name": name}, "type": "kubernetes.io/dockerconfigjson", "data": data}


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
        config = self._blob(repository, config_of([busybox_layer()], **settings), "config.v1+json")
        layer = self._blob(repository, gzip.compress(busybox_layer(), 1, mtime=0), "layer.v1.tar+gzip")
        kind = "application/vnd.oci.image.manifest.v1+json"
        manifest = {"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}
        self._ask("PUT", f"/v2/{repository}/manifests/{tag}", json.dumps(manifest).encode(), kind)
        return f"{self.address}/{repository}:{tag}"

    def _blob(self, repository, data, kind):
        place = self._ask("POST", f"/v2/{repository}/blobs/uploads/").removeprefix(f"http://{self.address}")
        self._ask("PUT", f"{place}&digest={digest_of(data)}", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest_of(data), "size": len(data)}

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
