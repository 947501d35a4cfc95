"""Every sample, and every way of damaging it, as a create and as an update."""

from contextlib import contextmanager, suppress

import pytest

from hushkube.api.kinds import Kind
from tests.api.samples import NAMESPACE, REMOVE, SAMPLES, WIDGET, WIDGETS, changed, kind_of, mutations, sample_id
from tests.differential.known import unexplained
from tests.differential.pair import TABLE
from tests.rigs.waiting import until

MERGE = {"Content-Type": "application/merge-patch+json"}


def label(path, value):
    damage = "removed" if value is REMOVE else "twice" if isinstance(value, list) else repr(value)
    return f"{'.'.join(map(str, path))}={damage}"


def as_update(path, value):
    def update(stored):
        """Each side changes its own object, which holds what that server chose."""
        try:
            return changed(stored, path, value)
        except (LookupError, AttributeError):  # the server dropped or moved the field
            return stored

    return update


@contextmanager
def stored(pair, kind, obj, lines):
    path = kind.path(NAMESPACE, obj["metadata"]["name"])
    lines += (f"{kind.name} create: {line}" for line in pair.differences("POST", kind.path(NAMESPACE), obj))
    assert pair.code == 201
    yield path
    pair.differences("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)
    lines += (f"{kind.name} delete: {line}" for line in pair.differences("DELETE", path))


def compare(pair, kind, obj):
    lines = []
    for path, value in mutations(obj):
        found = pair.differences("POST", kind.path(NAMESPACE), changed(obj, path, value), dryRun="All")
        lines += (f"{kind.name} create {label(path, value)}: {line}" for line in found)
    with stored(pair, kind, obj, lines) as url:

        def table():
            return [f"{kind.name} table: {line}" for line in pair.differences("GET", url, headers={"Accept": TABLE})]

        with suppress(AssertionError):  # a server may write a status of its own a moment after the create
            until(lambda: not unexplained(table()), 10, 0.1)
        lines += table()
        for path, value in mutations(obj):
            found = pair.differences("PUT", url, as_update(path, value), dryRun="All", fieldManager="editor")
            lines += (f"{kind.name} update {label(path, value)}: {line}" for line in found)
    assert not unexplained(lines), "\n".join(unexplained(lines))


@pytest.mark.parametrize("obj", SAMPLES, ids=sample_id)
def test_a_built_in_kind_gets_upstreams_answers(pair, obj):
    compare(pair, kind_of(obj), obj)


def test_a_custom_resource_gets_upstreams_answers(pair):
    definition = changed(changed(WIDGETS, "metadata.name", "widgets.served.test"), "spec.group", "served.test")
    kind = Kind("served.test", "v1", "widgets", "Widget")
    pair.differences("POST", kind_of(definition).path(), definition)
    until(lambda: not pair.differences("GET", kind.path(NAMESPACE)) and pair.code == 200, 30, 0.1)
    compare(pair, kind, {**WIDGET, "apiVersion": kind.api_version})
