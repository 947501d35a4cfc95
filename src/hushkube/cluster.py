"""The one place that wires the parts of a server together, for `hushkube up` and for test clusters alike."""

from __future__ import annotations

import asyncio
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from hushkube.api.kinds import NODES, STATUS_RULES
from hushkube.api.objects import EMPTY, Object
from hushkube.api.semantics.simulation import is_declared
from hushkube.api.status import AlreadyExists, Conflict, InternalError, NotFound, Unavailable
from hushkube.auth.authenticator import Authenticator
from hushkube.auth.identity import AUTHENTICATED, MASTERS, User
from hushkube.auth.tokens import TokenIssuer
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.client.credentials import Credentials, server_url
from hushkube.controllers.names import NAMES, ControllerSettings, run_controllers
from hushkube.node.settings import DeclaredSettings, Uplink
from hushkube.registry.bootstrap import bootstrap, bootstrap_for_upstream_controllers
from hushkube.registry.crds import CrdLifecycle
from hushkube.registry.front_proxy import publish_authentication
from hushkube.registry.local import LocalClient, local_client
from hushkube.registry.registry import Registry, open_registry
from hushkube.registry.settings import ApiSettings
from hushkube.registry.token_secrets import keep_token_secrets
from hushkube.server.aggregation.launch import monitor_extensions, report_availability
from hushkube.server.app import App
from hushkube.server.audit import open_audit_log
from hushkube.server.handlers.streams.pod_sockets import PodSockets
from hushkube.server.link.hub import Hub
from hushkube.server.link.liveness import Timing
from hushkube.server.link.local import LocalDialer
from hushkube.server.listener import serving
from hushkube.server.metrics_api.kinds import serving_metrics
from hushkube.server.peers.election import Election
from hushkube.server.peers.endpoints import keep_published, publish_members
from hushkube.server.peers.identity_lease import IdentityLease
from hushkube.server.peers.members import Member, Members
from hushkube.server.peers.relay import PeerRelay
from hushkube.store.cache import Store, open_store
from hushkube.store.collection import Collection
from hushkube.store.log import Fence, Full, Log
from hushkube.store.room import now_or_with_room

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

    from hushkube.node.agent.node_agent import NodeAgent
    from hushkube.node.ingress.settings import IngressSettings

_LOCAL_NODES = User("system:local-nodes", (MASTERS, AUTHENTICATED))


class Keys(NamedTuple):
    """The secrets with which a control plane authenticates requests."""

    admin_token: str
    signing_key: Callable[[], EllipticCurvePrivateKey]
    """Loads the key that signs service-account tokens."""


@dataclass(frozen=True)
class PlaneSettings:
    """What can be tuned in a control plane."""

    registry: ApiSettings = field(default_factory=ApiSettings)
    liveness: Timing = field(default_factory=Timing)
    controllers: frozenset[str] = frozenset(NAMES)
    controller_settings: ControllerSettings = field(default_factory=ControllerSettings)
    server: str | None = None
    """This server's name among those that share the log. None if it has the log to itself."""
    metrics_api: bool = True
    """Whether to serve `metrics.k8s.io`."""
    declared_nodes: DeclaredSettings = field(default_factory=DeclaredSettings)


def envtest_plane(api: ApiSettings, controllers: frozenset[str], nodes: int) -> PlaneSettings:
    """A control plane that does what kube-apiserver does alone, and besides that only the work of `controllers`."""
    if nodes:
        controllers |= {"scheduler", "nodelifecycle"}
    disabled = api.disable_admission_plugins
    if "NodeRestriction" not in api.enable_admission_plugins:
        disabled += ("NodeRestriction",)
    api = api._replace(
        disable_admission_plugins=disabled,
        fills_token_secrets="serviceaccount" in controllers,
        fills_aggregated_roles="clusterrole-aggregation" in controllers,
        quotas_by_status="resourcequota" not in controllers,
    )
    return PlaneSettings(
        api,
        controllers=controllers,
        controller_settings=ControllerSettings(resync_seconds=None),
        metrics_api="horizontalpodautoscaling" in controllers,
    )


def envtest_defaults(address: tuple[str, int]) -> ApiSettings:
    """What the flags say that envtest gives kube-apiserver, unless a suite changes them."""
    issuers = (f"{server_url(*address)}/",)
    return ApiSettings(
        address=address,
        service_range="10.0.0.0/24",
        disable_admission_plugins=("ServiceAccount",),
        authorization_modes=("RBAC",),
        issuers=issuers,
        audiences=issuers,
    )


