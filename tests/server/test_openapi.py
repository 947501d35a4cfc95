import json
import re

import pytest

from hushkube.api import kinds
from hushkube.api.builtin.printers import table_of
from hushkube.api.crd.definition import custom_strategies, openapi_schema
from hushkube.server.discovery.openapi.documents import v3_document
from hushkube.server.discovery.openapi.schemas import CustomSchema
from tests.api.samples import WIDGETS, write
from tests.rigs.waiting import until
from tests.rigs.webhook import versioned_definition


@pytest.mark.parametrize("api_version", dict.fromkeys(kind.api_version for kind in kinds.BUILT_IN))
def test_every_reference_leads_to_a_schema(api_version):
    found = v3_document({kind: None for kind in kinds.BUILT_IN if kind.api_version == api_version})
    assert (
        set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(found))) <= found["components"]["schemas"].keys()
    )


def test_kubectl_finds_what_it_needs_to_validate_and_patch():
    found = v3_document({kinds.DEPLOYMENTS: None})
    patch = found["paths"]["/apis/apps/v1/namespaces/{namespace}/deployments/{name}"]["patch"]
    assert patch["x-kubernetes-group-version-kind"] == {"group": "apps", "version": "v1", "kind": "Deployment"}
    assert "fieldValidation" in [parameter["name"] for parameter in patch["parameters"]]
    assert "application/strategic-merge-patch+json" in patch["requestBody"]["content"]
    containers = found["components"]["schemas"]["io.k8s.api.core.v1.PodSpec"]["properties"]["containers"]
    assert containers["x-kubernetes-patch-merge-key"] == "name"


def test_a_custom_kind_has_its_own_schema_and_metadata():
    definition = write(WIDGETS)
    (rules,) = custom_strategies(definition)
    schemas = v3_document({rules.kind: CustomSchema(openapi_schema(definition, "v1"))})["components"]["schemas"]
    assert schemas["test.samples.v1.Widget"]["properties"].keys() == {
        "apiVersion",
        "kind",
        "metadata",
        "spec",
        "status",
    }


V2_PROTOBUF = {"Accept": "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"}


@pytest.mark.parametrize("output", ["plaintext", "plaintext-openapiv2"])
def test_kubectl_explains_with_descriptions(cluster, output):
    text = cluster.kubectl("explain", "networkpolicy.spec.ingress.from", "--output", output).stdout
    assert "list of sources" in text and "podSelector" in text


def test_kubectl_validates_a_list_by_the_v2_document(cluster):
    item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "colour": "red"}
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": [item]})
    refused = cluster.kubectl("create", "--dry-run=client", "-f", "-", stdin=manifest, check=False)
    assert 'unknown field "colour" in io.k8s.api.core.v1.ConfigMap' in refused.stderr


def test_the_v2_document_and_its_etag_follow_a_definition(cluster, api):
    def published():
        return {name for name in api.get("/openapi/v2")["definitions"] if name.startswith("test.follow.")}

    etag = api.request("GET", "/openapi/v2").headers["Etag"]
    assert api.request("GET", "/openapi/v2", headers={"If-None-Match": etag}).code == 304
    assert api.request("GET", "/openapi/v2", headers={"If-None-Match": etag, **V2_PROTOBUF}).code == 200
    assert api.request("GET", "/openapi/v2", headers={"Accept": "text/html"}).code == 406
    definition = versioned_definition("follow.test", {"url": "https://localhost"})
    odd = {"type": "string", "enum": ["\x7f\x85\u2028 😀: #"], "description": "An odd one."}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["odd"] = odd
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = [
        {"rule": "true", "message": "\x7f\u2028 😀: #"}
    ]
    path = kinds.CUSTOM_RESOURCE_DEFINITIONS.path(
        "", api.create(kinds.CUSTOM_RESOURCE_DEFINITIONS.path(), definition)["metadata"]["name"]
    )
    until(lambda: len(published()) == 4)
    assert api.request("GET", "/openapi/v2", headers={"If-None-Match": etag}).code == 200
    explained = cluster.kubectl(
        "explain", "gadgets.odd", "--api-version=follow.test/v1", "--output=plaintext-openapiv2"
    )
    assert "An odd one." in explained.stdout
    unserve = [{"op": "replace", "path": "/spec/versions/1/served", "value": False}]
    api.call("PATCH", path, unserve, {"Content-Type": "application/json-patch+json"})
    assert published() == {"test.follow.v1.Gadget", "test.follow.v1.GadgetList"}
    api.call("DELETE", path)
    until(lambda: not published())
    assert api.request("GET", "/openapi/v2").headers["Etag"] == etag


def test_every_column_of_a_built_in_kind_is_described():
    columns = (column for kind in kinds.BUILT_IN if "list" in kind.verbs for column in table_of(kind).columns)
    assert [column["name"] for column in columns if not column["description"]] == []
