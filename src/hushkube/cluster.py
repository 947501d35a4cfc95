"""The one place that wires the parts of a control plane together."""

from __future__ import annotations

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import EMPTY
from hushkube.api.status import AlreadyExists, Conflict, NotFound
from hushkube.auth.authenticator import Authenticator
from hushkube.auth.identity import AUTHENTICATED, MASTERS, User
from hushkube.auth.tokens import TokenIssuer
from hushkube.base.env import Env
from hushkube.base.tasks import background
from hushkube.controllers.names import NAMES, ControllerSettings, run_controllers
from hushkube.node.settings import Uplink
from hushkube.registry.bootstrap import bootstrap, bootstrap_for_upstream_controllers
from hushkube.registry.crds import CrdLifecycle
from hushkube.registry.local import LocalClient, local_client
from hushkube.registry.registry import Registry, open_registry
from hushkube.registry.settings import ApiSettings
from hushkube.registry.token_secrets import keep_token_secrets
from hushkube.scheduler.loop import run_scheduler
from hushkube.server.app import App
from hushkube.server.handlers.streams.pod_sockets import PodSockets
from hushkube.server.link.hub import Hub
from hushkube.server.link.liveness import Timing
from hushkube.server.link.local import LocalDialer
from hushkube.server.peers.election import Election
from hushkube.server.peers.endpoints import keep_published, publish_members
from hushkube.server.peers.identity_lease import IdentityLease
from hushkube.server.peers.members import Member, Members
from hushkube.server.peers.relay import PeerRelay
from hushkube.store.cache import open_store
from hushkube.store.log import Fence, Log

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

    from hushkube.node.agent.faults import ContainerFaults
    from hushkube.server.audit import AuditLog
    from hushkube.server.testing.controls import Controls

_LOCAL_NODES = User("system:local-nodes", (MASTERS, AUTHENTICATED))


class Keys(NamedTuple):
    admin_token: str
    signing_key: Callable[[], EllipticCurvePrivateKey]


@dataclass(frozen=True)
class PlaneSettings:
    registry: ApiSettings = field(default_factory=ApiSettings)
    liveness: Timing = field(default_factory=Timing)
    controllers: frozenset[str] = frozenset(NAMES)
    controller_settings: ControllerSettings = field(default_factory=ControllerSettings)
    server: str | None = None
    """This server's name among those that share the log. None if it has the log to itself."""


class ControlPlane(NamedTuple):
    registry: Registry
    hub: Hub
    node_client: LocalClient
    node_dialer: LocalDialer
    """With `node_client`, how nodes in this process reach the cluster."""

    def uplink(self, server: str) -> Uplink:
        return Uplink(self.node_client, self.node_dialer, self.registry.env, server, self.registry.settings.root_ca)

    def app(
        self, faults: ContainerFaults | None = None, *, audit: AuditLog | None = None, keys: Mapping[str, bytes] = EMPTY
    ) -> App:
        """The HTTP side. A test cluster gives `faults`, through which its nodes' containers are made to fail."""
        return App(self.registry, self.hub, None if faults is None else self._controls(faults), audit=audit, keys=keys)

    def _controls(self, faults: ContainerFaults) -> Controls:
        from hushkube.server.testing.controls import Controls

        return Controls(self.registry, self.hub, faults.crash, faults.fail_probe)


@asynccontextmanager
async def control_plane(log: Log, keys: Keys, settings: PlaneSettings, env: Env) -> AsyncIterator[ControlPlane]:
    """Everything but the listener. When the block is entered, the cluster is ready for requests."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(log, env.metrics, shared=settings.server is not None))
        authenticator = Authenticator(keys.admin_token, TokenIssuer(store, env, keys.signing_key))
        registry = await stack.enter_async_context(open_registry(store, authenticator, settings.registry, env))
        server, nodes = (stack.enter_context(local_client(registry, name)) for name in ("kube-apiserver", "kubelet"))
        await bootstrap(store, server, settings.registry)
        if settings.controllers != NAMES:
            await bootstrap_for_upstream_controllers(store, server, settings.registry)
        name = settings.server or socket.gethostname()
        members = Members(store, Member(name, f"{name}_{secrets.token_hex(8)}", *settings.registry.address))
        relay = PeerRelay(settings.registry.root_ca, keys.admin_token, env)
        hub = Hub(registry, members, relay, settings.liveness, renew_leases="nodelifecycle" not in settings.controllers)
        registry.webhook_client.pod_dialer = pod_sockets = PodSockets(hub)
        if store.is_shared:
            await stack.enter_async_context(IdentityLease(registry, members, hub.set_lease_current).renewing())
        with suppress(AlreadyExists, Conflict, NotFound):  # another server is at it too, and the leader puts it right
            await publish_members(registry, server, members)
        lead = partial(_lead, registry, members, settings)
        leading = Election(registry, members).run(lead) if store.is_shared else lead(None)
        async with background(hub.run(), pod_sockets.run(), leading):
            yield ControlPlane(registry, hub, nodes, LocalDialer(hub, _LOCAL_NODES))


async def _lead(registry: Registry, members: Members, settings: PlaneSettings, term: Fence | None) -> None:
    """All that only one server may do at a time."""
    names = settings.controllers
    env = registry.env
    with (
        local_client(registry, "kube-apiserver", term) as server,
        local_client(registry, "kube-controller-manager", term) as controllers,
        local_client(registry, "kube-scheduler", term) as scheduler,
    ):
        async with background(
            CrdLifecycle(registry, server, term).run(),
            keep_token_secrets(registry, server),
            run_controllers(names, controllers.named, env, settings.controller_settings),
            *([run_scheduler(scheduler, env)] if "scheduler" in names else []),
            *([keep_published(registry, server, members)] if term is not None else []),
        ):
            await asyncio.Future()
