"""How a Table is declared, and the cells that many kinds have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, parse_time
from hushkube.api.printers.descriptions import DESCRIPTIONS
from hushkube.api.values.selectors import from_label_selector, from_labels

Row = Sequence[object]
Cells = Callable[[Object, float], Row]
Conditions = Callable[[Object], Sequence[Object]]

NONE = "<none>"

_MINUTE = 60
_HOUR = 3600
_DAY = 86400
_YEAR = 365 * 86400
_UNITS = {"s": 1, "m": _MINUTE, "h": _HOUR, "d": _DAY, "y": _YEAR}
_PRECISION = (
    (2 * _MINUTE, "s"),
    (10 * _MINUTE, "ms"),
    (3 * _HOUR, "m"),
    (8 * _HOUR, "hm"),
    (2 * _DAY, "h"),
    (8 * _DAY, "dh"),
    (2 * _YEAR, "d"),
    (8 * _YEAR, "yd"),
)


def _no_conditions(obj: Object) -> Sequence[Object]:
    return ()


class Table(NamedTuple):
    """How `kubectl get` shows a kind: its columns, and the functions that make an object's row."""

    columns: Sequence[Object]
    cells: Cells
    conditions: Conditions = _no_conditions


TABLES: dict[Kind[Any], Table] = {}


def column(name: str, type: str = "string", *, format: str = "", priority: int = 0, description: str = "") -> Object:
    description = description or DESCRIPTIONS.get(name, "")
    return {"name": name, "type": type, "format": format, "description": description, "priority": priority}


def _columns(header: str) -> list[Object]:
    columns = []
    for entry in header.split("|"):
        name, _, type_ = entry.removesuffix("+").partition(":")
        format_ = "name" if name in ("Name", "Attacher") else ""
        columns.append(column(name, type_ or "string", format=format_, priority=int(entry.endswith("+"))))
    return columns


def table(header: str, *kinds: Kind[Any], conditions: Conditions = _no_conditions) -> Callable[[Cells], Cells]:
    """`header` is like `Name|Ready:integer|Age|Node+`, where `+` marks a column of the wide view.

    The function leaves out the cells of Name and Age.
    """
    columns = _columns(header)
    names = [each["name"] for each in columns]
    standard = [(index, name) for index, name in enumerate(names) if name in ("Name", "Age")]

    def add(function: Cells) -> Cells:
        def cells(obj: Object, now: float) -> Sequence[object]:
            row = list(function(obj, now))
            metadata = obj["metadata"]
            for index, name in standard:
                row.insert(index, metadata["name"] if name == "Name" else since(metadata.get("creationTimestamp"), now))
            return row

        TABLES.update(dict.fromkeys(kinds, Table(columns, cells, conditions)))
        return function

    return add


NAME_AND_TIME = Table(
    _columns("Name|Created At:date"),
    lambda obj, now: [obj["metadata"]["name"], obj["metadata"].get("creationTimestamp")],
)


def duration(seconds: float) -> str:
    """Two or three digits of precision, such as 90s, 5m10s or 3d4h."""
    if seconds <= -2:
        return "<invalid>"
    units = next((units for limit, units in _PRECISION if seconds < limit), "y")
    count, rest = divmod(max(int(seconds), 0), _UNITS[units[0]])
    smaller = rest // _UNITS[units[-1]]
    return f"{count}{units[0]}{smaller}{units[1]}" if smaller else f"{count}{units[0]}"


def since(time: str | None, now: float) -> str:
    return duration(now - parse_time(time)) if time else "<unknown>"


def joined(items: Iterable[str], empty: str = NONE) -> str:
    return ",".join(items) or empty


def first_few(items: Sequence[str], empty: str = NONE) -> str:
    return joined(items[:3], empty) + (f" + {len(items) - 3} more..." if len(items) > 3 else "")


def labels_text(labels: Mapping[str, str] | None) -> str:
    return str(from_labels(labels or {})) or NONE


def selector_text(selector: Object | None) -> str:
    return str(from_label_selector(selector)) or NONE


def containers_and_images(template: Object) -> list[str]:
    containers = template["spec"]["containers"]
    return [joined((container.get(field, "") for container in containers), "") for field in ("name", "image")]


def qualified_kind(kind: str, group: str | None) -> str:
    return f"{kind}.{group}" if group else kind
