"""Seeded damage. Whatever comes in, the answer is an object or an ApiError, and the input is left as it was."""

import copy
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushkube.api.builtin.conversion import convert
from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.crd.definition import custom_strategies, openapi_schema
from hushkube.api.printers.jsonpath import compile_path
from hushkube.api.schema.shapes import named, struct_name
from hushkube.api.status import ApiError
from hushkube.api.strategy import PatchType, Writer
from hushkube.server.discovery.openapi.documents import v3_document
from hushkube.server.discovery.openapi.schemas import CustomSchema
from hushkube.server.discovery.openapi.v2 import V2Document
from tests.api.samples import NOW, REMOVE, SAMPLES, WIDGET, WIDGETS, changed, finish, kind_of, sample, sample_id, write

ROUNDS = 60
WRITER = Writer("fuzz", "", NOW)
JUNK = [
    None,
    "",
    "a",
    "1%",
    "²%",
    "é\0",
    True,
    0,
    -1,
    1.5,
    2**31,
    10**400,
    [],
    [None],
    [[]],
    ["a"],
    [{}],
    {},
    {"a": None},
]
JUNK += [{"$patch": "delete"}, [{"$patch": "replace"}], {"$retainKeys": 1}, {"$setElementOrder/x": [{}]}, REMOVE]


def places(value, path=()):
    if isinstance(value, dict | list):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step)
            yield from places(part, (*path, step))


def damaged(rng, obj):
    for _ in range(rng.randint(1, 2)):
        obj = changed(obj, rng.choice(list(places(obj))), rng.choice(JUNK))
    return obj


def invented(rng, shape, depth=0):
    """A value of the right type, with fields that the samples lack."""
    match shape.type:
        case "struct":
            names = rng.sample(list(shape.fields), min(len(shape.fields), rng.randint(0, max(4 - depth, 0))))
            return {name: invented(rng, shape.child(name), depth + 1) for name in names}
        case "list":
            return [invented(rng, shape.item, depth) for _ in range(rng.randint(0, 2))]
        case "map":
            return {rng.choice(["cpu", "a"]): invented(rng, shape.item, depth)}
        case "int32" | "int64" | "double":
            return rng.choice([-1, 0, 1, 80])
    return {"boolean": True, "Time": NOW, "Quantity": "1", "string": rng.choice(["", "a", "a/b"])}.get(shape.type)


def enriched(rng, obj):
    path = []
    shape = named(struct_name(obj["apiVersion"], obj["kind"]))
    value = obj
    while value and isinstance(value, dict | list) and (not path or rng.random() < 0.75):
        if isinstance(value, list):
            step = rng.randrange(len(value))
            shape = shape.item
        else:
            step = rng.choice(list(shape.fields if shape.fields and rng.random() < 0.4 else value))
            shape = shape.child(step)
        path.append(step)
        value = value[step] if isinstance(value, list) else value.get(step)
    return changed(obj, path, invented(rng, shape))


def attempts(rules, body, stored):
    subresources = {"status", "resize", "ephemeralcontainers", "finalize"}.intersection(rules.kind.subresources)
    yield lambda: write(body, rules=rules, writer=WRITER)
    for part in ("", *sorted(subresources)):
        yield lambda part=part: write(body, stored, part, rules=rules, writer=WRITER._replace(subresource=part))
    for how in (PatchType.MERGE, PatchType.STRATEGIC):
        yield lambda how=how: write(rules.patch(stored, body, how), stored, rules=rules, writer=WRITER)
    yield lambda: finish(rules, rules.apply(stored, body, WRITER, force=True).obj, stored)


def exercise(rules, body, stored):
    """Every object that a write accepted."""
    accepted = []
    before = copy.deepcopy((body, stored))
    for attempt in attempts(rules, body, stored):
        with suppress(ApiError):
            accepted.append(attempt())
    assert (body, stored) == before
    for obj in accepted:
        assert len(rules.cells(obj, 2e9)) == len(rules.columns())
        assert all(isinstance(read(obj), str) for read in rules.fields.values())
        if rules.kind.stored_as:
            with suppress(ApiError):
                rules.cells(
                    convert(convert(obj, rules.kind, rules.kind.stored_as), rules.kind.stored_as, rules.kind), 0
                )
    return accepted


@pytest.mark.parametrize("obj", SAMPLES, ids=sample_id)
def test_a_damaged_built_in_object_is_stored_or_refused(obj):
    rng = random.Random(1)
    rules = strategy_for(kind_of(obj))
    stored = write(obj, writer=WRITER)
    for _ in range(ROUNDS // 2):
        exercise(rules, damaged(rng, obj), stored)
        exercise(rules, enriched(rng, obj), stored)


def test_a_damaged_custom_object_is_stored_or_refused():
    rng = random.Random(1)
    (rules,) = custom_strategies(write(WIDGETS))
    stored = write(WIDGET, rules=rules, writer=WRITER)
    assert sum(bool(exercise(rules, damaged(rng, WIDGET), stored)) for _ in range(ROUNDS * 4)) > ROUNDS


def test_every_definition_that_is_accepted_can_be_served():
    rng = random.Random(1)
    served = 0
    for _ in range(ROUNDS * 4):
        with suppress(ApiError):
            definition = write(rng.choice([damaged, enriched])(rng, WIDGETS), rules=strategy_for(kind_of(WIDGETS)))
            for rules in custom_strategies(definition):
                served += 1
                published = {rules.kind: CustomSchema(openapi_schema(definition, rules.kind.version))}
                assert v3_document(published)["paths"]
                assert rules.kind.plural.encode() in V2Document(protobuf=True).encode(published, {})
                exercise(rules, WIDGET, write(WIDGET, rules=rules))
    assert served > ROUNDS // 2


POINTERS = st.lists(st.sampled_from(["spec", "containers", "0", "-", "-1", "name", "~1", "", "9" * 30]), max_size=4)
OPERATIONS = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test", None, []])},
    optional={
        **dict.fromkeys(["path", "from"], POINTERS.map(lambda steps: "".join(f"/{step}" for step in steps))),
        "value": st.sampled_from(JUNK[:-1]),
    },
)


@settings(max_examples=ROUNDS * 4)
@given(st.lists(OPERATIONS, max_size=4))
def test_any_json_patch_is_applied_or_refused(operations):
    stored = write(sample("Pod"))
    before = copy.deepcopy((stored, operations))
    with suppress(ApiError):
        write(strategy_for(kind_of(stored)).patch(stored, operations, PatchType.JSON), stored)
    assert (stored, operations) == before


@settings(max_examples=ROUNDS * 6)
@given(
    st.lists(st.sampled_from([*".[]*:'\"\\@)(<-10", ".spec", ".ports", "[?(@.name", "==", ")]", "[0]"])).map("".join)
)
def test_any_json_path_is_read_or_refused(text):
    try:
        find = compile_path(text)
    except ValueError:
        return
    assert isinstance(find(WIDGET), list)
