"""The Client protocol. `registry.local` implements it in-process and `client.http` over the network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, T
from hushkube.api.status import ApiError, Conflict, Invalid
from hushkube.api.strategy import PatchType
from hushkube.client.informer import Informer

NAME_REUSE_SECONDS = 0.25
"""How long to leave free the name of a pod that a user has deleted. `kubectl delete` looks for the pod twice before it
watches, and waits for ever if a successor has appeared in between."""


class Client(Protocol):
    """Every failure is an `ApiError`; a lost connection is `Unavailable`, after which a write may have happened.

    Objects given to a client or got from it are shared, so they must not be changed.

    When a write returns, this client's unfiltered informer of that kind, if it has one, shows the write or
    something later. So a controller never acts on a cache older than its own last write.
    """

    async def kinds(self) -> Sequence[Kind[Any]]:
        """What the server and its extension servers store, each resource once, in its preferred version.

        An extension server's kind may lack the verb `watch`.
        """

    async def find_kind(self, group: str, *, plural: str = "", name: str = "") -> Kind[Any] | None:
        """The one of `kinds` that has this plural, or this name."""

    async def undiscovered(self) -> Sequence[str]:
        """The group versions that `kinds` leaves out, since their extension servers do not answer."""

    async def get(self, kind: Kind[T], namespace: str, name: str, subresource: str = "") -> T: ...

    async def list(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Sequence[T]: ...

    async def read(self, path: str, query: Mapping[str, str]) -> Object:
        """GET a URL of an aggregated API, such as `custom.metrics.k8s.io`, whose URLs follow no kind."""

    async def create(self, kind: Kind[T], obj: Object) -> T: ...

    async def update(self, kind: Kind[T], obj: Object, subresource: str = "") -> T:
        """Replace the object, or a subresource such as `status`. Its resourceVersion and uid are preconditions."""

    async def patch(
        self,
        kind: Kind[T],
        namespace: str,
        name: str,
        patch: object,
        *,
        how: PatchType = PatchType.MERGE,
        subresource: str = "",
    ) -> T:
        """A `metadata.resourceVersion` or `metadata.uid` in the patch is a precondition."""

    async def delete(self, kind: Kind[Any], namespace: str, name: str, options: Object | None = None) -> None:
        """`options` is a DeleteOptions: `preconditions`, `gracePeriodSeconds`, `propagationPolicy`."""

    async def post(self, kind: Kind[Any], namespace: str, name: str, subresource: str, body: Object) -> Object:
        """Create a `binding`, an `eviction` or a `token`."""

    async def informer(self, kind: Kind[T], namespace: str = "", *, labels: str = "", fields: str = "") -> Informer[T]:
        """A live view, returned once it is complete. Equal arguments give the same one."""

    def release(self, informer: Informer[Any]) -> None:
        """Undo one call of `informer`. The view stops when nobody holds it, or when the client closes."""


def patch_failure(error: ApiError) -> ApiError:
    """The server calls a patch with another object's uid invalid. To its sender it is a lost race."""
    causes = (error.details or {}).get("causes", ())
    lost = isinstance(error, Invalid) and any(cause.get("field") == "metadata.uid" for cause in causes)
    return Conflict(error.message, error.details) if lost else error
