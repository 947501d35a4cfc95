"""The configuration of a node's own containerd, and of its CNI network."""

import json
import os
import shlex
import shutil
import tomllib
from pathlib import Path

from hushkube.base.files import write_file
from hushkube.node.network.addresses import BRIDGE
from hushkube.node.network.routed.switch import Switch
from hushkube.node.runtimes.cri import pause
from hushkube.node.runtimes.cri.needs import PLUGINS, plugin

_UNUSED = (
    *(f"io.containerd.snapshotter.v1.{name}" for name in ("aufs", "btrfs", "devmapper", "zfs")),
    *(f"io.containerd.internal.v1.{name}" for name in ("opt", "restart", "tracing")),
    "io.containerd.tracing.processor.v1.otlp",
)
_CONFIG = """\
# Written at each start of the node.
version = 2
root = {root}
state = {state}
disabled_plugins = {unused}

[grpc]
address = {socket}

[debug]
level = "error"

[timeouts]
"io.containerd.timeout.shim.load" = "60s"

# From 2.0 on it is enabled by default, and would replace the socket of the machine's own containerd.
[plugins."io.containerd.nri.v1.nri"]
disable = true

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {pause}
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
stats_collect_period = 86400

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {plugins}
conf_dir = {networks}

[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = {snapshotter}

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
Root = {runc}
"""


def write_config(folder: Path, socket: str, snapshotter: str) -> None:
    places = {name: str(folder / name) for name in ("root", "state", "plugins", "networks")}
    others = {"runc": str(folder / "state/runc"), "socket": socket, "snapshotter": snapshotter}
    values = {**places, **others, "unused": _UNUSED, "pause": pause.IMAGE}
    quoted = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    write_file(folder / "config.toml", _CONFIG.format_map(quoted).encode())


def configured_folder(folder: Path) -> Path | None:
    """Where the folder was when its configuration was written."""
    try:
        return Path(tomllib.loads((folder / "config.toml").read_text())["root"]).parent
    except (OSError, ValueError, KeyError):
        return None


def write_network(folder: Path, name: str, switch: Switch) -> None:
    subnet = switch.subnet
    ipam = {
        "type": "host-local",
        "ranges": [[{"subnet": str(subnet.network), "gateway": subnet.gateway, "rangeStart": str(subnet.network[4])}]],
        "routes": [{"dst": "0.0.0.0/0", "gw": subnet.gateway}],
        "dataDir": str(folder / "addresses"),
    }
    bridge = {"type": "bridge", "bridge": BRIDGE, "mtu": switch.mtu, "ipam": ipam}
    for place in ("plugins", "networks"):
        (folder / place).mkdir(exist_ok=True)
    for each in PLUGINS:
        _install_plugin(folder / "plugins" / each, switch)
    network = {"cniVersion": "0.4.0", "name": name, "plugins": [bridge]}
    write_file(folder / "networks/pods.conflist", json.dumps(network, indent=2).encode())


def _install_plugin(path: Path, switch: Switch) -> None:
    """The bridge is in the node's namespace, so its plugin has to run there."""
    real = plugin(path.name) or path.name
    if path.name == "bridge":
        command = shlex.join([shutil.which("nsenter") or "nsenter", f"--net={switch.pin}", real])
        write_file(path, f"#!/bin/sh\nexec {command}\n".encode(), 0o700)
    elif os.path.realpath(path) != os.path.realpath(real):
        path.unlink(missing_ok=True)
        path.symlink_to(real)
