import json

import pytest

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.managedfields.sets import paths
from hushkube.api.objects import with_metadata
from hushkube.api.status import BadRequest, Conflict
from hushkube.api.strategy import Writer
from hushkube.api.wellknown import LAST_APPLIED_ANNOTATION
from tests.api.samples import NOW, REMOVE, changed, finish, kind_of, sample, write

LATER = "2025-01-02T03:04:06Z"


def config(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}


def apply(old, body, manager, *, force=False, time=NOW):
    rules = strategy_for(kind_of(body))
    return finish(rules, rules.apply(old, body, Writer(manager, "", time), force=force).obj, old)


def update(old, body, manager, subresource="", time=NOW):
    return write(body, old, subresource, writer=Writer(manager, subresource, time))


def owners(obj):
    return {entry["manager"]: list(paths(entry["fieldsV1"])) for entry in obj["metadata"].get("managedFields", ())}


def test_an_update_takes_the_fields_that_it_changes():
    first = update(None, config(a="1", b="1", c="1"), "one")
    second = update(first, config(a="1", b="2", d="1"), "two")
    assert owners(second) == {"one": [".data", ".data.a"], "two": [".data.b", ".data.d"]}


def test_a_write_that_changes_nothing_gives_an_equal_object():
    applied = apply(None, sample("Deployment"), "one")
    assert apply(applied, sample("Deployment"), "one", time=LATER) == applied
    assert update(applied, with_metadata(applied, managedFields=None), "two", time=LATER) == applied


def test_a_conflict_names_the_owner_and_yields_to_force():
    first = update(None, config(a="1", b="1"), "one")
    with pytest.raises(Conflict, match=r'1 conflict: conflict with "one" using v1: \.data\.a') as refusal:
        apply(first, config(a="2"), "two")
    assert refusal.value.has_cause("FieldManagerConflict")
    assert owners(apply(first, config(a="2"), "two", force=True)) == {"one": [".data", ".data.b"], "two": [".data.a"]}


def test_a_field_goes_when_its_last_owner_stops_applying_it():
    shared = apply(apply(None, config(a="1", b="1"), "one"), config(b="1"), "two")
    assert apply(shared, config(c="1"), "one")["data"] == {"b": "1", "c": "1"}


def test_a_released_field_returns_to_its_default():
    first = apply(None, sample("Deployment"), "one")
    assert apply(first, changed(sample("Deployment"), "spec.replicas", REMOVE), "one")["spec"]["replicas"] == 1


def test_another_spelling_of_the_same_value_is_no_conflict():
    first = apply(None, sample("Deployment"), "one")
    other = changed(sample("Deployment"), "spec.template.spec.containers.0.resources.limits.cpu", "1000m")
    assert owners(apply(first, other, "two"))["two"] == owners(first)["one"]


def test_status_and_spec_have_separate_entries_and_replicas_share_them():
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    pods = [update(None, changed(sample("Pod"), "metadata.name", name) | {"status": status}, "maker") for name in "ab"]
    first, second = (update(pod, pod | {"status": status}, "kubelet", "status") for pod in pods)
    assert all(path.startswith(".status") for path in owners(first)["kubelet"])
    assert not any(path.startswith(".status") for path in owners(first)["maker"])
    assert first["metadata"]["managedFields"][1]["fieldsV1"] is second["metadata"]["managedFields"][1]["fieldsV1"]


def test_a_client_may_replace_or_clear_the_entries_but_not_break_them():
    first = update(None, config(a="1"), "one")
    renamed = changed(first, "metadata.managedFields.0.manager", "two")
    assert list(owners(update(first, renamed, "three"))) == ["two"]
    assert owners(update(first, changed(renamed, "metadata.managedFields.0.fieldsV1", {"x": 1}), "three")) == owners(
        first
    )
    cleared = update(first, with_metadata(first, managedFields=[{}]), "three")
    assert owners(update(cleared, config(a="2"), "three")) == {}
    assert list(owners(apply(cleared, config(b="1"), "four"))) == ["four", "before-first-apply"]


def test_kubectl_takes_over_what_it_applied_on_the_client_side():
    noted = changed(config(a="1"), ("metadata", "annotations", LAST_APPLIED_ANNOTATION), json.dumps(config(a="1")))
    first = update(None, noted, "kubectl-client-side-apply")
    moved = apply(first, config(a="2"), "kubectl")
    assert json.loads(moved["metadata"]["annotations"][LAST_APPLIED_ANNOTATION]) == config(a="2")
    with pytest.raises(Conflict):
        apply(update(first, changed(first, "data.a", "3"), "editor"), config(a="2"), "kubectl")


def test_old_updates_are_merged_into_one_entry():
    obj = update(None, config(first="1"), "first")
    for number in range(12):
        obj = update(
            obj, changed(obj, f"data.k{number}", "1"), f"m{number:02}", time=f"2025-02-{number + 1:02}T00:00:00Z"
        )
    assert len(owners(obj)) == 10 and ".data.first" in owners(obj)["ancient-changes"]


@pytest.mark.parametrize(
    ("path", "value", "why"),
    [
        ("kind", "", "apiVersion and a kind"),
        ("spec.replica", 1, "not declared in schema"),
        ("metadata.managedFields", [], "must be nil"),
        ("spec.template.spec.containers", [{"name": "a"}, {"name": "a"}], "duplicate entries"),
    ],
)
def test_a_broken_config_is_refused(path, value, why):
    rules = strategy_for(kind_of(sample("Deployment")))
    with pytest.raises(BadRequest, match=why):
        rules.apply(None, changed(sample("Deployment"), path, value), Writer("one", "", NOW), force=False)
