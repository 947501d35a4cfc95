"""Every sample, and every way of damaging it, as a create and as an update."""

from contextlib import contextmanager

import pytest

from hushkube.api.kinds import Kind
from tests.api.samples import NAMESPACE, REMOVE, SAMPLES, WIDGET, WIDGETS, changed, kind_of, mutations, sample_id
from tests.differential.known import expect
from tests.differential.pair import MERGE, TABLE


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
    lines += (f"create: {line}" for line in pair.differences("POST", kind.path(NAMESPACE), obj))
    assert pair.code == 201
    pair.settle(obj, path)
    yield path
    pair.differences("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)
    lines += (f"delete: {line}" for line in pair.differences("DELETE", path))


def compare(pair, kind, obj, *, texts=False):
    lines = []
    for path, value in mutations(obj):
        found = pair.differences("POST", kind.path(NAMESPACE), changed(obj, path, value), texts=texts, dryRun="All")
        lines += (f"create {label(path, value)}: {line}" for line in found)
    with stored(pair, kind, obj, lines) as url:
        lines += (f"table: {line}" for line in pair.differences("GET", url, headers={"Accept": TABLE}))
        for path, value in mutations(obj):
            found = pair.differences(
                "PUT", url, as_update(path, value), texts=texts, dryRun="All", fieldManager="editor"
            )
            lines += (f"update {label(path, value)}: {line}" for line in found)
    expect(f"{kind.api_version} {sample_id(obj)}", lines)


@pytest.mark.parametrize("obj", SAMPLES, ids=sample_id)
def test_a_built_in_kind_gets_upstreams_answers(pair, obj):
    compare(pair, kind_of(obj), obj)


def test_the_words_of_a_schemas_refusals(pair):
    cases = {
        "level": ({"type": "integer", "enum": [3, 5]}, 4),
        "switch": ({"type": "boolean", "enum": [True]}, False),
        "name": ({"type": "string", "pattern": r"^\p{L}{1,253}$"}, "é1"),
        "letter": ({"type": "string", "maxLength": 1}, "ab"),
        "single": ({"type": "array", "maxItems": 1, "items": {"type": "string"}}, ["a", "b"]),
        "either": ({"type": "integer", "oneOf": [{"minimum": 1}, {"maximum": 5}]}, 3),
    }
    schema = {"type": "object", "properties": {name: part for name, (part, _) in cases.items()}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    definition = changed(changed(WIDGETS, "metadata.name", "widgets.words.test"), "spec.group", "words.test")
    kind = Kind("words.test", "v1", "widgets", "Widget")
    pair.define(changed(definition, "spec.versions", [version]), kind.path(NAMESPACE))
    for name, (_, value) in cases.items():
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "a"}, name: value}
        assert not pair.differences("POST", kind.path(NAMESPACE), body, texts=True) and pair.code == 422


def test_a_custom_resource_gets_upstreams_answers(pair):
    definition = changed(changed(WIDGETS, "metadata.name", "widgets.served.test"), "spec.group", "served.test")
    kind = Kind("served.test", "v1", "widgets", "Widget")
    pair.define(definition, kind.path(NAMESPACE))
    compare(pair, kind, {**WIDGET, "apiVersion": kind.api_version}, texts=True)
