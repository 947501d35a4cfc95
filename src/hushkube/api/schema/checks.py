"""The small checks from which the rules of structs are put together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hushkube.api.objects import Object, dig
from hushkube.api.schema.rulebook import Check, Faults
from hushkube.api.status import duplicate, forbidden, invalid, required, too_long, too_many, unsupported
from hushkube.api.values import names
from hushkube.api.values.quantity import parse_quantity

MAX_INT32 = 2**31 - 1


def under(path: str, faults: Faults) -> Faults:
    """Move faults from the paths of a value to those of its holder. A path after `..` is the holder's already."""
    for fault in faults:
        field = fault.field
        if field.startswith(".."):
            yield fault._replace(field=field[2:])
        else:
            yield fault._replace(field=f"{path}.{field}" if field and field[0] != "[" else path + field)


def text(format_: names.Format) -> Check:
    def check(value: str) -> Faults:
        reasons = format_(value)
        return [invalid("", value, why) for why in reasons] if reasons else ()

    return check


def at_least(low: int) -> Check:
    return lambda value: [invalid("", value, f"must be greater than or equal to {low}")] if value < low else ()


def between(low: int, high: int) -> Check:
    why = f"must be between {low} and {high}, inclusive"
    return lambda value: () if low <= value <= high else [invalid("", value, why)]


def one_of(*allowed: str) -> Check:
    return lambda value: () if value in allowed else [unsupported("", value, allowed)]


def max_bytes(limit: int) -> Check:
    return lambda value: [too_long("", limit)] if len(value.encode()) > limit else ()


def max_items(limit: int) -> Check:
    return lambda items: [too_many("", len(items), limit)] if len(items) > limit else ()


def each(check: Check) -> Check:
    def check_each(items: Sequence[Any]) -> Faults:
        for index, item in enumerate(items):
            faults = check(item)
            if faults:
                yield from under(f"[{index}]", faults)

    return check_each


def all_of(*checks: Check) -> Check:
    return lambda value: (fault for check in checks for fault in check(value))


def demanded(check: Check) -> Check:
    """For a `free` field whose empty value is both missing and, by `check`, invalid."""
    return lambda value: [*([] if value else [required("")]), *check(value)]


def unless_empty(check: Check) -> Check:
    return lambda value: check(value) if value else ()


def unique(key: str = "", *, at: str | None = None) -> Check:
    """No two items, or their values for `key`, are equal. A fault is at `at` inside the item; by default at `key`."""

    def check(items: Sequence[Any]) -> Faults:
        seen = set()
        for index, item in enumerate(items):
            value = item.get(key) if key else item
            if value and value in seen:
                yield from under(f"[{index}]", [duplicate(key if at is None else at, value)])
            seen.add(value)

    return check


def exactly_one(struct: Object, choices: Sequence[str], what: str) -> Faults:
    chosen = [name for name in choices if name in struct]
    if not chosen:
        yield required("", f"must specify a {what}")
    for extra in chosen[1:]:
        yield forbidden(extra, f"may not specify more than 1 {what}")


def unchanged(new: Object, old: Object, *paths: str) -> Faults:
    for path in paths:
        steps = path.split(".")
        value = dig(new, *steps)
        before = dig(old, *steps)
        if value is not before and value != before:
            yield invalid(path, value, "field is immutable")


def labels(mapping: Mapping[str, str]) -> Faults:
    for key, value in mapping.items():
        yield from qualified_name(key)
        yield from label_value(value)


def port_or_name(value: int | str) -> Faults:
    return text(names.port_name)(value) if isinstance(value, str) else port(value)


def count_or_percent(value: int | str) -> Faults:
    return text(names.percent)(value) if isinstance(value, str) else non_negative(value)


def count_or_share(value: int | str) -> Faults:
    """A count, or a percentage of at most 100."""
    if isinstance(value, str) and not names.percent(value) and int(value[:-1]) > 100:
        return [invalid("", value, "must not be greater than 100%")]
    return count_or_percent(value)


def non_negative_quantity(value: str) -> Faults:
    return [invalid("", value, "must be greater than or equal to 0")] if parse_quantity(value) < 0 else ()


def positive_quantity(value: str) -> Faults:
    return () if parse_quantity(value) > 0 else [invalid("", value, "must be greater than zero")]


def no_backsteps(path: str) -> Faults:
    return [invalid("", path, "must not contain '..'")] if ".." in path.split("/") else ()


def relative_path(path: str) -> Faults:
    if path.startswith("/"):
        yield invalid("", path, "must be a relative path")
    yield from no_backsteps(path)


non_negative = at_least(0)
positive = at_least(1)
port = between(1, 65535)
dns_label = text(names.dns_label)
dns_subdomain = text(names.dns_subdomain)
qualified_name = text(names.qualified_name)
label_value = text(names.label_value)
ip_address = text(names.ip_address)
cidr = text(names.cidr)
path_segment = text(names.path_segment)
