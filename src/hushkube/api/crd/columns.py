"""The Table of a custom resource."""

from __future__ import annotations

import json
from collections.abc import Sequence

from hushkube.api.objects import Object
from hushkube.api.printers.jsonpath import compile_path
from hushkube.api.printers.table import Row, Table, column, since
from hushkube.api.values.string_formats import FORMATS

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def custom_table(given: Sequence[Object]) -> Table:
    wanted = given or [_AGE]
    columns = [column("Name", format="name"), *map(_column, wanted)]

    def cells(obj: Object, now: float) -> Row:
        return [obj["metadata"]["name"], *(_cell(each, obj, now) for each in wanted)]

    return Table(columns, cells)


def _column(given: Object) -> Object:
    description = given.get("description", f"The value at {given['jsonPath']}")
    options = {"format": given.get("format", ""), "priority": given.get("priority", 0), "description": description}
    return column(given["name"], given["type"], **options)


def _cell(given: Object, obj: Object, now: float) -> object:
    try:
        value = next(iter(compile_path(given["jsonPath"])(obj)), None)
    except ValueError:  # upstream, too, accepts a path that it cannot read
        return None
    is_number = type(value) in (int, float)
    match given["type"]:
        case "string" if value is not None:
            return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), sort_keys=True)
        case "integer" if value is not None and is_number:
            return int(value)
        case "number" if is_number:
            return value
        case "boolean" if isinstance(value, bool):
            return value
        case "date" if isinstance(value, str):
            return since(value.upper(), now) if not value or FORMATS["datetime"](value) else "<invalid>"
    return None
