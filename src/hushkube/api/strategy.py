"""What the registry needs to know about a kind. Built-in kinds and custom resources each implement it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.api.status import FieldError

if TYPE_CHECKING:
    from hushkube.api.managedfields.tracker import FieldManager


class PatchType(StrEnum):
    """The kinds of patch, by their content types."""

    JSON = "application/json-patch+json"
    MERGE = "application/merge-patch+json"
    STRATEGIC = "application/strategic-merge-patch+json"
    APPLY = "application/apply-patch+yaml"


class Loopback(FieldError):
    """The fault of an address on loopback. The server, and pods on its host's network, do live there."""


must_be_brief: ContextVar[bool] = ContextVar("must_be_brief", default=False)
"""Set by a caller of `Strategy.validate` that has others waiting, and can call it again in a thread."""


class Lengthy(Exception):
    """A validation that had to be brief has given up. It has changed nothing."""


class Conformed(NamedTuple):
    """An object with its types checked, its unknown fields dropped and its defaults filled in."""

    obj: Object
    unknown: Sequence[str]
    """The paths of the fields that were dropped because the schema lacks them, such as `spec.containers[0].imag`."""


class Writer(NamedTuple):
    """Who makes a write, for `managedFields`."""

    manager: str
    subresource: str
    time: str


class ScalePaths(NamedTuple):
    """Where a kind keeps what its `scale` subresource shows: the wanted and observed replicas, and the selector."""

    wanted: tuple[str, ...]
    observed: tuple[str, ...]
    selector: Callable[[Object], str]


class Presentation(Protocol):
    """How the objects of a kind are selected and shown. A kind that is never written needs no more."""

    @property
    def kind(self) -> Kind[Any]: ...

    @property
    def fields(self) -> Mapping[str, Callable[[Object], str]]:
        """What a field selector may name, `metadata.name` and `metadata.namespace` included."""

    def columns(self) -> Sequence[Object]:
        """The `columnDefinitions` of a Table."""

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        """One object's row of a Table."""

    def row_conditions(self, obj: Object) -> Sequence[Object]:
        """What a Table says about that row as a whole."""


class Strategy(Presentation, Protocol):
    """A write goes through `patch` or `apply`, `conform`, `track`, admission, `prepare` and `validate`.

    Every method is pure and changes none of its arguments. `old` is None for a create. `subresource` is empty, or
    one whose body is the object itself: status, finalize, approval, ephemeralcontainers or resize. A part of `new`
    that is the very same Python object as that of `old` is known to be good and is not walked again, so a write
    costs what it changes.
    """

    @property
    def scale(self) -> ScalePaths | None: ...

    @property
    def field_manager(self) -> FieldManager: ...

    def patch(self, old: Object, patch: object, how: PatchType) -> object:
        """Apply a JSON, merge or strategic patch. The result shares what is untouched and is not yet conformed."""

    def apply(self, old: Object | None, config: object, writer: Writer, *, force: bool) -> Conformed:
        """Server-side apply. The result is conformed and has its new `managedFields`. Raises Conflict."""

    def conform(self, body: object, old: Object | None) -> Conformed:
        """Check types (raising BadRequest), prune, canonicalize and default.

        The result has `apiVersion`, `kind` and `metadata`, and reuses the parts of `old` that are equal to its own.
        """

    def track(self, new: Object, old: Object | None, writer: Writer) -> Object:
        """Give `writer` the fields that it changed, in `managedFields`. Fields that `prepare` resets are left out."""

    def prepare(self, new: Object, old: Object | None, subresource: str) -> Object:
        """Reset what this write may not set (status, or all but status) and fill in `generation` and the like.

        By now the registry has set the name, namespace, uid, creation time and deletion fields.
        """

    def validate(self, new: Object, old: Object | None, subresource: str) -> Sequence[FieldError]:
        """Every fault of the object, its metadata included. Raises Lengthy, but only if it must be brief."""

    def warnings(self, new: Object, old: Object | None) -> Sequence[str]:
        """What a valid write should be told: deprecations, and fields that hushkube stores but does not act on."""
