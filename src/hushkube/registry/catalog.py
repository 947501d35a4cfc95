"""The kinds that are served now: built-in ones, our own, computed ones, and those of established definitions."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple, cast

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import (
    API_SERVICES,
    BUILT_IN,
    BUILT_IN_VERSIONS,
    COMPONENT_STATUSES,
    CUSTOM_RESOURCE_DEFINITIONS,
    ENDPOINTS,
    OWN,
    Kind,
    precedence,
)
from hushkube.api.objects import Object, T, has_condition
from hushkube.api.status import NotFound
from hushkube.api.strategy import Presentation, Strategy
from hushkube.registry.computed import Computed
from hushkube.registry.extensions import Extension, Verdict
from hushkube.store.cache import Store
from hushkube.store.collection import Collection

_BUILT_IN = {(kind.group, kind.version, kind.plural): kind for kind in BUILT_IN}
_OWN = {(kind.group, kind.version, kind.plural): kind for kind in OWN}
_FIXED = {
    group: [kind for kind in (*BUILT_IN, *OWN) if kind.group == group]
    for group in dict.fromkeys(kind.group for kind in (*BUILT_IN, *OWN))
}
_DEPRECATED: dict[Kind[Any], str] = {
    ENDPOINTS: "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
    COMPONENT_STATUSES: "v1 ComponentStatus is deprecated in v1.19+",
}


class _Custom(NamedTuple):
    definition: Object
    strategies: dict[str, Strategy]  # by version: those served, and the stored one
    served: frozenset[str]
    kinds: list[Kind[Any]]  # those served


def no_such_resource() -> NotFound:
    return NotFound("the server could not find the requested resource", {})


class Catalog:
    """Finds the kind that a URL names, and its strategy. It follows CRDs and APIServices as they change."""

    def __init__(self, store: Store) -> None:
        self.generation = 0
        """Grows whenever what is served changes."""
        self._custom: dict[str, _Custom] = {}
        self._custom_by_group: dict[str, list[str]] = {}  # each sorted
        self._custom_by_kind: dict[tuple[str, str], str] = {}
        self.on_served_change: set[Callable[[str, str], None]] = set()
        """Called with a group and a resource each time that the generation grows. "" stands for all of the group's."""
        self._computed: dict[str, Computed] = {}
        self._on_change: dict[str, set[Callable[[], None]]] = {}
        self.extensions: dict[tuple[str, str], Extension] = {}
        """By group and version. Each hides the custom and computed kinds that have the same."""
        self.on_extension_checked: set[Callable[[], None]] = set()
        self._store = store
        self._api_services: Collection[Object] | None = None
        store[CUSTOM_RESOURCE_DEFINITIONS].mirror(self._follow)
        store[API_SERVICES].mirror(self._follow_api_service)

    def find(self, group: str, version: str, plural: str) -> Kind[Any] | None:
        kind = _BUILT_IN.get((group, version, plural)) or _OWN.get((group, version, plural))
        if kind is not None:
            return kind
        if (group, version) in self.extensions:
            return None
        custom = self._custom.get(f"{plural}.{group}")
        if custom is not None:
            return custom.strategies[version].kind if version in custom.served else None
        computed = self._computed.get(f"{plural}.{group}")
        return computed.kind if computed and computed.kind.version == version else None

    def named(self, api_version: str, name: str) -> Kind[Any] | None:
        """The kind that a reference means by its `apiVersion` and `kind`."""
        group = api_version.rpartition("/")[0]
        resource = self._custom_by_kind.get((group, name), "")
        found = self._served_of(group, [resource] if resource else [])
        return next((kind for kind in found if kind.name == name and kind.api_version == api_version), None)

    def served(self) -> Iterator[Kind[Any]]:
        """By this server itself."""
        yield from BUILT_IN
        yield from OWN
        yield from self._added(self._computed.values(), sorted(self._custom))

    def groups(self) -> set[str]:
        """All in which something may be served, here or by an extension server."""
        computed = (each.kind.group for each in self._computed.values())
        return {*_FIXED, *computed, *self._custom_by_group, *(group for group, _ in self.extensions)}

    def served_in(self, group: str) -> Iterator[Kind[Any]]:
        """The part of `served` that is in one group."""
        return self._served_of(group, self._custom_by_group.get(group, ()))

    def served_as(self, resource: str) -> Iterator[Kind[Any]]:
        """The served versions of one custom or computed resource."""
        computed = [self._computed[resource]] if resource in self._computed else []
        return self._added(computed, [resource] if resource in self._custom else [])

    def is_fixed(self, kind: Kind[Any]) -> bool:
        """Whether it is always served."""
        return kind in _FIXED.get(kind.group, ())

    def _served_of(self, group: str, custom: Iterable[str]) -> Iterator[Kind[Any]]:
        """A group's kinds, with only some of its custom resources."""
        yield from _FIXED.get(group, ())
        yield from self._added((each for each in self._computed.values() if each.kind.group == group), custom)

    def _added(self, computed: Iterable[Computed], custom: Iterable[str]) -> Iterator[Kind[Any]]:
        kinds = chain(
            (each.kind for each in computed if each.kind.resource not in self._custom),
            (kind for name in custom for kind in self._custom[name].kinds),
        )
        return (kind for kind in kinds if (kind.group, kind.version) not in self.extensions)

    def stored(self) -> Iterator[Kind[Any]]:
        """Each stored resource once, in the version that it is stored in."""
        custom = (strategy.kind for custom in self._custom.values() for strategy in custom.strategies.values())
        return filter(_is_stored, (*BUILT_IN, *OWN, *custom))

    def find_stored(self, group: str, *, plural: str = "", name: str = "") -> Kind[Any] | None:
        """The one of `stored` that has this plural, or this name."""
        custom = self._custom.get(f"{plural}.{group}" if plural else self._custom_by_kind.get((group, name), ""))
        versions = (strategy.kind for strategy in custom.strategies.values()) if custom else ()
        found = filter(_is_stored, chain(_FIXED.get(group, ()), versions))
        return next((kind for kind in found if kind.plural == plural or kind.name == name), None)

    def shown(self, kind: Kind[T]) -> Collection[T]:
        """The objects that clients see: those that are stored, and among APIServices the local ones too."""
        if kind is not API_SERVICES:
            return self._store[kind]
        if self._api_services is None:
            from hushkube.registry.local_api_services import LocalApiServices

            self._api_services = LocalApiServices(self._store, self).shown
        return cast(Collection[T], self._api_services)

    def note_check(self, extension: Extension, verdict: Verdict, resources: Sequence[Object] | None) -> None:
        """Take what a check of an extension server has found."""
        extension.verdict = verdict
        if resources != extension.resources:
            extension.resources = resources
            self._changed(extension.spec.get("group", ""))
        for callback in self.on_extension_checked:
            callback()

    def equivalents(self, kind: Kind[Any]) -> list[Kind[Any]]:
        """The other served forms of the same objects."""
        stored = kind.stored_as or kind
        others = self.served_as(kind.resource) if kind.resource in self._custom else BUILT_IN
        return [other for other in others if other != kind and (other.stored_as or other) == stored]

    def strategy(self, kind: Kind[Any]) -> Strategy:
        if (kind.group, kind.version, kind.plural) in _BUILT_IN:
            return strategy_for(kind)
        if (kind.group, kind.version, kind.plural) in _OWN:
            from hushkube.api.hollow.strategy import rule_strategy

            return rule_strategy(kind)
        custom = self._custom.get(kind.resource)
        if custom is None or kind.version not in custom.strategies:
            raise no_such_resource()
        return custom.strategies[kind.version]

    @contextmanager
    def serving(self, computed: Computed) -> Iterator[None]:
        """Serve a computed kind until the block ends. A CustomResourceDefinition of the same name takes its place."""
        self._computed[computed.kind.resource] = computed
        self._changed(computed.kind.group, computed.kind.resource)
        try:
            yield
        finally:
            del self._computed[computed.kind.resource]
            self._changed(computed.kind.group, computed.kind.resource)

    def computed(self, kind: Kind[Any]) -> Computed | None:
        return None if kind.resource in self._custom else self._computed.get(kind.resource)

    def presentation(self, kind: Kind[Any]) -> Presentation:
        return self.computed(kind) or self.strategy(kind)

    def definition(self, kind: Kind[Any]) -> Object | None:
        """None for a built-in kind. That of one of hushkube's own kinds is not stored."""
        if (kind.group, kind.version, kind.plural) in _OWN:
            from hushkube.api.hollow.definitions import DEFINITIONS

            return DEFINITIONS[kind]
        custom = self._custom.get(kind.resource) if self._custom else None
        return custom.definition if custom else None

    def deprecation(self, kind: Kind[Any]) -> str | None:
        """The warning that every request for a deprecated version gets."""
        definition = self.definition(kind)
        if definition is None:
            return _DEPRECATED.get(kind)
        versions = definition["spec"]["versions"]
        version = next(version for version in versions if version["name"] == kind.version)
        if not version.get("deprecated"):
            return None
        current = [other["name"] for other in versions if other["served"] and not other.get("deprecated")]
        best = min([kind.version, *current], key=precedence)
        advice = "" if best == kind.version else f"; use {kind.group}/{best} {kind.name}"
        warning: str = version.get("deprecationWarning", f"{kind.api_version} {kind.name} is deprecated{advice}")
        return warning

    def on_change(self, kind: Kind[Any], callback: Callable[[], None]) -> Callable[[], None]:
        """Call back when the kind's definition changes or goes. Returns the function that ends this."""
        callbacks = self._on_change.setdefault(kind.resource, set())
        callbacks.add(callback)
        return lambda: callbacks.discard(callback)

    def _follow(self, old: Object | None, new: Object | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        known = self._custom.get(name)
        if new is None or not has_condition(new, "Established"):
            if known is None:
                return
            self._remove(name)
        elif known and _shape(known.definition) == _shape(new):
            self._custom[name] = known._replace(definition=new)
            return
        else:
            self._add(name, _read(new))
        self._changed((new or old or {})["spec"]["group"], name)
        for callback in self._on_change.pop(name, set()).copy():
            callback()

    def _add(self, name: str, custom: _Custom) -> None:
        if name in self._custom:
            self._remove(name)
        group, kind_name = _group_and_kind(custom.definition)
        self._custom[name] = custom
        insort(self._custom_by_group.setdefault(group, []), name)
        self._custom_by_kind[group, kind_name] = name

    def _remove(self, name: str) -> None:
        group, kind_name = _group_and_kind(self._custom.pop(name).definition)
        names = self._custom_by_group[group]
        del names[bisect_left(names, name)]
        if not names:
            del self._custom_by_group[group]
        if self._custom_by_kind.get((group, kind_name)) == name:  # a reload may show its next holder first
            del self._custom_by_kind[group, kind_name]

    def _changed(self, group: str, resource: str = "") -> None:
        self.generation += 1
        for callback in self.on_served_change:
            callback(group, resource)

    def _follow_api_service(self, old: Object | None, new: Object | None) -> None:
        spec = (new or old or {})["spec"]
        key = (spec.get("group", ""), spec.get("version", ""))
        known = self.extensions.get(key)
        if new is None or "service" not in spec or key in BUILT_IN_VERSIONS:
            if self.extensions.pop(key, None) is None:
                return
        elif known is None:
            self.extensions[key] = Extension(new)
        else:
            is_same = known.spec == spec
            known.api_service = new
            if is_same:
                return
            known.verdict = None
        self._changed(key[0])


def _is_stored(kind: Kind[Any]) -> bool:
    return kind.stored_as is None and "watch" in kind.verbs


def _group_and_kind(definition: Object) -> tuple[str, str]:
    return definition["spec"]["group"], definition["status"]["acceptedNames"]["kind"]


def _shape(definition: Object) -> object:
    return definition["spec"], definition["status"].get("acceptedNames")


def _read(definition: Object) -> _Custom:
    from hushkube.api.crd.definition import custom_strategies

    spec = {**definition["spec"], "names": definition["status"]["acceptedNames"]}
    strategies = {strategy.kind.version: strategy for strategy in custom_strategies({**definition, "spec": spec})}
    served = frozenset(version["name"] for version in spec["versions"] if version["served"])
    kinds = [strategy.kind for version, strategy in strategies.items() if version in served]
    return _Custom(definition, strategies, served, kinds)
