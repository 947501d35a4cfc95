import pytest

from hushkube.api.crd.definition import custom_strategies
from hushkube.api.printers.jsonpath import compile_path
from hushkube.api.status import Invalid
from tests.api.samples import REMOVE, WIDGET, WIDGETS, changed, faults, write

SPEC = "spec.versions.0.schema.openAPIV3Schema.properties.spec"
STRINGS = {"type": "array", "items": {"type": "string"}}
WORDS = {"type": "array", "maxItems": 10, "items": {"type": "string", "maxLength": 10}}


def rules_of(definition=WIDGETS):
    return custom_strategies(write(definition))[0]


def with_field(schema):
    return changed(WIDGETS, f"{SPEC}.properties.field", schema)


def with_rule(schema, rule, **more):
    return with_field({**schema, "x-kubernetes-validations": [{"rule": rule, **more}]})


def test_an_object_is_pruned_and_defaulted():
    spec = {"size": 1, "typo": 1, "limit": None, "since": None, "extra": {"a": None}, "ports": [{"name": "a", "x": 1}]}
    obj, unknown = rules_of().conform({**WIDGET, "spec": spec, "metadata": {"name": "a", "y": 1}}, None)
    assert obj["spec"] == {
        "size": 1,
        "colour": "red",
        "since": None,
        "extra": {"a": None},
        "ports": [{"name": "a", "number": 80}],
    }
    assert sorted(unknown) == ["metadata.y", "spec.ports[0].x", "spec.typo"]


@pytest.mark.parametrize(
    ("path", "value", "field", "reason"),
    [
        ("size", REMOVE, "size", "Required"),
        ("ratio", True, "ratio", "TypeInvalid"),
        ("size", 11, "size", "Invalid"),
        ("limit", 7, "limit", "Invalid"),
        ("ratio", 0, "ratio", "Invalid"),
        ("colour", "green", "colour", "NotSupported"),
        ("code", "ABC", "code", "Invalid"),
        ("code", "a" * 9, "code", "TooLong"),
        ("since", "today", "since", "TypeInvalid"),
        ("target", 1.5, "target", "TypeInvalid"),
        ("tags", ["a", "a"], "tags[1]", "Duplicate"),
        ("ports.1.name", "http", "ports[1]", "Duplicate"),
        ("ports.1.number", 0, "ports[1]", "Invalid"),
        ("weights.a", -1, "weights.a", "Invalid"),
        ("inner.kind", REMOVE, "inner.kind", "Required"),
        ("source", {}, "source.file", "Required"),
    ],
)
def test_a_fault_has_its_path_and_reason(path, value, field, reason):
    found = faults(changed(WIDGET, f"spec.{path}", value), rules=rules_of())
    found.pop("<nil>", None)
    assert found == {f"spec.{field}": reason}


def test_a_rule_sees_the_old_value_and_makes_its_own_message():
    rules = rules_of()
    with pytest.raises(Invalid, match=r'spec\.code: Invalid value: "string": was abc'):
        write(changed(WIDGET, "spec.code", "xyz"), write(WIDGET, rules=rules), rules=rules)


def test_a_value_that_a_newer_schema_forbids_may_stay_but_not_be_set():
    stored = write(WIDGET, rules=rules_of())
    stricter = rules_of(changed(WIDGETS, f"{SPEC}.properties.ratio.minimum", 1))
    assert faults(changed(stored, "spec.size", 3), stored, rules=stricter) == {}
    assert faults(changed(stored, "spec.ratio", 0.6), stored, rules=stricter) == {"spec.ratio": "Invalid"}


def test_a_new_object_gets_the_default_status_and_not_its_own():
    rules = rules_of(changed(WIDGETS, "spec.versions.0.schema.openAPIV3Schema.properties.status.default", {"size": 0}))
    assert write(changed(WIDGET, "status.size", 5), rules=rules)["status"] == {"size": 0}


def test_generation_counts_every_change_outside_metadata_and_status():
    rules = rules_of()
    stored = write(WIDGET, rules=rules)

    def generation(path, value, subresource=""):
        return write(changed(stored, path, value), stored, subresource, rules=rules)["metadata"]["generation"]

    assert (generation("metadata.labels.a", "c"), generation("status.size", 1, "status")) == (1, 1)
    assert generation("spec.extra.any.thing", [True]) == 2


