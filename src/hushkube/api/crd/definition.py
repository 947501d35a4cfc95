"""The strategy of a custom resource, made from its CustomResourceDefinition."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from hushkube.api import patches
from hushkube.api.crd.columns import custom_table
from hushkube.api.crd.nodes import ABSENT, PRESERVE, Schema, property_of, shape_of
from hushkube.api.crd.pruning import Pruner
from hushkube.api.crd.validation import Validator
from hushkube.api.kinds import Kind
from hushkube.api.managedfields.tracker import FieldManager
from hushkube.api.objects import EMPTY, Object, dig, share, with_fields, with_metadata
from hushkube.api.printers.table import Table
from hushkube.api.schema.checks import MAX_INT32
from hushkube.api.schema.conform import refusal, typed
from hushkube.api.schema.objectmeta import NAME_FIELDS, field_reader, metadata_faults, with_generation
from hushkube.api.schema.rulebook import Faults
from hushkube.api.schema.scalars import Mismatch
from hushkube.api.status import FieldError, UnsupportedMediaType, invalid
from hushkube.api.strategy import Conformed, PatchType, ScalePaths, Strategy, Writer
from hushkube.api.values import names as formats


def custom_strategies(crd: Object) -> list[Strategy]:
    """One for each version that is served or stored."""
    spec = crd["spec"]
    stored = next(_kind(spec, version, None) for version in spec["versions"] if version["storage"])
    return [
        CustomStrategy(stored if version["storage"] else _kind(spec, version, stored), version)
        for version in spec["versions"]
        if version["served"] or version["storage"]
    ]


def openapi_schema(crd: Object, version: str) -> Object:
    return _schema(next(each for each in crd["spec"]["versions"] if each["name"] == version))


def _schema(version: Object) -> Schema:
    schema: Schema = version["schema"]["openAPIV3Schema"]
    return schema if "type" in schema else {**schema, "type": "object"}


def _kind(spec: Object, version: Object, stored_as: Kind[Any] | None) -> Kind[Any]:
    names = spec["names"]
    return Kind(
        spec["group"],
        version["name"],
        names["plural"],
        names["kind"],
        namespaced=spec["scope"] == "Namespaced",
        singular=names.get("singular", names["kind"].lower()),
        list_name=names.get("listKind", f"{names['kind']}List"),
        short_names=tuple(names.get("shortNames", ())),
        categories=tuple(names.get("categories", ())),
        subresources=tuple(sorted(version.get("subresources", ()))),
        stored_as=stored_as,
    )


def _scale_paths(scale: Object) -> ScalePaths:
    wanted = tuple(scale["specReplicasPath"].split(".")[1:])
    observed = tuple(scale["statusReplicasPath"].split(".")[1:])
    return ScalePaths(wanted, observed, field_reader(scale.get("labelSelectorPath", "")[1:]))


class CustomStrategy:
    """The `Strategy` of one version of a definition."""

    def __init__(self, kind: Kind[Any], version: Object) -> None:
        self.kind = kind
        self._version = version
        self._schema = _schema(version)
        self._shape = shape_of(self._schema, is_resource=True)
        self._has_status = "status" in kind.subresources
        self.field_manager = FieldManager(self._shape, kind.api_version, {"metadata": {}}, self._reset_field)
        selectable = [field["jsonPath"][1:] for field in version.get("selectableFields", ())]
        self.fields: Mapping[str, Callable[[Object], str]] = {**NAME_FIELDS, **{p: field_reader(p) for p in selectable}}
        scale = dig(version, "subresources", "scale")
        self.scale: ScalePaths | None = scale and _scale_paths(scale)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self._schema)

    @cached_property
    def _table(self) -> Table:
        return custom_table(self._version.get("additionalPrinterColumns", ()))

    @cached_property
    def _default_status(self) -> object:
        """A create cannot set the status, but the schema's default still applies."""
        return Pruner().value(property_of(self._schema, "status") or EMPTY, None, ".status")

    def _reset_field(self, subresource: str) -> str:
        if not self._has_status:
            return ""
        return "spec" if subresource == "status" else "status"

    def patch(self, old: Object, patch: object, how: PatchType) -> object:
        if how is PatchType.STRATEGIC:
            accepted = ", ".join(other for other in PatchType if other is not how)
            raise UnsupportedMediaType(f"a custom resource takes no strategic merge patch; it takes {accepted}")
        return patches.apply_patch(old, patch, how, self._shape)

    def apply(self, old: Object | None, config: object, writer: Writer, *, force: bool) -> Conformed:
        return self.field_manager.apply(old, config, writer, self.conform, force=force)

    def conform(self, body: object, old: Object | None) -> Conformed:
        """All of the body is walked, since the schema may have changed after `old` was stored."""
        given = typed(body, self.kind.api_version, self.kind.name)
        pruner = Pruner()
        try:
            obj: Object = {"metadata": {}} | pruner.resource(self._schema, given, "", self._schema.get(PRESERVE, False))
        except Mismatch as mismatch:
            raise refusal(self.kind.name, mismatch) from None
        return Conformed(share(obj, old), pruner.unknown)

    def track(self, new: Object, old: Object | None, writer: Writer) -> Object:
        return self.field_manager.track(new, old, writer)

    def prepare(self, new: Object, old: Object | None, subresource: str) -> Object:
        if old is not None and subresource == "status":
            owned = with_metadata(old, managedFields=new["metadata"].get("managedFields"))
            return with_fields(owned, status=new.get("status"))
        if self._has_status:
            new = with_fields(new, status=old.get("status") if old else self._default_status)
        content = with_fields(new, metadata=None)
        before = old and with_fields(old, metadata=None)
        return with_generation(new, old, changed=share(content, before) is not before)

    def validate(self, new: Object, old: Object | None, subresource: str) -> Sequence[FieldError]:
        faults = metadata_faults(new, old, formats.dns_subdomain)
        return [*faults, *self._validator.faults(new, old or ABSENT, faults), *self._replica_faults(new)]

    def _replica_faults(self, obj: Object) -> Faults:
        for path in (self.scale.wanted, self.scale.observed) if self.scale else ():
            count = dig(obj, *path)
            if count is not None and not (type(count) is int and 0 <= count <= MAX_INT32):
                yield invalid("." + ".".join(path), count, "should be a non-negative integer")

    def warnings(self, new: Object, old: Object | None) -> Sequence[str]:
        return ()

    def columns(self) -> Sequence[Object]:
        return self._table.columns

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return self._table.cells(obj, now)

    def row_conditions(self, obj: Object) -> Sequence[Object]:
        return ()
