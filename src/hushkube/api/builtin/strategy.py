"""The strategies of the built-in kinds: their generated schemas, plus what `api.builtin.groups` adds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from hushkube.api import patches
from hushkube.api.builtin.ignored_fields import ignored_field_warnings
from hushkube.api.kinds import Kind
from hushkube.api.managedfields.tracker import FieldManager
from hushkube.api.objects import Object, dig, with_metadata
from hushkube.api.schema import checks
from hushkube.api.schema.conform import blank, conform, refusal, typed, zero
from hushkube.api.schema.objectmeta import NAME_FIELDS, has_domain, metadata_faults, with_generation
from hushkube.api.schema.paths import as_upstream_names_it
from hushkube.api.schema.rulebook import rules_of
from hushkube.api.schema.scalars import Mismatch
from hushkube.api.schema.shapes import Shape, named, struct_name
from hushkube.api.schema.validate import validate
from hushkube.api.status import FieldError
from hushkube.api.strategy import Conformed, PatchType, ScalePaths, Strategy, Writer

_STATUS_WRITES = ("status", "approval")
_FINALIZERS_NEED_A_DOMAIN = ("", "apps", "batch")


@cache
def strategy_for(kind: Kind[Any]) -> Strategy:
    return _BuiltInStrategy(kind)


def conform_body(api_version: str, kind_name: str, body: object) -> Conformed:
    """Conform a body that is never stored, such as a Scale. Clients send some of these under other versions."""
    if isinstance(body, dict) and kind_name in ("DeleteOptions", "Eviction"):
        body = {**body, "apiVersion": api_version}
    return _conform(named(struct_name(api_version, kind_name)), api_version, kind_name, body, None)


def validate_body(body: Object) -> Sequence[FieldError]:
    """The faults of what `conform_body` returned, apart from its metadata."""
    return validate(named(struct_name(body["apiVersion"], body["kind"])), body)


def _conform(shape: Shape, api_version: str, kind_name: str, body: object, old: Object | None) -> Conformed:
    try:
        return conform(shape, typed(body, api_version, kind_name), old)
    except Mismatch as mismatch:
        raise refusal(kind_name, mismatch) from None


class _BuiltInStrategy:
    def __init__(self, kind: Kind[Any]) -> None:
        self.kind = kind
        self._api_version = kind.api_version
        self._shape = named(struct_name(kind.api_version, kind.name))
        self._kind_rules = rules_of(self._shape.name).kind_rules
        self._has_status = "status" in kind.subresources
        self._generation = [path.split(".") for path in self._kind_rules.generation]
        self.field_manager = FieldManager(
            self._shape, self._api_version, blank(self._shape), self._reset_field, self._kind_rules.kept_by_status
        )
        fields = {**NAME_FIELDS, **self._kind_rules.fields}
        if not kind.namespaced and self._kind_rules.fields:  # as upstream, where a kind lists its own fields
            del fields["metadata.namespace"]
        self.fields: Mapping[str, Callable[[Object], str]] = fields
        self.scale: ScalePaths | None = self._kind_rules.scale

    def patch(self, old: Object, patch: object, how: PatchType) -> object:
        return patches.apply_patch(old, patch, how, self._shape)

    def apply(self, old: Object | None, config: object, writer: Writer, *, force: bool) -> Conformed:
        return self.field_manager.apply(old, config, writer, self.conform, force=force)

    def conform(self, body: object, old: Object | None) -> Conformed:
        return _conform(self._shape, self._api_version, self.kind.name, body, old)

    def track(self, new: Object, old: Object | None, writer: Writer) -> Object:
        return self.field_manager.track(new, old, writer)

    def _reset_field(self, subresource: str) -> str:
        if not self._has_status:
            return ""
        return "spec" if subresource in _STATUS_WRITES else "status"

    def prepare(self, new: Object, old: Object | None, subresource: str) -> Object:
        if self._has_status:
            new = self._split_status(new, old, subresource)
        if self._kind_rules.prepare:
            new = self._kind_rules.prepare(new, old, subresource)
        if old is None:
            return with_generation(new, None, changed=True) if self._generation else new
        changed = subresource not in _STATUS_WRITES and any(dig(new, *p) != dig(old, *p) for p in self._generation)
        return with_generation(new, old, changed=changed)

    def _split_status(self, new: Object, old: Object | None, subresource: str) -> Object:
        if old is None:
            return new if self._kind_rules.status_on_create else {**new, "status": zero(self._shape.child("status"))}
        for field in self._kind_rules.kept_by_status if subresource == "status" else ():
            stored = old["metadata"].get(field)
            if new["metadata"].get(field) is not stored:
                new = with_metadata(new, **{field: stored})
        kept = self._reset_field(subresource)
        return new if new[kept] is old[kept] else {**new, kept: old[kept]}

    def validate(self, new: Object, old: Object | None, subresource: str) -> Sequence[FieldError]:
        faults = metadata_faults(new, old, self._kind_rules.name) if self._kind_rules.stored else []
        if self.kind.group in _FINALIZERS_NEED_A_DOMAIN and "finalizers" in new["metadata"]:
            faults += checks.under("metadata.finalizers", checks.each(has_domain)(new["metadata"]["finalizers"]))
        faults += validate(self._shape, new, old)
        if old is not None and self._kind_rules.immutable:
            faults += checks.unchanged(new, old, *self._kind_rules.immutable)
        if self._kind_rules.check:
            faults += self._kind_rules.check(new, old, subresource)
        return list(dict.fromkeys(map(as_upstream_names_it, faults))) if faults else faults

    def warnings(self, new: Object, old: Object | None) -> Sequence[str]:
        return [*ignored_field_warnings(self.kind, new, old), *self._advice_on(self.kind, new, old)]

    @cached_property
    def _advice_on(self) -> Callable[[Kind[Any], Object, Object | None], Iterable[str]]:
        from hushkube.api.builtin.advice.by_kind import advice_on

        return advice_on

    def columns(self) -> Sequence[Object]:
        from hushkube.api.builtin.printers import table_of

        return table_of(self.kind).columns

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        from hushkube.api.builtin.printers import table_of

        return table_of(self.kind).cells(obj, now)

    def row_conditions(self, obj: Object) -> Sequence[Object]:
        from hushkube.api.builtin.printers import table_of

        return table_of(self.kind).conditions(obj)
