"""Turning the rows of a database into what the cache holds, which is most of the work of a restart."""

from __future__ import annotations

from typing import Any

import msgspec

from hushkube.api.kinds import EVENTS, PODS
from hushkube.store.decoding import SharingDecoder
from hushkube.store.packing import Held, pack_scheduled, pack_text
from hushkube.store.replicas import ReplicaDecoder


class _Anything(msgspec.Struct):
    """Any JSON object."""


_check = msgspec.json.Decoder(_Anything).decode


def _packed(namespace: str, name: str, data: bytes, revision: int) -> bytes:
    _check(data)
    data.decode()  # the check skips strings without reading them as UTF-8
    return pack_text(namespace, name, data, revision)


class Restorer:
    """It is quickest if it is given the rows in the order of their keys."""

    def __init__(self) -> None:
        self._pods = ReplicaDecoder()
        self._others = SharingDecoder()
        self._events_resource = EVENTS.resource
        self._pods_resource = PODS.resource

    def restore(self, key: str, revision: int, data: bytes) -> Held:
        """The object with its resourceVersion. Raises ValueError, TypeError or KeyError."""
        resource, namespace, name = key.split("/", 2)
        if resource == self._events_resource:
            return pack_scheduled(data, revision) or _packed(namespace, name, data, revision)
        if resource == self._pods_resource:
            obj: dict[str, Any] = self._pods.decode(key, data)
            obj["metadata"]["resourceVersion"] = str(revision)
            return obj
        decoded = self._others.decode(data)
        return {**decoded, "metadata": {**decoded["metadata"], "resourceVersion": str(revision)}}
