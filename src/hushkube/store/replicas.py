"""Decoding stored pods in the order of their keys, each as a variation of the replica before it.

Only the fields in which replicas differ are read, and put into a copy of a model. That copy counts only if it encodes
to the very bytes that are stored. Otherwise the pod is decoded in full, and becomes the model.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from hushkube.api.objects import Object
from hushkube.api.semantics.tight_pods import host_addresses, node_name, tightened
from hushkube.base.dicts import tight
from hushkube.store.decoding import SharingDecoder


class _Entry(msgspec.Struct, gc=False):
    time: str


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str
    uid: str
    creation_timestamp: str
    managed_fields: list[_Entry] = []


class _Spec(msgspec.Struct, rename="camel", gc=False):
    node_name: str


class _Container(msgspec.Struct, gc=False):
    state: Raw
    id: str = msgspec.field(name="containerID")


class _Status(msgspec.Struct, rename="camel", gc=False):
    conditions: Raw
    container_statuses: list[_Container]
    start_time: str
    host_ip: str = msgspec.field(name="hostIP")
    pod_ip: str = msgspec.field(name="podIP")


class _Own(msgspec.Struct, gc=False):
    """The fields in which running replicas differ."""

    metadata: _Metadata
    spec: _Spec
    status: _Status


_decode_own = msgspec.json.Decoder(_Own).decode
_encode = msgspec.json.Encoder().encode


class _Decoded(dict[bytes, Any]):
    def __missing__(self, text: bytes) -> Any:
        value = self[text] = msgspec.json.decode(text)
        return value


class _Model:
    """A running pod, and the parts that its variations have brought. Those differ in their times, and so are few."""

    def __init__(self, pod: Any) -> None:
        self._pod = pod
        self._address_step = _address_step(pod["status"]["podIP"])
        self._times: dict[str, str] = {}
        self._entries: dict[tuple[int, str], Object] = {}
        self._parts = _Decoded()

    def varied(self, own: _Own) -> Any:
        """Copies are made with `copy`, which keeps a dict tight."""
        pod = self._pod.copy()
        metadata = pod["metadata"] = pod["metadata"].copy()
        given = own.metadata
        metadata["name"] = given.name
        metadata["uid"] = given.uid
        metadata["creationTimestamp"] = self._times.setdefault(given.creation_timestamp, given.creation_timestamp)
        if given.managed_fields:
            entries = metadata["managedFields"] = metadata["managedFields"].copy()
            for place, entry in enumerate(given.managed_fields):
                entries[place] = self._entry(place, entries[place], entry.time, own.status.pod_ip)
        spec = pod["spec"] = pod["spec"].copy()
        spec["nodeName"] = node_name(own.spec.node_name)
        pod["status"] = self._status(own.status)
        return pod

    def _entry(self, place: int, model: Any, time: str, ip: str) -> Object:
        dated: Any = self._entries.get((place, time))
        if dated is None:
            dated = self._entries[place, time] = tight({**model, "time": time})
        fields = model["fieldsV1"]
        if "f:status" not in fields or "f:podIPs" not in fields["f:status"]:
            return dated  # type: ignore[no-any-return]
        entry: dict[str, Any] = dated.copy()
        fields = entry["fieldsV1"] = fields.copy()
        fields["f:status"] = status = fields["f:status"].copy()
        addresses = status["f:podIPs"]
        status["f:podIPs"] = {".": addresses["."], _address_step(ip): addresses[self._address_step]}
        return entry

    def _status(self, own: _Status) -> Object:
        status: dict[str, Any] = self._pod["status"].copy()
        status["conditions"] = self._parts[bytes(own.conditions)]
        status["startTime"] = self._times.setdefault(own.start_time, own.start_time)
        hosts = status["hostIPs"] = host_addresses(own.host_ip)
        status["hostIP"] = hosts[0]["ip"]
        address = status["podIPs"][0].copy()
        status["podIP"] = address["ip"] = own.pod_ip
        status["podIPs"] = [address]
        containers = status["containerStatuses"] = status["containerStatuses"].copy()
        for place, given in enumerate(own.container_statuses):
            container = containers[place] = containers[place].copy()
            container["state"] = self._parts[bytes(given.state)]
            container["containerID"] = given.id
        return status


def _address_step(ip: str) -> str:
    return f'k:{{"ip":"{ip}"}}'


class ReplicaDecoder:
    """Each pod has a `metadata` of its own, which the caller may add to."""

    def __init__(self) -> None:
        self._in_full = SharingDecoder()
        self._model: _Model | None = None
        self._prefix = ""  # of the keys of the model's replicas

    def decode(self, key: str, data: bytes) -> Any:
        """Raises ValueError."""
        if self._model is not None and key.startswith(self._prefix):
            with suppress(ValueError, LookupError, TypeError):  # it is not like the model
                pod = self._model.varied(_decode_own(data))
                if _encode(pod) == data:
                    return pod
        pod = tightened(self._in_full.decode(data), None)
        if "podIP" in pod.get("status", ()):
            self._model = _Model(pod)
            self._prefix = key.rpartition("-")[0]
        pod = tight(pod)
        pod["metadata"] = tight(pod["metadata"])
        return pod
