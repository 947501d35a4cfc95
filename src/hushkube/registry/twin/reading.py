"""Turning the lines of an import into objects that may be stored. Nothing is written here."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hushkube.api import kinds as k
from hushkube.api.builtin.conversion import convert
from hushkube.api.codecs.json import decode_json
from hushkube.api.crd.definition import custom_strategies
from hushkube.api.objects import Key, Object, annotations_of, key_of, timestamp, with_fields, with_metadata
from hushkube.api.schema.objectmeta import metadata_faults
from hushkube.api.status import ApiError, BadRequest, Invalid
from hushkube.api.strategy import Loopback, Strategy
from hushkube.api.values import names
from hushkube.registry.twin.entries import MAX_LISTED, Entries, Entry, Notes
from hushkube.registry.twin.simulation import is_left_out, simulated
from hushkube.store.log import encode_value

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry

_BUILT_IN = frozenset(k.BUILT_IN)
_HOLLOW = "hollow.hushkube.io/"
_TypeName = tuple[str, str]
"""An apiVersion and a kind."""


class Refused(BadRequest):
    """One object stops the whole import. Its number is in the details, so that the client can name the line."""

    @classmethod
    def at(cls, number: int, why: str) -> Refused:
        return cls(why, {"causes": [{"reason": "ImportedObject", "field": str(number)}]})


class Reader:
    """Takes the lines one by one. A custom object may come before its definition."""

    def __init__(self, registry: Registry, *, skips_invalid: bool) -> None:
        self.entries = Entries()
        self.notes = Notes()
        self._registry = registry
        self._skips_invalid = skips_invalid
        self._strategies: dict[_TypeName, Strategy] = {}
        catalog = registry.catalog
        kinds = [kind for kind in catalog.served() if "list" in kind.verbs and catalog.computed(kind) is None]
        self._served = {(kind.api_version, kind.name): kind for kind in kinds}
        self._postponed: list[tuple[int, Object]] = []
        self._usage: dict[Key, Object] = {}
        self._uids: set[str] = set()
        self._stored_keys: dict[k.Kind[Any], dict[str, Key]] = {}  # by UID

    def add(self, number: int, line: bytes) -> None:
        """Raises Refused."""
        try:
            body: Any = decode_json(line)
        except BadRequest as error:
            raise Refused.at(number, error.message.replace("the body", "this line")) from None
        match body:
            case {"metadata": {"namespace": namespace}} if not isinstance(namespace, str | None):
                raise Refused.at(number, "metadata.namespace must be a string")
            case {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": str()}}:
                self._usage[key_of(body)] = body
            case {"apiVersion": str(api_version), "kind": str(name), "metadata": {"name": str(given)}} if given:
                if (api_version, name) in self._served:
                    self._take(number, body)
                else:
                    self._postponed.append((number, body))
            case _:
                raise Refused.at(number, "expected an object with apiVersion, kind and metadata.name")

    def finish(self) -> Iterator[None]:
        """Yields after each object, so that the caller can give the loop a turn."""
        for number, body in self._postponed:
            if (body["apiVersion"], body["kind"]) in self._strategies:
                self._take(number, body)
            else:
                self.notes.add(f"Left out, since the twin has no kind {body['kind']} of {body['apiVersion']}", body)
            yield
        for key, metrics in self._usage.items():
            entry = self.entries.get(k.PODS, key)
            if entry is not None:
                annotations = {**dict(_usage_annotations(metrics)), **annotations_of(entry.obj)}
                entry.obj = with_metadata(entry.obj, annotations=annotations or None)
            yield

    def make_up(self, kind: k.Kind[Any], obj: Object) -> None:
        """Add an object that others need."""
        self._take(0, {"apiVersion": kind.api_version, "kind": kind.name, **obj})

    def _take(self, number: int, body: Object) -> None:
        type_name = (body["apiVersion"], body["kind"])
        strategy = self._strategies.get(type_name) or self._registry.catalog.strategy(self._served[type_name])
        try:
            entry = self._entry(strategy, body)
        except ApiError as error:
            if not self._skips_invalid:
                raise Refused.at(number, error.message) from None
            self.notes.add("Left out, since they are not valid here", body, MAX_LISTED)
            return
        if entry is None:
            return
        if self.entries.get(entry.kind, key_of(entry.obj)) is not None:
            self.notes.add("Given more than once; the last counts", entry.obj)
        entry.number = number
        self.entries.add(entry)
        # A definition that the twin has already stays, and so does its say in which versions there are.
        definitions = self._registry.store[k.CUSTOM_RESOURCE_DEFINITIONS]
        if entry.kind == k.CUSTOM_RESOURCE_DEFINITIONS and definitions.get(*key_of(entry.obj)) is None:
            for each in custom_strategies(entry.obj):
                self._strategies[each.kind.api_version, each.kind.name] = each

    def _entry(self, strategy: Strategy, body: Object) -> Entry | None:
        kind = strategy.kind
        is_built_in = kind in _BUILT_IN
        namespace = (body["metadata"].get("namespace") or "default") if kind.namespaced else None
        body = with_metadata(body, namespace=namespace, managedFields=None, resourceVersion=None, selfLink=None)
        obj, unknown = strategy.conform(body, None)
        if is_left_out(kind, obj, self.notes):
            return None
        if unknown:
            self.notes.add("They had fields that this version of Kubernetes lacks, which are dropped", obj)
        obj = self._identified(kind.stored_as or kind, obj)
        if "uid" not in body["metadata"] or ("status" in kind.subresources and is_built_in and "status" not in body):
            obj = strategy.prepare(obj, None, "")  # it has never been stored
        elif "generation" not in obj["metadata"]:  # as a pod from before 1.33
            obj = with_metadata(obj, generation=strategy.prepare(obj, None, "")["metadata"].get("generation"))
        stored_as = kind.stored_as or kind
        if stored_as != kind:
            obj = convert(obj, kind, stored_as) if is_built_in else with_fields(obj, apiVersion=stored_as.api_version)
        if is_built_in:
            strategy = self._registry.catalog.strategy(stored_as)
            obj = self._registry.store.siblings.share(strategy.conform(simulated(stored_as, obj, self.notes), obj).obj)
        if is_built_in or kind in k.OWN:
            faults = [fault for fault in strategy.validate(obj, None, "") if not isinstance(fault, Loopback)]
        else:  # a custom object may be older than its schema
            faults = metadata_faults(obj, None, names.dns_subdomain)
        if faults:
            raise Invalid.of(kind, key_of(obj)[1], faults)
        encode_value(obj)
        return Entry(stored_as, obj)

    def _identified(self, kind: k.Kind[Any], obj: Object) -> Object:
        """It keeps its UID, unless that is missing or taken, in this import or by another object that the twin has."""
        if kind not in self._stored_keys:
            stored = self._registry.store[kind].within()
            self._stored_keys[kind] = {each["metadata"]["uid"]: key_of(each) for each in stored}
        env = self._registry.env
        metadata = obj["metadata"]
        uid = metadata.get("uid")
        if not uid or uid in self._uids or self._stored_keys[kind].get(uid, key_of(obj)) != key_of(obj):
            uid = env.new_uid()
        self._uids.add(uid)
        return with_metadata(
            obj, uid=uid, creationTimestamp=metadata.get("creationTimestamp") or timestamp(env.clock.now())
        )


def _usage_annotations(metrics: Object) -> Iterator[tuple[str, str]]:
    containers = metrics.get("containers")
    for container in containers if isinstance(containers, list) else ():
        match container:
            case {"name": str(name), "usage": {"cpu": str(cpu), "memory": str(memory)}} if len(name) <= 50:
                yield f"{_HOLLOW}cpu-usage.{name}", cpu
                yield f"{_HOLLOW}memory-usage.{name}", memory
