"""Dropping the fields that a schema lacks, and filling in its defaults."""

from __future__ import annotations

from typing import Any

from hushkube.api.codecs.json import MAX_VALUES
from hushkube.api.crd.nodes import EMBEDDED, ENVELOPE, PRESERVE, Schema, items_of, property_of
from hushkube.api.objects import EMPTY
from hushkube.api.schema.conform import conform
from hushkube.api.schema.scalars import Mismatch
from hushkube.api.schema.shapes import named


class Pruner:
    """Prunes and defaults one value, and collects the paths of its unknown fields. Its methods raise Mismatch."""

    def __init__(self) -> None:
        self.unknown: list[str] = []
        self._budget = 2 * MAX_VALUES  # defaults in the items of defaults can multiply

    def value(self, schema: Schema, value: Any, path: str, *, preserve: bool = False) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise Mismatch("the object has too many values once its defaults are filled in")
        if value is None and not schema.get("nullable"):
            value = schema.get("default")
        preserve = preserve or schema.get(PRESERVE, False)
        if isinstance(value, list):
            items = items_of(schema)
            return [self.value(items, item, f"{path}[{i}]", preserve=preserve) for i, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        return (self.resource if schema.get(EMBEDDED) else self._object)(schema, value, path, preserve)

    def resource(self, schema: Schema, value: dict[str, Any], path: str, preserve: bool) -> dict[str, Any]:
        """An object with `apiVersion`, `kind` and `metadata`, which need no schema."""
        envelope = {name: value[name] for name in ENVELOPE if value.get(name) is not None}
        if "metadata" in envelope:
            at = f"{path}.metadata"
            try:
                envelope["metadata"], unknown = conform(named("meta.v1.ObjectMeta"), envelope["metadata"], None)
            except Mismatch as mismatch:
                mismatch.path = at + mismatch.path
                raise
            self.unknown += (f"{at}.{field}".removeprefix(".") for field in unknown)
        rest = {name: part for name, part in value.items() if name not in ENVELOPE}
        return self._object(schema, rest, path, preserve) | envelope

    def _object(self, schema: Schema, value: dict[str, Any], path: str, preserve: bool) -> dict[str, Any]:
        defaults = {
            name: inner["default"] for name, inner in schema.get("properties", EMPTY).items() if "default" in inner
        }
        result = {}
        for name, part in (defaults | value).items():
            inner = property_of(schema, name)
            if inner is not None:
                part = self.value(inner, part, f"{path}.{name}")
                if part is not None or inner.get("nullable"):
                    result[name] = part
            elif preserve or schema.get("additionalProperties"):
                result[name] = part
            else:
                self.unknown.append(f"{path}.{name}".removeprefix("."))
        return result
