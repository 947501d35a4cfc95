"""What an admission plugin is: a function that is given a PluginContext and returns its steps."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.auth.authorizer import Authorizer
from hushkube.base.env import Env
from hushkube.registry.call import Attributes, Call, Operation
from hushkube.registry.catalog import Catalog
from hushkube.registry.settings import ApiSettings
from hushkube.registry.versions import Versions
from hushkube.registry.webhook_client import WebhookClient
from hushkube.store.cache import Store


class PluginContext(NamedTuple):
    """The parts of the server that a plugin may use."""

    store: Store
    catalog: Catalog
    versions: Versions
    authorizer: Authorizer
    webhook_client: WebhookClient
    settings: ApiSettings
    env: Env


class Phase(Enum):
    """When a step runs. Within a phase, steps run in the order of their plugins."""

    MUTATE = auto()
    """Before the object is validated. The step runs again after a webhook has changed the object."""
    VALIDATE = auto()
    """On the object as it will be stored."""
    RESERVE = auto()
    """Last, and only for an object that is stored. Nothing is awaited between here and the commit."""


_ON_CREATE: tuple[Operation, ...] = ("CREATE",)


class Step(NamedTuple):
    """Something that a plugin does to the requests that match. Other requests never call it."""

    phase: Phase
    run: Callable[[Attributes, Any], Object | None]
    """Gets the object, or None for a deletion, and raises to refuse. In MUTATE it may return a changed copy."""
    kinds: Collection[Kind[Any]] | None
    """None for all."""
    operations: Collection[Operation] = _ON_CREATE
    subresources: Collection[str] | None = ("",)
    """The empty name is the object itself. None for all."""

    def matches(self, resource: str, subresource: str, operation: Operation) -> bool:
        return (
            operation in self.operations
            and (self.subresources is None or subresource in self.subresources)
            and (self.kinds is None or any(kind.resource == resource for kind in self.kinds))
        )


class DynamicStep(NamedTuple):
    """A step of dynamic admission control: objects in the cluster say what it applies to, and it may wait."""

    phase: Phase
    """MUTATE or VALIDATE."""
    run: Callable[[Attributes, Any], Awaitable[Object | None]]
    applies: Callable[[Call], bool]
    """Asked at each request, so it must be quick."""
    calls_out: bool = True
    """Whether it waits for something outside, which may itself want to write the object."""


Steps = Sequence[Step | DynamicStep]
