"""What `hushkube up` does."""

from __future__ import annotations

import asyncio
import os
import shlex
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path

from hushkube.api.kinds import NODES
from hushkube.auth.pki import Pki
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.files import locked_folder
from hushkube.base.tasks import background, race, task_group
from hushkube.base.terminal import say
from hushkube.cli.clusters.folder import NOT_STOPPED, hold_pid_file
from hushkube.cli.local_nodes import LocalNodes
from hushkube.cli.manifests import apply_manifests, check_manifests
from hushkube.cli.progress import show_pods, wait_until
from hushkube.cli.restoring import check_not_half_restored
from hushkube.cli.server_identity import (
    WILDCARDS,
    ServerIdentity,
    advertised_address,
    local_address,
    machine_name,
    open_identity,
    own_addresses,
    writing_to,
)
from hushkube.cli.up import UpOptions
from hushkube.client.credentials import Credentials, server_url
from hushkube.client.kubeconfig_writer import update_kubeconfig
from hushkube.client.manifests import Manifest, load_manifests
from hushkube.cluster import ControlPlane, PlaneSettings, Server, ServerSettings, running_ingress, running_server
from hushkube.controllers.names import ControllerSettings
from hushkube.node.ingress.settings import IngressSettings
from hushkube.node.settings import DeclaredSettings, Uplink
from hushkube.registry.bootstrap import api_names
from hushkube.registry.registry import Registry
from hushkube.registry.settings import ApiSettings
from hushkube.server.link.liveness import Timing
from hushkube.server.listener import bind


async def run_cluster(options: UpOptions, stop: asyncio.Event) -> None:
    controllers = options.controller_names()
    manifests = load_manifests(options.filename)
    env = Env()
    folder = options.data_dir.expanduser().absolute()
    failure = None
    async with AsyncExitStack() as stack:
        stack.enter_context(locked_folder(folder))
        if options.ready_fd is not None:
            os.set_inheritable(options.ready_fd, False)
            with writing_to(folder):
                hold_pid_file(folder)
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
        nodes = LocalNodes(options, folder, identity, server)
        if options.has_ingress:
            ingress = IngressSettings(nodes.neighbours.networks, bound, options.ingress_ports)
            await stack.enter_async_context(running_ingress(server.plane, ingress))
        runs = await nodes.runs(bound, stop)
        announce = partial(_announce, options.ready_fd, folder, credentials, server.plane.registry)
        async with task_group() as tasks:
            for run in runs:
                tasks.create_task(run)
            try:
                await _finish_start(options, nodes, server.plane, manifests, announce, stop)
            except FatalError as error:
                failure = error
                stop.set()  # and not an exception, which would kill the pods that the node has adopted
            await stop.wait()
        if options.runtime != "none" and not options.node["keep_pods"]:
            (folder / NOT_STOPPED).unlink(missing_ok=True)
    if failure is not None:
        raise failure


def _uplink(server: Server, credentials: Credentials) -> AbstractAsyncContextManager[Uplink]:
    """Where there are other servers, local nodes can move to them if this one fails."""
    if not server.plane.registry.store.is_shared:
        return nullcontext(server.uplink)
    from hushkube.cli.own_link import movable_uplink

    return movable_uplink(server.plane, credentials)


async def _finish_start(
    options: UpOptions,
    nodes: LocalNodes,
    plane: ControlPlane,
    manifests: Sequence[Manifest],
    announce: Callable[[Sequence[Manifest]], None],
    stop: asyncio.Event,
) -> None:
    if not plane.members.has_joined:  # etcd is full, and its operator needs the API now
        announce(())
        await race(plane.members.until_joined(), stop.wait())
        if not stop.is_set():
            await _apply(options, nodes, plane.registry, manifests)
        return
    await _apply(options, nodes, plane.registry, manifests)
    if options.ready_fd is not None:
        await race(nodes.wait_until_ready(), stop.wait())
        if stop.is_set():
            return
    announce(manifests)


async def _apply(options: UpOptions, nodes: LocalNodes, registry: Registry, manifests: Sequence[Manifest]) -> None:
    """Make the cluster what the flags say."""
    await nodes.remove_surplus()
    await nodes.update_labels()
    await nodes.resize_groups()
    if manifests and options.runtime != "none":  # so that no pod starts life as unschedulable
        for number in range(1, options.nodes + 1):
            await wait_until(registry, NODES, nodes.name(number), lambda node: not node["spec"].get("taints"))
    await apply_manifests(registry, manifests)


def _announce(
    ready_fd: int | None, folder: Path, credentials: Credentials, registry: Registry, manifests: Sequence[Manifest]
) -> None:
    kubeconfig = _kubeconfig_for_the_user(folder, credentials)
    if ready_fd is not None:
        _report_ready(ready_fd, folder, kubeconfig)
        return
    say(f"hushkube is ready at {credentials.server}. To point kubectl at it:")
    say(f"export KUBECONFIG={shlex.quote(str(kubeconfig))}")
    if manifests:
        show_pods(registry)


def _report_ready(descriptor: int, folder: Path, kubeconfig: Path) -> None:
    """To `hushkube start`, which shows all that has been printed until then."""
    if kubeconfig.parent != folder:
        say(f"To use kubectl without sudo: export KUBECONFIG={shlex.quote(str(kubeconfig))}")
    with suppress(BrokenPipeError):  # its terminal may have been closed
        os.write(descriptor, b".")
    os.close(descriptor)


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
        ApiSettings(
            address=address,
            eviction_delay=round(options.eviction_delay),
            enable_admission_plugins=options.enable_admission_plugins,
            disable_admission_plugins=options.disable_admission_plugins,
        ),
        Timing(options.beat, options.redial_grace, options.silence, options.settle, options.settle_limit),
        controllers,
        ControllerSettings(node_grace_seconds=options.lease_grace, orphan_pod_seconds=options.orphan_delay),
        None if identity.number is None else f"hushkube-server-{identity.number}",
        declared_nodes=DeclaredSettings(kwok=options.kwok_nodes),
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
