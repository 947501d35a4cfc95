"""What the containerd runtime needs of a machine. This module loads without the extra's libraries."""

import os
import platform
import re
import shutil
import sys
import tarfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from hushkube.node.runtimes.cri.pause import PROCESSORS
from hushkube.node.settings import NodeSettings

PLUGINS = ("bridge", "host-local", "loopback")
PLUGIN_FOLDERS = "/usr/lib/cni:/opt/cni/bin:/usr/libexec/cni"

_PACKAGES = {
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "nsenter": "util-linux",
}
_CAPABILITIES = {"CAP_NET_ADMIN": 12, "CAP_SYS_ADMIN": 21}


def plugin(name: str) -> str | None:
    return shutil.which(name, path=os.environ.get("CNI_PATH") or PLUGIN_FOLDERS)


def lacks(settings: NodeSettings) -> list[str]:
    """Each with its cure."""
    if sys.platform != "linux":
        return ["Linux (use --runtime hollow)"]
    return [*_privilege(), *_libraries(), *_programs(settings)]


def archive_fault(path: Path) -> str | None:
    try:
        with tarfile.open(path) as tar:
            if any(os.path.normpath(entry.name) in ("manifest.json", "index.json") for entry in tar):
                return None
    except OSError as error:
        return error.strerror or str(error)
    except (tarfile.TarError, EOFError):
        return "it is not a whole tar file"
    return "it has no manifest.json or index.json: make it with `docker save` or `ctr images export`"


def _privilege() -> Iterator[str]:
    if os.geteuid():
        yield 'root (run it as `sudo "$(command -v hushkube)" ...`)'
        return
    held = int(re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0], 16)
    missing = [name for name, bit in _CAPABILITIES.items() if not held >> bit & 1]
    if missing:
        yield f"{' and '.join(missing)} (inside a container, start that with --privileged)"


def _libraries() -> Iterator[str]:
    if not (find_spec("grpclib") and find_spec("google") and find_spec("google.protobuf")):
        yield "the gRPC libraries (install hushkube from its clone as '.[containerd]')"


def _programs(settings: NodeSettings) -> Iterator[str]:
    names = []
    if settings.cri_socket is None:
        names = list(_PACKAGES)
    elif settings.images:
        names = ["ctr"]
    missing = {name: _PACKAGES[name] for name in names if shutil.which(name) is None}
    if settings.cri_socket is None:
        missing |= {f"the CNI plugin {name}": "containernetworking-plugins" for name in PLUGINS if not plugin(name)}
        if platform.machine() not in PROCESSORS:
            yield "an amd64 or arm64 processor (or run containerd yourself, and give --cri-socket)"
    if missing:
        yield f"{', '.join(missing)} (`sudo apt-get install {' '.join(dict.fromkeys(missing.values()))}`)"
