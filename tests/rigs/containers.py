"""containerd nodes, each in a network of the test's own, and what they leave on the machine."""

import json
import os
import subprocess
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest

from hushkube.node.linux.mounts import mount_table
from tests.rigs.images import image_file
from tests.rigs.lan import own_lan
from tests.rigs.network import own_resolver
from tests.rigs.nodes import container, processes, running_node
from tests.rigs.programs import program
from tests.rigs.waiting import eventually

IMAGE = "none:latest"
"""What `container` asks for."""
SERVE = "trap 'exit 0' TERM; hostname >/tmp/index.html; httpd -p {} -h /tmp; echo started; sleep 999 & wait"


def web_server(address="80", **fields):
    return container(SERVE.format(address), **fields)


@contextmanager
def containerd_ready(folder):
    """The settings that a containerd node needs. The block runs in a network of its own."""
    program("containerd")
    folder.mkdir(parents=True, exist_ok=True)
    with own_lan():
        yield {"images": (image_file(folder, IMAGE),)}


@asynccontextmanager
async def container_node(folder, *more_images, **settings):
    with containerd_ready(folder) as needed:
        async with own_resolver() as resolver:
            settings = {"images": needed["images"] + more_images, "resolvers": (resolver,), **settings}
            async with running_node(folder, "containerd", controllers="endpointslice", **settings) as pods:
                yield pods


@contextmanager
def shared_disk(folder):
    """32 MiB. It passes mounts and unmounts on to its copies, as all do under systemd."""
    folder.mkdir(parents=True)
    if subprocess.run(["mount", "--make-shared", "-ttmpfs", "-osize=32m", "disk", folder], check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("mounting needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=False)


def daemon_of(data_dir):
    return json.loads((data_dir / "node/containerd/process.json").read_text())["pid"]


def ctr(data_dir, *arguments):
    """From the socket's own folder, since its whole path may be too long."""
    argv = [program("ctr"), "-a", "/proc/self/cwd/containerd.sock", "-n", "k8s.io", *arguments]
    return subprocess.check_output(argv, text=True, cwd=data_dir / "node/containerd")


async def event_saying(pods, reason, text):
    async def look():
        return next((event for event in await pods.events(reason) if text in event["message"]), None)

    return await eventually(look, 30)


def network_state():
    """Of the calling thread's namespace: links, routes and firewall rules."""
    asked = ("ip", "-4", "-brief", "address"), ("ip", "-4", "route", "list", "table", "all"), ("nft", "list", "ruleset")
    told = (
        subprocess.run([program(name), *words], capture_output=True, text=True, check=True) for name, *words in asked
    )
    return [done.stdout.replace("UNKNOWN", "DOWN").replace("linkdown", "").split() for done in told]


def traces(data_dir, identity):
    """The mounts, cgroups, processes and files outside its data folder that a node has."""
    mounts = [point for point, _ in mount_table() if point.is_relative_to(data_dir)]
    places = "sys/fs/cgroup/*/{}", "sys/fs/cgroup/{}", "run/{}", "var/lib/cni/results/{}*"
    files = [path for place in places for path in Path("/").glob(place.format(identity))]
    return [*mounts, *files, *processes(f"{data_dir}/node/containerd"), *processes(f"/run/{identity}/")]


def has_left_nothing(data_dir):
    assert not (left := traces(data_dir, identity_of(data_dir))), left
    return True


def identity_of(data_dir):
    return json.loads((data_dir / "node/containerd/networks/pods.conflist").read_text())["name"]