class ServerPki(Protocol):
    """A server's keys: those of a data folder, or the files that envtest has made."""

    @property
    def ca_pem(self) -> str: ...

    @property
    def authority(self) -> tuple[bytes, bytes] | None: ...

    def signing_key(self) -> EllipticCurvePrivateKey: ...

    def files(self) -> Mapping[str, bytes]: ...


@dataclass(frozen=True)
class ServerSettings:
    """What a server is started with. The CA in `plane` is left out, and comes from `pki`."""

    pki: ServerPki
    listener: socket.socket
    tls: ssl.SSLContext
    credentials: Credentials
    """An administrator's. They say where this machine reaches the server, and which token is the admin's."""
    plane: PlaneSettings
    testing: bool = False
    """Whether administrators may inject failures and advance the clock."""
    audit_log: Path | None = None
    offers_backups: bool = True


class ControlPlane(NamedTuple):
    """A running API, with its controllers and its scheduler. It has no listener of its own."""

    registry: Registry
    hub: Hub
    node_client: LocalClient
    node_dialer: LocalDialer
    """With `node_client`, how nodes in this process reach the cluster."""
    members: Members

    def uplink(self, server: str) -> Uplink:
        return Uplink(self.node_client, self.node_dialer, self.registry.env, server, self.registry.settings.root_ca)


class Server(NamedTuple):
    """A control plane that answers on its listener."""

    plane: ControlPlane
    uplink: Uplink
    """For nodes in this process."""
    on_agent: Callable[[NodeAgent], None] | None
    """On a test cluster, takes the agent of each such node, so that its containers can be made to fail."""


@asynccontextmanager
async def running_server(log: Log, settings: ServerSettings, env: Env) -> AsyncIterator[Server]:
    """When the block is entered, the server answers requests. Raises FatalError if it cannot start."""
    pki = settings.pki
    keys = Keys(settings.credentials.token, pki.signing_key)
    async with AsyncExitStack() as stack:
        audit = await stack.enter_async_context(open_audit_log(settings.audit_log, env))
        faults = None
        on_agent = None
        if settings.testing:
            from hushkube.node.agent.faults import ContainerFaults

            faults = ContainerFaults()
            on_agent = faults.add
        try:
            starting = control_plane(log, keys, _with_ca(settings.plane, pki), env, on_agent)
            plane = await stack.enter_async_context(starting)
        except (InternalError, Unavailable) as error:
            raise FatalError(f"cannot start: {error.message}") from None
        controls = None
        if faults is not None:
            from hushkube.server.testing.controls import Controls

            controls = Controls(plane.registry, plane.hub, faults.crash, faults.fail_probe)
        backup_keys = pki.files() if settings.offers_backups else EMPTY
        app = App(plane.registry, plane.hub, controls, audit=audit, keys=backup_keys)
        await stack.enter_async_context(serving(app, settings.listener, settings.tls))
        yield Server(plane, plane.uplink(settings.credentials.server), on_agent)


@asynccontextmanager
async def running_ingress(plane: ControlPlane, settings: IngressSettings) -> AsyncIterator[None]:
    from hushkube.node.ingress.launch import serve_ingresses

    with local_client(plane.registry, "ingress-controller") as client:
        async with background(serve_ingresses(client, plane.registry.env, settings)):
            yield


def _with_ca(settings: PlaneSettings, pki: ServerPki) -> PlaneSettings:
    return replace(
        settings,
        registry=settings.registry._replace(root_ca=pki.ca_pem, authority=pki.authority),
        controller_settings=replace(settings.controller_settings, root_ca=pki.ca_pem, authority=pki.authority),
    )


