"""Storing the server's own objects. No webhook or policy is asked, as these only show what is already so."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, timestamp

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry


async def store_new(registry: Registry, kind: Kind[Any], obj: Object) -> None:
    """In place of any object of that name. Raises Stale."""
    env = registry.env
    metadata = {"uid": env.new_uid(), "creationTimestamp": timestamp(env.clock.now()), **obj["metadata"]}
    key = ("", metadata["name"])
    stored = registry.store[kind].get(*key)
    if stored is not None:
        await registry.store.commit(kind, key, stored, None)
    whole = {"apiVersion": kind.api_version, "kind": kind.name, **obj, "metadata": metadata}
    await registry.store.commit(kind, key, None, whole)
