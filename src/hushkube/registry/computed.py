"""Kinds whose objects are worked out for each request, and never stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.api.strategy import Presentation


class Computed(Presentation, Protocol):
    """What answers `get` and `list` for such a kind. It has no other verbs."""

    @property
    def subject(self) -> Kind[Any]:
        """The stored kind that its objects are about, and whose names and labels they have."""

    def schema(self) -> Object:
        """For OpenAPI, without `apiVersion`, `kind` and `metadata`."""

    async def compute(self, subjects: Sequence[Object]) -> Sequence[Object]:
        """The objects about these, sorted by namespace and name."""
