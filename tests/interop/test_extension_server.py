"""Upstream's kube-apiserver as an extension server. It is built on the same library as metrics-server."""

import json

from hushkube.api import kinds as k
from tests.rigs.api import account_token
from tests.rigs.extension import AUTHENTICATION, lead_to_loopback, registered
from tests.rigs.process import Hushkube
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until
from tests.rigs.webhook import versioned_definition

GADGETS = "/apis/far.test/v1/namespaces/default/gadgets"


def flags_from(published, folder):
    """An extension server reads these from the ConfigMap by itself."""
    authority = folder / "front-proxy.crt"
    authority.write_text(published["requestheader-client-ca-file"])
    lists = {name: text for name, text in published.items() if not name.endswith("ca-file")}
    return {"requestheader-client-ca-file": authority} | {name: ",".join(json.loads(lists[name])) for name in lists}


def test_it_trusts_the_front_proxy_and_its_kinds_work_as_the_clusters_own(tmp_path):
    with Hushkube(tmp_path / "data", "--store", "memory") as cluster:
        api = cluster.api()
        flags = flags_from(api.get(AUTHENTICATION)["data"], tmp_path)
        with running_upstream(tmp_path / "far", controllers=False, **flags) as upstream:
            far = upstream.api()
            definition = versioned_definition("far.test", {})
            del definition["spec"]["conversion"]
            far.create(k.CUSTOM_RESOURCE_DEFINITIONS.path(), definition)
            until(lambda: "test.far.v1.Gadget" in far.get("/openapi/v2")["definitions"], 60, 0.5)
            until(lambda: "apis/far.test/v1" in far.get("/openapi/v3")["paths"], 60)
            lead_to_loopback(api)
            service = {
                "namespace": "default",
                "name": "extension",
                "port": int(far.credentials.server.rpartition(":")[2]),
            }
            spec = {"group": "far.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
            spec |= {"service": service, "insecureSkipTLSVerify": True}
            with registered(api, {"metadata": {"name": "v1.far.test"}, "spec": spec}):
                use(cluster, api)


def use(cluster, api):
    token = account_token(api, "visitor", {"apiGroups": ["far.test"], "resources": ["*"], "verbs": ["list"]})
    refusal = api.request("GET", GADGETS, headers={"Authorization": f"Bearer {token}"})
    assert 'User "system:serviceaccount:default:visitor" cannot list' in refusal.json["message"]

    until(lambda: "apis/far.test/v1" in api.get("/openapi/v3")["paths"], 60)
    for output in ("plaintext", "plaintext-openapiv2"):
        assert "colour" in cluster.kubectl("explain", "gadgets.spec", "--output", output).stdout

    owner = api.create(k.CONFIG_MAPS.path("default"), {"metadata": {"name": "owner"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    gadget = {"apiVersion": "far.test/v1", "kind": "Gadget", "metadata": {"name": "a", "ownerReferences": [reference]}}
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(gadget))
    with api.watch(GADGETS) as events:
        assert next(events)["type"] == "ADDED"
        api.call("DELETE", k.CONFIG_MAPS.path("default", "owner"))
        assert next(events)["type"] == "DELETED"
