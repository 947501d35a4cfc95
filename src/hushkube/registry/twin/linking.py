"""Making the objects of an import fit each other and the cluster, so that no controller has anything to mend."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hushkube.api import kinds as k
from hushkube.api.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    dig,
    is_deleting,
    key_of,
    labels_of,
    with_metadata,
)
from hushkube.api.status import ApiError
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION, FOREGROUND_FINALIZER, ORPHAN_FINALIZER, ROOT_CA_CONFIG_MAP
from hushkube.registry.twin.addresses import ServiceNumbers
from hushkube.registry.twin.entries import Entry
from hushkube.registry.twin.reading import Reader, Refused
from hushkube.registry.twin.simulation import BEING_DELETED

if TYPE_CHECKING:
    from hushkube.registry.registry import Registry

_REVISION_LABEL = "controller-revision-hash"
_ACCOUNT_UID = "kubernetes.io/service-account.uid"
_COLLECTORS_FINALIZERS = frozenset((FOREGROUND_FINALIZER, ORPHAN_FINALIZER))
_MADE_UP = "Made up, since other objects need them"


class Linker:
    """Works on a Reader's entries. Each step yields after each object, so that the loop can be given a turn."""

    def __init__(self, registry: Registry, reader: Reader) -> None:
        self._registry = registry
        self._store = registry.store
        self._reader = reader
        self._entries = reader.entries
        self._notes = reader.notes
        # If a controller wrote this after the import, that would wake the resting pods that are being created.
        self._root_ca = {"ca.crt": registry.settings.root_ca}

    def link(self) -> Iterator[None]:
        """Raises Refused and Conflict."""
        self._note_own_nodes()
        yield from self._drop_departing()
        yield from self._drop_existing()
        yield from self._settle_addresses()
        yield from self._add_missing()
        yield from self._add_revisions()
        yield from self._relink_owners()

    def _drop_departing(self) -> Iterator[None]:
        """The twin would finish these deletions at once, and so not be at rest."""
        namespaces = {key_of(entry.obj)[1] for entry in self._entries.of(k.NAMESPACES) if is_deleting(entry.obj)}
        for entry in [*self._entries]:
            if key_of(entry.obj)[0] in namespaces or (is_deleting(entry.obj) and not self._is_stuck(entry)):
                self._notes.add(BEING_DELETED, entry.obj)
                self._entries.remove(entry)
            yield

    def _is_stuck(self, deleted: Entry) -> bool:
        """Whether its deletion waits for something that does not run in the twin: a lost node, or an operator."""
        if deleted.kind == k.PODS:
            node = self._entries.get(k.NODES, ("", deleted.obj["spec"].get("nodeName", "")))
            return node is not None and annotations_of(node.obj)[DECLARED_NODE_ANNOTATION] == "false"
        finalizers = deleted.obj["metadata"].get("finalizers", ())
        return deleted.kind != k.NAMESPACES and _COLLECTORS_FINALIZERS.isdisjoint(finalizers)

    def _drop_existing(self) -> Iterator[None]:
        for entry in [*self._entries]:
            if self._store[entry.kind].get(*key_of(entry.obj)) is not None:
                self._notes.add("Already in this cluster, and left as they are", entry.obj)
                self._entries.remove(entry)
            elif entry.kind == k.SECRETS and _ACCOUNT_UID in annotations_of(entry.obj):
                kept = {key: text for key, text in annotations_of(entry.obj).items() if key != _ACCOUNT_UID}
                entry.obj = {**with_metadata(entry.obj, annotations=kept), "data": {}}  # it gets a token of the twin
            elif entry.kind == k.CONFIG_MAPS and key_of(entry.obj)[1] == ROOT_CA_CONFIG_MAP:
                entry.obj = {**entry.obj, "data": self._root_ca}
            yield

    def _note_own_nodes(self) -> None:
        if self._entries.of(k.NODES) or self._entries.of(k.PODS):
            for node in self._store[k.NODES].within():
                if self._entries.get(k.NODES, key_of(node)) is None:
                    self._notes.add("Nodes that this cluster had already, and that can take pods too", node)

    def _settle_addresses(self) -> Iterator[None]:
        entries = self._entries.of(k.SERVICES)
        stored = self._store[k.SERVICES].within()
        numbers = ServiceNumbers(self._registry.settings, stored, (entry.obj for entry in entries))
        for entry in entries:
            settled = numbers.settle(entry.obj)
            if settled is not entry.obj:
                self._notes.add("Given a cluster IP or node ports, since theirs were taken or missing", settled)
                entry.obj = settled
            yield

    def _add_missing(self) -> Iterator[None]:
        for entry in [*self._entries]:
            namespace = key_of(entry.obj)[0]
            if namespace:
                self._ensure(k.NAMESPACES, ("", namespace))
            if entry.kind == k.PODS:
                spec = entry.obj["spec"]
                self._ensure(k.SERVICE_ACCOUNTS, (namespace, spec.get("serviceAccountName", "default")))
                self._ensure(k.CONFIG_MAPS, (namespace, ROOT_CA_CONFIG_MAP), data=self._root_ca)
                if "nodeName" in spec:
                    self._ensure(k.NODES, ("", spec["nodeName"]))
            yield

    def _ensure(self, kind: k.Kind[Any], key: Key, **fields: object) -> None:
        if self._find(kind, key) is None:
            metadata = {"namespace": key[0], "name": key[1]}
            self._reader.make_up(kind, {"metadata": metadata, **fields})
            self._notes.add(_MADE_UP, {"kind": kind.name, "metadata": metadata})

    def _add_revisions(self) -> Iterator[None]:
        """Without the ControllerRevision of its pods, a StatefulSet or DaemonSet would replace them all."""
        revisions = _by_controller(self._entries.of(k.CONTROLLER_REVISIONS))
        pods = _by_controller(self._entries.of(k.PODS))
        for owner in (*self._entries.of(k.STATEFUL_SETS), *self._entries.of(k.DAEMON_SETS)):
            identity = (owner.kind.name, *key_of(owner.obj))
            for revision in revisions.get(identity, ()):
                self._conform_template(owner, revision)
            newest = max(pods.get(identity, ()), key=lambda pod: pod.obj["metadata"]["creationTimestamp"], default=None)
            if identity not in revisions and newest is not None and _REVISION_LABEL in labels_of(newest.obj):
                revision_of_pods = _revision_for(owner, labels_of(newest.obj)[_REVISION_LABEL])
                if self._find(k.CONTROLLER_REVISIONS, key_of(revision_of_pods)) is None:
                    self._reader.make_up(k.CONTROLLER_REVISIONS, revision_of_pods)
                    self._notes.add(_MADE_UP, revision_of_pods)
            yield

    def _conform_template(self, owner: Entry, revision: Entry) -> None:
        """Another version of Kubernetes may have spelled the same template with other defaults."""
        data = revision.obj.get("data")
        template = dig(data, "spec", "template") if isinstance(data, dict) else None
        if not isinstance(template, dict):
            raise Refused.at(revision.number, f"this ControllerRevision of a {owner.kind.name} has no pod template")
        with_it = {**owner.obj, "spec": {**owner.obj["spec"], "template": template}}
        try:
            conformed = self._registry.catalog.strategy(owner.kind).conform(with_it, None).obj
        except ApiError as error:
            raise Refused.at(revision.number, error.message) from None
        revision.obj = {**revision.obj, "data": _revision_data(conformed)}

    def _relink_owners(self) -> Iterator[None]:
        kinds = {(kind.group, kind.name): kind for kind in self._registry.catalog.stored()}
        kinds |= {(entry.kind.group, entry.kind.name): entry.kind for entry in self._entries}
        for entry in self._entries:
            references = entry.obj["metadata"].get("ownerReferences", ())
            linked = []
            for reference in references:
                kind = kinds.get((reference["apiVersion"].rpartition("/")[0], reference["kind"]))
                owner = kind and self._find(kind, (key_of(entry.obj)[0] if kind.namespaced else "", reference["name"]))
                if owner:
                    linked.append({**reference, "uid": owner["metadata"]["uid"]})
                else:
                    self._notes.add(
                        "Freed of an owner that is not in the twin, so that they are not collected", entry.obj
                    )
            if references and linked != references:
                entry.obj = with_metadata(entry.obj, ownerReferences=linked or None)
            yield

    def _find(self, kind: k.Kind[Any], key: Key) -> Object | None:
        entry = self._entries.get(kind, key)
        return self._store[kind].get(*key) if entry is None else entry.obj


