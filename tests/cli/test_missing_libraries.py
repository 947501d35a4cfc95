"""A server that was installed without the compiled library that its Python has no wheel for."""

import copy

from tests.rigs.bodies import definition, named
from tests.rigs.process import Hushkube
from tests.rigs.waiting import until

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
WIDGETS = "/apis/shop.test/v1/namespaces/default/widgets"
RULES = {"type": "object", "x-kubernetes-validations": [{"rule": "!self.metadata.name.matches('^bad')"}]}
PATTERN = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^a+$"}}}


def with_schema(schema):
    changed = copy.deepcopy(definition())
    changed["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    return changed


def hide_libraries(folder, monkeypatch):
    (folder / "re2.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_only_what_needs_a_missing_library_is_refused(tmp_path, monkeypatch):
    hide_libraries(tmp_path, monkeypatch)
    with Hushkube(tmp_path / "data") as cluster:
        api = cluster.api()
        for schema in (RULES, PATTERN):
            refusal = api.request("POST", DEFINITIONS, with_schema(schema))
            assert refusal.code == 422
            assert "google-re2 is not installed" in refusal.json["message"]
        api.create(DEFINITIONS, with_schema({"type": "object"}))


def test_stored_rules_are_never_passed_over(tmp_path, monkeypatch):
    widget = {"apiVersion": "shop.test/v1", "kind": "Widget"}
    with Hushkube(tmp_path / "data") as cluster:
        cluster.api().create(DEFINITIONS, with_schema(RULES))
        until(lambda: cluster.api().request("POST", WIDGETS, widget | named("old")).code == 201)
    hide_libraries(tmp_path, monkeypatch)
    with cluster:
        api = cluster.api()
        assert len(api.items(WIDGETS)) == 1
        refusal = api.request("POST", WIDGETS, widget | named("bad"))
        assert refusal.code == 422
        assert "google-re2 is not installed" in refusal.json["message"]
        api.call("DELETE", f"{WIDGETS}/old")
