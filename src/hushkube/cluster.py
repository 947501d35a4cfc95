"""The one place that wires the parts of a control plane together."""

from __future__ import annotations

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from hushkube.auth.authenticator import Authenticator
from hushkube.auth.identity import AUTHENTICATED, MASTERS, User
from hushkube.auth.tokens import Tokens
from hushkube.controllers.roster import NAMES, ControllerSettings, run_controllers
from hushkube.env import Env
from hushkube.node.settings import Uplink
from hushkube.registry.bootstrap import bootstrap
from hushkube.registry.call import Settings
from hushkube.registry.definitions import Definitions
from hushkube.registry.local import LocalClient, local_client
from hushkube.registry.registry import Registry, open_registry
from hushkube.registry.token_secrets import keep_token_secrets
from hushkube.scheduler.loop import run_scheduler
from hushkube.server.app import App
from hushkube.server.link.hub import Hub
from hushkube.server.link.liveness import Timing
from hushkube.server.link.local import LocalDialer
from hushkube.server.streams.pod_sockets import PodSockets
from hushkube.store.cache import open_store
from hushkube.store.log import Log
from hushkube.tasks import background

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

_LOCAL_NODES = User("system:local-nodes", (MASTERS, AUTHENTICATED))


class Keys(NamedTuple):
    admin_token: str
    signing_key: Callable[[], EllipticCurvePrivateKey]


@dataclass(frozen=True)
class PlaneSettings:
    registry: Settings = field(default_factory=Settings)
    liveness: Timing = field(default_factory=Timing)
    controllers: frozenset[str] = frozenset(NAMES)
    controller_settings: ControllerSettings = field(default_factory=ControllerSettings)


class ControlPlane(NamedTuple):
    registry: Registry
    hub: Hub
    node_client: LocalClient
    node_dialer: LocalDialer
    """With `node_client`, how nodes in this process reach the cluster."""

    def uplink(self, server: str) -> Uplink:
        return Uplink(self.node_client, self.node_dialer, self.registry.env, server, self.registry.settings.root_ca)

    def app(self, tested: Uplink | None = None) -> App:
        """The HTTP side. A test cluster gives `tested`: the uplink of nodes whose containers can be made to fail."""
        if tested is None:
            return App(self.registry, self.hub)
        from hushkube.node import faults
        from hushkube.server.testing.controls import Controls

        crash, fail_probe = partial(faults.crash, tested.agents), partial(faults.fail_probe, tested.agents)
        return App(self.registry, self.hub, Controls(self.registry, self.hub, crash, fail_probe))


@asynccontextmanager
async def control_plane(log: Log, keys: Keys, settings: PlaneSettings, env: Env) -> AsyncIterator[ControlPlane]:
    """Everything but the listener. When the block is entered, the cluster is ready for requests."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(log, env.metrics))
        authenticator = Authenticator(keys.admin_token, Tokens(store, env, keys.signing_key))
        registry = await stack.enter_async_context(open_registry(store, authenticator, settings.registry, env))
        server, controllers, scheduler, nodes = (
            stack.enter_context(local_client(registry, name))
            for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet")
        )
        await bootstrap(store, server, settings.registry)
        names, definitions = settings.controllers, Definitions(registry, server)
        hub = Hub(registry, socket.gethostname(), settings.liveness, renew_leases="nodelifecycle" not in names)
        registry.callouts.pods = pod_sockets = PodSockets(hub)
        async with background(
            hub.run(),
            pod_sockets.run(),
            definitions.name_all(),
            definitions.drain_all(),
            keep_token_secrets(registry, server),
            run_controllers(names, controllers.named, env, settings.controller_settings),
            *([run_scheduler(scheduler, env)] if "scheduler" in names else []),
        ):
            yield ControlPlane(registry, hub, nodes, LocalDialer(hub, _LOCAL_NODES))