@pytest.mark.parametrize(
    ("schema", "rule", "good", "bad"),
    [
        (WORDS, "self.isSorted() && self.indexOf('a') == 0 && self.join(',') != 'a'", ["a", "b"], ["b", "a"]),
        (STRINGS, "sets.contains(['a', 'b'], self)", ["a"], ["c"]),
        ({"type": "string"}, "quantity(self).add(1).isLessThan(quantity('1Ki'))", "1k", "1023"),
        ({"type": "string"}, "isURL(self) && url(self).getHostname() == 'a.test'", "https://a.test:1/", "a.test"),
        ({"type": "string"}, "isIP(self) && cidr('10.0.0.0/8').containsIP(self)", "10.1.1.1", "11.1.1.1"),
        ({"type": "string"}, "self.find('[0-9]+') == '12' && self != 'self.x'", "a12", "a1"),
        (WORDS["items"], "!format.dns1123Label().validate(self).hasValue()", "a", "A"),
        ({"type": "string", "format": "date"}, "self > timestamp('2020-01-01T00:00:00Z')", "2021-01-01", "2019-01-01"),
        ({"type": "number"}, "self / 2.0 < 1.0", 1, 3),
        ({"type": "integer"}, "self < 1.5", 1, 2),
        ({"type": "object", "properties": {"if": {"type": "boolean"}}}, "self.__if__", {"if": True}, {}),
    ],
)
def test_kubernetes_functions_and_types(schema, rule, good, bad):
    rules = rules_of(with_rule(schema, rule))
    assert faults(changed(WIDGET, "spec.field", good), rules=rules) == {}
    assert faults(changed(WIDGET, "spec.field", bad), rules=rules) == {"spec.field": "Invalid"}


def test_an_optional_old_value_lets_a_rule_run_on_create():
    rules = rules_of(with_rule({"type": "integer"}, "self >= oldSelf.orValue(5)", optionalOldSelf=True))
    assert faults(changed(WIDGET, "spec.field", 4), rules=rules) == {"spec.field": "Invalid"}
    stored = write(changed(WIDGET, "spec.field", 9), rules=rules)
    assert faults(changed(stored, "spec.field", 8), stored, rules=rules) == {"spec.field": "Invalid"}


@pytest.mark.parametrize(
    ("definition", "why"),
    [
        (with_field({}), r"properties\[field\].type: Required"),
        (with_field({"type": "string", "pattern": "(a"}), "valid regular expression"),
        (with_field({"type": "string", "default": 1}), r"\.default: Invalid"),
        (with_field({"type": "string", "anyOf": [{"default": "a"}]}), "structural"),
        (with_rule({"type": "string"}, "self +"), "Syntax error"),
        (with_rule({"type": "string"}, "self == 1"), "no matching overload"),
        (with_rule({"type": "string"}, "self.size()"), "must evaluate to a bool"),
        (with_rule({"type": "object"}, "self.nothing"), "undefined field 'nothing'"),
        (with_rule(STRINGS, "self.all(a, self.all(b, a == b))"), "exceeds budget"),
        (changed(WIDGETS, "metadata.name", "other"), "spec.names.plural"),
    ],
    ids=range(10),
)
def test_a_broken_definition_is_refused(definition, why):
    with pytest.raises(Invalid, match=why):
        write(definition)


@pytest.mark.parametrize(
    ("definition", "value", "why"),
    [
        (with_rule({"type": "string"}, "self.contains('a') && self.contains('b')"), "a" * 10_000_001, "exceeds limit"),
        (with_rule({"type": "string"}, "self.replace('a', self) != ''"), "a" * 100_000, "too large"),
        (with_field({"type": "string", "pattern": "^(a+)+$"}), "a" * 100_000 + "!", "should match"),
    ],
    ids=range(3),
)
def test_a_costly_check_ends_in_a_refusal(definition, value, why):
    with pytest.raises(Invalid, match=why):
        write(changed(WIDGET, "spec.field", value), rules=rules_of(definition))


def test_columns_and_selectable_fields():
    rules = rules_of()
    stored = write(WIDGET, rules=rules)
    assert rules.cells(stored, 0) == ["gear", 2, "80"] and rules.fields["spec.colour"](stored) == "blue"


@pytest.mark.parametrize(
    ("path", "found"),
    [
        (".spec.tags[*]", ["a", "b"]),
        (".spec.tags[-1]", ["b"]),
        (".spec.tags[:1]", ["a"]),
        (".spec['max-wait']", ["5m"]),
        (".spec.ports[?(@.number > 80)].name", ["admin"]),
        (".spec.ports[?(@.name=='http')].name", ["http"]),
        ("..thing", [[1]]),
        (".spec.size.more", []),
    ],
)
def test_json_paths(path, found):
    assert compile_path(path)(WIDGET) == found
