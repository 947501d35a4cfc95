"""The entries of `managedFields`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from hushkube.api.managedfields.sets import Tree, difference, parse, union
from hushkube.api.objects import Object, with_fields
from hushkube.base.memo import by_identity

MAX_UPDATERS = 10
"""Past this many, the oldest entries of updates are merged into one."""
_ANCIENT = "ancient-changes"

Entries = Sequence[Object]


@by_identity
def entry(manager: str, operation: str, subresource: str, api_version: str, time: str | None, fields: Tree) -> Object:
    made = {"operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields}
    for name, value in (("manager", manager), ("time", time), ("subresource", subresource)):
        if value:
            made[name] = value
    return made


def find(entries: Entries, manager: str, operation: str, subresource: str, api_version: str) -> Object | None:
    """A manager has one entry for all that it applies, but one for each version in which it updates."""
    for each in entries:
        if (
            each.get("manager", "") == manager
            and each["operation"] == operation
            and each.get("subresource", "") == subresource
            and (operation == "Apply" or each["apiVersion"] == api_version)
        ):
            return each
    return None


def without(entries: Iterable[Object], lost: Tree | None) -> list[Object]:
    """An entry that is left with nothing goes."""
    kept = []
    for each in entries:
        rest = difference(each["fieldsV1"], lost)
        if rest:
            kept.append(each if rest is each["fieldsV1"] else {**each, "fieldsV1": rest})
    return kept


def all_fields(entries: Entries) -> Tree | None:
    return reduce(union, (each["fieldsV1"] for each in entries), None)


def ordered(entries: Iterable[Object]) -> list[Object]:
    return sorted(entries, key=lambda e: (e["operation"], e.get("time", ""), e.get("manager", ""), e["apiVersion"]))


@by_identity
def updated(
    entries: Entries, written: Tree | None, removed: Tree | None, manager: str, part: str, api_version: str, time: str
) -> Entries:
    if written is None:
        return without(entries, removed)
    own = find(entries, manager, "Update", part, api_version)
    fields = union(difference(own["fieldsV1"], removed), written) if own else written
    others = without([each for each in entries if each is not own], union(written, removed))
    return capped(ordered([*others, entry(manager, "Update", part, api_version, time, fields or written)]))


def capped(entries: list[Object]) -> list[Object]:
    updates = [each for each in entries if each["operation"] == "Update"] if len(entries) > MAX_UPDATERS else []
    if len(updates) <= MAX_UPDATERS:
        return entries
    updates.sort(key=lambda each: each.get("manager") != _ANCIENT)
    oldest = updates[: 1 - MAX_UPDATERS]
    newer = updates[1 - MAX_UPDATERS :]
    merged = with_fields(oldest[-1], manager=_ANCIENT, subresource=None, fieldsV1=all_fields(oldest))
    return ordered([*entries[: -len(updates)], merged, *newer])


def differ_only_in_time(entries: Entries, others: Entries) -> bool:
    if len(entries) != len(others):
        return False
    timeless = [with_fields(each, time=None) for each in others]
    return all(with_fields(each, time=None) in timeless for each in entries)


def from_client(given: Entries) -> Entries | None:
    """The entries that a client wrote, or None if they are broken. One empty entry clears them all."""
    if given == [{}]:
        return []
    for each in given:
        known = each.get("operation") in ("Apply", "Update") and each.get("fieldsType") == "FieldsV1"
        if not known or "apiVersion" not in each:
            return None
    try:
        return ordered({**each, "fieldsV1": parse(each["fieldsV1"])} for each in given if each.get("fieldsV1"))
    except ValueError:
        return None