@asynccontextmanager
async def control_plane(
    log: Log, keys: Keys, settings: PlaneSettings, env: Env, on_agent: Callable[[NodeAgent], None] | None = None
) -> AsyncIterator[ControlPlane]:
    """Everything but the listener. When the block is entered, the cluster is ready for requests."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(log, env.metrics, shared=settings.server is not None))
        tokens = TokenIssuer(store, env, keys.signing_key, settings.registry.issuers, settings.registry.audiences)
        authenticator = Authenticator(keys.admin_token, tokens)
        api = settings.registry._replace(runs_kwok_nodes=settings.declared_nodes.kwok)
        registry = await stack.enter_async_context(open_registry(store, authenticator, api, env))
        server = stack.enter_context(local_client(registry, "kube-apiserver"))
        nodes = stack.enter_context(local_client(registry, "kubelet"))
        await stack.enter_async_context(now_or_with_room(partial(_bootstrap, store, server, settings), env.clock.real))
        name = settings.server or socket.gethostname()
        members = Members(store, Member(name, f"{name}_{secrets.token_hex(8)}", *settings.registry.address))
        relay = PeerRelay(settings.registry.root_ca, keys.admin_token, env)
        hub = Hub(registry, members, relay, settings.liveness, renew_leases="nodelifecycle" not in settings.controllers)
        if settings.metrics_api:
            stack.enter_context(serving_metrics(hub))
        pod_sockets = PodSockets(hub)
        registry.webhook_client.pod_dialer = pod_sockets
        if store.is_shared:
            await stack.enter_async_context(IdentityLease(registry, members, hub.set_lease_current).renewing())
        with suppress(AlreadyExists, Conflict, NotFound, Full):  # the leader puts it right
            await publish_members(registry, server, members)
        plane = ControlPlane(registry, hub, nodes, LocalDialer(hub, _LOCAL_NODES), members)
        lead = partial(_lead, plane, settings, on_agent)
        leading = Election(registry, members).run(lead) if store.is_shared else lead(None)
        async with background(
            hub.run(), registry.on_demand.run(), pod_sockets.run(), monitor_extensions(registry), leading
        ):
            yield plane


async def _bootstrap(store: Store, client: LocalClient, settings: PlaneSettings) -> None:
    await bootstrap(store, client, settings.registry, metrics_api=settings.metrics_api)
    await publish_authentication(store, client, settings.registry)
    if settings.controllers != NAMES:
        await bootstrap_for_upstream_controllers(store, client, settings.registry)


async def _lead(
    plane: ControlPlane,
    settings: PlaneSettings,
    on_agent: Callable[[NodeAgent], None] | None,
    term: Fence | None,
) -> None:
    """All that only one server may do at a time."""
    registry = plane.registry
    with local_client(registry, "kube-apiserver", term) as server:
        async with background(
            CrdLifecycle(registry, server, term).run(),
            report_availability(registry, server),
            registry.controllers.run(partial(_control, registry, settings, term)),
            _run_declared_nodes(plane, settings.declared_nodes, on_agent),
            *([keep_published(registry, server, plane.members)] if term is not None else []),
        ):
            await asyncio.Future()


async def _control(registry: Registry, settings: PlaneSettings, term: Fence | None) -> None:
    """All that reacts to users' objects by making or deleting others."""
    names = settings.controllers
    env = registry.env
    with (
        local_client(registry, "kube-apiserver", term) as server,
        local_client(registry, "kube-controller-manager", term) as controllers,
        local_client(registry, "kube-scheduler", term) as scheduler,
    ):
        async with background(
            *([keep_token_secrets(registry, server)] if settings.registry.fills_token_secrets else []),
            run_controllers(names, controllers.named, env, settings.controller_settings),
            _run_status_rules(registry, controllers),
            *([_run_scheduler(scheduler, env)] if "scheduler" in names else []),
        ):
            await asyncio.Future()


async def _run_scheduler(client: LocalClient, env: Env) -> None:
    from hushkube.scheduler.loop import run_scheduler

    await run_scheduler(client, env)


async def _run_declared_nodes(
    plane: ControlPlane, settings: DeclaredSettings, on_agent: Callable[[NodeAgent], None] | None
) -> None:
    await _until_any(plane.registry.store[NODES], partial(is_declared, kwok=settings.kwok))
    from hushkube.node.declared.fleet import run_declared_nodes

    await run_declared_nodes(settings, plane.uplink(server_url(*plane.registry.settings.address)), on_agent)


async def _run_status_rules(registry: Registry, client: LocalClient) -> None:
    await _until_any(registry.store[STATUS_RULES], lambda rule: True)
    from hushkube.controllers.statusrules import StatusRules

    await StatusRules(client.named(StatusRules.component), registry.env, ControllerSettings(resync_seconds=None)).run()


async def _until_any(objects: Collection[Any], matches: Callable[[Object], bool]) -> None:
    found = asyncio.Event()
    stop = objects.listen(lambda event: found.set() if event.new is not None and matches(event.new) else None)
    try:
        if not any(map(matches, objects.within())):
            await found.wait()
    finally:
        stop()
