"""What `hushkube up` does."""

from __future__ import annotations

import asyncio
import ipaddress
import re
import shlex
import socket
from collections.abc import Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from pathlib import Path
from typing import Any

from hushkube.api.kinds import NODES
from hushkube.auth.pki import Pki
from hushkube.cli.manifests import apply_manifests, check_manifests
from hushkube.cli.progress import show_pods, wait_until
from hushkube.cli.runtimes import runnable
from hushkube.cli.up import UpOptions
from hushkube.client.kubeconfig import Credentials, admin_kubeconfig
from hushkube.client.manifests import Manifest, load_manifests
from hushkube.cluster import ControlPlane, Keys, PlaneSettings, control_plane
from hushkube.controllers.roster import ControllerSettings, select
from hushkube.env import Env
from hushkube.errors import FatalError
from hushkube.folder import locked_folder, write_file
from hushkube.node.settings import Uplink
from hushkube.registry.bootstrap import api_names
from hushkube.registry.call import Settings
from hushkube.server.link.liveness import Timing
from hushkube.server.listener import bind, serving
from hushkube.store.log import Log
from hushkube.store.memory import MemoryLog
from hushkube.store.sqlite import open_sqlite
from hushkube.tasks import task_group
from hushkube.terminal import say


async def run_cluster(options: UpOptions, stop: asyncio.Event) -> None:
    controllers, manifests = select(options.controllers), load_manifests(options.filename)
    env, folder = Env(), options.data_dir.expanduser().absolute()
    async with AsyncExitStack() as stack:
        stack.enter_context(locked_folder(folder))
        listener = stack.enter_context(bind(options.bind, options.port))
        log = await stack.enter_async_context(_open_log(options.store, folder))
        host, port = _reachable(listener.getsockname()[0]), listener.getsockname()[1]
        try:
            pki = Pki(folder / "pki", env.clock.now())
            settings = _settings(options, controllers, pki, (host, port))
            tls = pki.server_context(_certified_hosts(options.bind, host, settings))
            credentials = Credentials(
                f"https://{f'[{host}]' if ':' in host else host}:{port}", pki.ca_pem, pki.admin_token
            )
            write_file(folder / "kubeconfig", admin_kubeconfig(credentials))
        except OSError as error:
            raise FatalError(f"cannot write to the data folder {folder}: {error}") from None
        plane = await stack.enter_async_context(
            control_plane(log, Keys(pki.admin_token, pki.signing_key), settings, env)
        )
        uplink = plane.uplink(credentials.server)
        await stack.enter_async_context(serving(plane.app(uplink if options.testing else None), listener, tls))
        await check_manifests(plane.registry, manifests)
        async with task_group() as tasks:
            for nodes in await _local_nodes(options, folder, listener.getsockname()[0], uplink, stop):
                tasks.create_task(nodes)
            failure = await _announce(options, folder, plane, credentials, manifests)
            if failure is not None:
                stop.set()  # and not an exception, which would kill the pods that the node has adopted
            await stop.wait()
        if failure is not None:
            raise failure


async def _announce(
    options: UpOptions, folder: Path, plane: ControlPlane, credentials: Credentials, manifests: Sequence[Manifest]
) -> FatalError | None:
    """Apply the manifests, and say how to reach the cluster."""
    if manifests and options.runtime != "none":  # so that no pod starts life as unschedulable
        await wait_until(plane.registry, NODES, _node_name(folder), lambda node: not node["spec"].get("taints"))
    try:
        await apply_manifests(plane.registry, manifests)
    except FatalError as error:
        return error
    say(f"hushkube is ready at {credentials.server}. To point kubectl at it:")
    say(f"export KUBECONFIG={shlex.quote(str(folder / 'kubeconfig'))}")
    if manifests:
        show_pods(plane.registry)
    return None


def _open_log(store: str, folder: Path) -> AbstractAsyncContextManager[Log]:
    return nullcontext(MemoryLog()) if store == "memory" else open_sqlite(folder / "cluster.db")


def _settings(options: UpOptions, controllers: frozenset[str], pki: Pki, address: tuple[str, int]) -> PlaneSettings:
    return PlaneSettings(
        Settings(
            root_ca=pki.ca_pem, authority=pki.authority, address=address, eviction_delay=round(options.eviction_delay)
        ),
        Timing(options.beat, options.redial_grace, options.silence, options.settle, options.settle_limit),
        controllers,
        ControllerSettings(
            root_ca=pki.ca_pem,
            authority=pki.authority,
            node_grace_seconds=options.lease_grace,
            orphan_pod_seconds=options.orphan_delay,
        ),
    )


def _reachable(bound: str) -> str:
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)


def _machine_name() -> str:
    return re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower().partition(".")[0]).strip("-")[:63] or "local"


def _certified_hosts(asked: str, host: str, settings: PlaneSettings) -> list[str]:
    hosts = [
        "localhost",
        "127.0.0.1",
        "::1",
        asked or host,
        host,
        _machine_name(),
        *api_names(settings.registry),
    ]
    if asked in ("", "0.0.0.0", "::"):
        hosts += [socket.gethostname().encode("idna").decode(), *_own_addresses()]
    return hosts


def _own_addresses() -> list[str]:
    """This machine's IPv4 addresses, which Linux lists among its local routes."""
    trie = Path("/proc/net/fib_trie")
    found = re.findall(r"(\S+)\n\s+/32 host LOCAL", trie.read_text()) if trie.exists() else []
    return [str(ipaddress.ip_address(address)) for address in found]


def _node_name(folder: Path) -> str:
    """Kept in the data folder, since a laptop's host name changes and the node's pods should stay its own."""
    path = folder / "node-name"
    if not path.exists() or not path.read_text().strip():
        write_file(path, f"{_machine_name()}\n".encode())
    return path.read_text().strip()


async def _local_nodes(
    options: UpOptions, folder: Path, bound: str, uplink: Uplink, stop: asyncio.Event
) -> list[Coroutine[Any, Any, None]]:
    if options.runtime == "none" and not options.hollow_nodes:
        return []
    from hushkube.node.launch import FleetSettings, NodeSettings, run_fleet, run_node

    nodes = [run_fleet(FleetSettings(options.hollow_nodes), uplink, stop)] if options.hollow_nodes else []
    if options.runtime != "none":
        settings = NodeSettings(_node_name(folder), folder, options.runtime, bind=bound, **options.node)
        nodes.append(run_node(await runnable(settings, or_hollow=True), uplink, stop))
    return nodes