def _by_controller(entries: list[Entry]) -> dict[tuple[str, str, str], list[Entry]]:
    found: dict[tuple[str, str, str], list[Entry]] = {}
    for entry in entries:
        owner = controller_of(entry.obj)
        if owner is not None:
            found.setdefault((owner["kind"], key_of(entry.obj)[0], owner["name"]), []).append(entry)
    return found


def _revision_data(owner: Object) -> Object:
    return {"spec": {"template": {**owner["spec"]["template"], "$patch": "replace"}}}


def _revision_for(owner: Entry, label: str) -> Object:
    """A StatefulSet's pods are labelled with their revision's name, and a DaemonSet's with only its hash."""
    namespace, name = key_of(owner.obj)
    digest = label.removeprefix(f"{name}-")
    hash_label = _REVISION_LABEL if owner.kind == k.DAEMON_SETS else "controller.kubernetes.io/hash"
    reference = {"apiVersion": owner.kind.api_version, "kind": owner.kind.name, "name": name, "controller": True}
    metadata = {
        "namespace": namespace,
        "name": f"{name}-{digest}",
        "labels": {**labels_of(owner.obj["spec"]["template"]), hash_label: digest},
        "ownerReferences": [{**reference, "uid": owner.obj["metadata"]["uid"], "blockOwnerDeletion": True}],
    }
    return {"kind": k.CONTROLLER_REVISIONS.name, "metadata": metadata, "data": _revision_data(owner.obj), "revision": 1}
