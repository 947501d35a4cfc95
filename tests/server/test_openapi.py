import json
import re

import pytest

from hushkube.api import kinds
from hushkube.api.crd.definition import custom_strategies, openapi_schema
from hushkube.server.discovery.openapi.documents import v3_document
from hushkube.server.discovery.openapi.schemas import CustomSchema
from tests.api.samples import WIDGETS, write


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
