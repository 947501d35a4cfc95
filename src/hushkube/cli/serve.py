"""What `hushkube up` does."""

from __future__ import annotations

import asyncio
import os
import shlex
import socket
import sys
from collections.abc import Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from pathlib import Path
from typing import Any

from hushkube.api.kinds import NODES
from hushkube.auth.pki import Pki
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.files import locked_folder
from hushkube.base.tasks import background, task_group
from hushkube.base.terminal import say
from hushkube.cli.manifests import apply_manifests, check_manifests
from hushkube.cli.progress import show_pods, wait_until
from hushkube.cli.restoring import check_not_half_restored
from hushkube.cli.runtimes import runnable, with_runtime
from hushkube.cli.server_identity import (
    WILDCARDS,
    ServerIdentity,
    advertised_address,
    local_address,
    machine_name,
    open_identity,
    own_addresses,
    read_or_create,
    writing_to,
)
from hushkube.cli.up import UpOptions
from hushkube.client.credentials import Credentials, server_url
from hushkube.client.kubeconfig_writer import update_kubeconfig
from hushkube.client.manifests import Manifest, load_manifests
from hushkube.cluster import ControlPlane, PlaneSettings, Server, ServerSettings, running_server
from hushkube.controllers.names import ControllerSettings, select
from hushkube.node.settings import Uplink
from hushkube.registry.bootstrap import api_names
from hushkube.registry.settings import ApiSettings
from hushkube.server.link.liveness import Timing
from hushkube.server.listener import bind


async def run_cluster(options: UpOptions, stop: asyncio.Event) -> None:
    controllers = select(options.controllers)
    manifests = load_manifests(options.filename)
    env = Env()
    folder = options.data_dir.expanduser().absolute()
    async with AsyncExitStack() as stack:
        stack.enter_context(locked_folder(folder))
        check_not_half_restored(folder)
        listener = stack.enter_context(bind(options.bind, options.port))
        identity = await stack.enter_async_context(open_identity(options.store, folder, env))
        bound, port = listener.getsockname()[:2]
        address = options.advertise_address or advertised_address(bound, options.store)
        with writing_to(folder):
            pki = Pki(folder / "pki", env.clock.now())
            plane_settings = _plane_settings(options, controllers, (address, port), identity)
            hosts = _certified_hosts(options.bind, local_address(bound), plane_settings)
            tls = pki.server_context(hosts)
            credentials = Credentials(server_url(local_address(bound), port), pki.ca_pem, pki.admin_token)
            update_kubeconfig(folder / "kubeconfig", credentials)
        await stack.enter_async_context(background(pki.keep_renewing(tls, hosts, env.clock.real)))
        settings = ServerSettings(pki, listener, tls, credentials, plane_settings, options.testing, options.audit_log)
        server = await stack.enter_async_context(running_server(identity.log, settings, env))
        server = server._replace(uplink=await stack.enter_async_context(_uplink(server, credentials)))
        await check_manifests(server.plane.registry, manifests)
        async with task_group() as tasks:
            for nodes in await _local_nodes(options, folder, identity, bound, server, stop):
                tasks.create_task(nodes)
            failure = await _announce(options, folder, identity, server.plane, credentials, manifests)
            if failure is not None:
                stop.set()  # and not an exception, which would kill the pods that the node has adopted
            await stop.wait()
        if failure is not None:
            raise failure


def _uplink(server: Server, credentials: Credentials) -> AbstractAsyncContextManager[Uplink]:
    """Where there are other servers, local nodes dial like any others, so that they can move if this one fails."""
    registry = server.plane.registry
    if not registry.store.is_shared:
        return nullcontext(server.uplink)
    from hushkube.cli.agents import uplink_to

    return uplink_to(credentials.at([credentials.server, server_url(*registry.settings.address)]), "hushkube")


async def _announce(
    options: UpOptions,
    folder: Path,
    identity: ServerIdentity,
    plane: ControlPlane,
    credentials: Credentials,
    manifests: Sequence[Manifest],
) -> FatalError | None:
    """Apply the manifests, and say how to reach the cluster."""
    if manifests and options.runtime != "none":  # so that no pod starts life as unschedulable
        await wait_until(
            plane.registry, NODES, _node_name(folder, identity), lambda node: not node["spec"].get("taints")
        )
    try:
        await apply_manifests(plane.registry, manifests)
    except FatalError as error:
        return error
    kubeconfig = _kubeconfig_for_the_user(folder, credentials)
    say(f"hushkube is ready at {credentials.server}. To point kubectl at it:")
    say(f"export KUBECONFIG={shlex.quote(str(kubeconfig))}")
    if manifests:
        show_pods(plane.registry)
    return None


def _kubeconfig_for_the_user(folder: Path, credentials: Credentials) -> Path:
    sudo_uid = os.environ.get("SUDO_UID", "0")
    if sys.platform == "linux" and os.geteuid() == 0 and sudo_uid != "0":
        from hushkube.cli.sudo import share_kubeconfig

        return share_kubeconfig(sudo_uid, folder, credentials) or folder / "kubeconfig"
    return folder / "kubeconfig"


def _plane_settings(
    options: UpOptions, controllers: frozenset[str], address: tuple[str, int], identity: ServerIdentity
) -> PlaneSettings:
    return PlaneSettings(
        ApiSettings(address=address, eviction_delay=round(options.eviction_delay)),
        Timing(options.beat, options.redial_grace, options.silence, options.settle, options.settle_limit),
        controllers,
        ControllerSettings(node_grace_seconds=options.lease_grace, orphan_pod_seconds=options.orphan_delay),
        None if identity.number is None else f"hushkube-server-{identity.number}",
    )


def _certified_hosts(asked: str, host: str, settings: PlaneSettings) -> list[str]:
    hosts = [
        "localhost",
        "127.0.0.1",
        "::1",
        asked or host,
        host,
        settings.registry.address[0],
        machine_name(),
        *api_names(settings.registry),
    ]
    if asked in WILDCARDS:
        hosts += [socket.gethostname().encode("idna").decode(), *own_addresses()]
    return hosts


def _node_name(folder: Path, identity: ServerIdentity) -> str:
    """Kept in the data folder, since a laptop's host name changes and the node's pods should stay its own."""
    return read_or_create(folder / "node-name", lambda: identity.named(machine_name()))


async def _local_nodes(
    options: UpOptions,
    folder: Path,
    identity: ServerIdentity,
    bound: str,
    server: Server,
    stop: asyncio.Event,
) -> list[Coroutine[Any, Any, None]]:
    if options.runtime == "none" and not options.hollow_nodes:
        return []
    from hushkube.node.launch import FleetSettings, NodeSettings, run_fleet, run_node

    fleet = FleetSettings(options.hollow_nodes, identity.named(FleetSettings.prefix))
    nodes = [run_fleet(fleet, server.uplink, stop, server.on_agent)] if options.hollow_nodes else []
    if options.runtime != "none":
        in_memory = options.store == "memory"
        settings = NodeSettings(_node_name(folder, identity), folder, in_memory=in_memory, bind=bound, **options.node)
        settings = with_runtime(settings, options.runtime)
        settings = await runnable(settings, or_hollow=True)
        nodes.append(run_node(settings, server.uplink, stop, server.on_agent))
    return nodes
