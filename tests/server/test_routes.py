"""Every route that the server names or hides, asked by those who should get almost none of them.

Whatever has a name is asked for by the name of something that exists and belongs to others.
"""

import http.client
import json
import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from hushkube.api.wellknown import BACKUP_PATH, POD_OUTLINES, TESTING_PATH
from hushkube.base import certificates
from hushkube.link.messages import LINK_PATH, REPORT_PATH, STREAM_PATH
from hushkube.server.peers.relay import RELAY_PATH
from hushkube.server.testing.actions import BY_NAME
from tests.rigs.api import MERGE, account_token
from tests.rigs.bodies import definition, named, pod
from tests.rigs.process import HUSHKUBE, Hushkube, Process
from tests.rigs.waiting import until

METHODS = {"get": "GET", "create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
UNLISTED = ("/", BACKUP_PATH, LINK_PATH, f"{STREAM_PATH}/1", RELAY_PATH, *(TESTING_PATH + name for name in BY_NAME))

PUBLIC = {"GET /healthz", "GET /livez", "GET /readyz", "GET /version"}
REPORTING = {  # each item and each stream is authorized by itself, which test_link.py covers
    "create reports.link.hushkube.io",
    *(f"{method} {STREAM_PATH}/1" for method in ("GET", "POST")),
}
SIGNED_IN = {
    "GET (discovery)",
    "GET (openapi)",
    "create selfsubjectaccessreviews.authorization.k8s.io",
    "create selfsubjectrulesreviews.authorization.k8s.io",
    "create selfsubjectreviews.authentication.k8s.io",
    *PUBLIC,
    *REPORTING,
}
ACCOUNT = {"GET /.well-known/openid-configuration", "GET /openid/v1/jwks", *SIGNED_IN}
_READ = "get list watch"
_WRITE = "create update patch"
_OF_A_NODE = {
    # Admission then holds a node to objects of its own, which tests/auth covers.
    "nodes": "create",
    "pods": "create",
    "csinodes.storage.k8s.io": "create",
    "resourceslices.resource.k8s.io": "create",
    "events": _WRITE,
    "events.events.k8s.io": _WRITE,
    "namespaces": "list watch",
    "networkpolicies.networking.k8s.io": "list watch",
    "services": _READ,
    "services/status": "patch",
    "endpoints": "get",
    "endpointslices.discovery.k8s.io": _READ,
    "runtimeclasses.node.k8s.io": _READ,
    "csidrivers.storage.k8s.io": _READ,
    "certificatesigningrequests.certificates.k8s.io": f"{_READ} create",
    "tokenreviews.authentication.k8s.io": "create",
    "subjectaccessreviews.authorization.k8s.io": "create",
    "localsubjectaccessreviews.authorization.k8s.io": "create",
}
NODE = {*(f"{verb} {resource}" for resource, verbs in _OF_A_NODE.items() for verb in verbs.split()), *SIGNED_IN}
NODE |= {f"GET {LINK_PATH}", f"POST {LINK_PATH}"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("routes") / "data", "--store", "memory", "--testing") as cluster:
        api = cluster.api()
        api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition())
        for name in ("mine", "theirs"):
            api.create("/api/v1/nodes", named(name, ""))
        for plural in ("secrets", "configmaps", "serviceaccounts"):
            api.create(f"/api/v1/namespaces/default/{plural}", named("theirs"))
        disk = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1"}, "hostPath": {"path": "/theirs"}}
        api.create("/api/v1/persistentvolumes", named("theirs", "") | {"spec": disk})
        uses = {"envFrom": [{"secretRef": {"name": "theirs"}}, {"configMapRef": {"name": "theirs"}}]}
        theirs = pod("theirs", container=uses, nodeName="theirs", serviceAccountName="theirs")
        api.create("/api/v1/namespaces/default/pods", theirs)
        until(lambda: api.request("POST", "/api/v1/namespaces/default/pods", pod("mine", nodeName="mine")).code == 201)
        until(lambda: "/apis/shop.test/v1" in api.get("/")["paths"])
        yield cluster


def routes(api):
    """Each one's label, method and path."""
    for path in (*api.get("/")["paths"], *UNLISTED):
        is_discovery = path.startswith("/api") and path not in UNLISTED
        label = "(discovery)" if is_discovery else "(openapi)" if path.startswith("/openapi") else path
        yield from ((f"{method} {label}", method, path) for method in ("GET", "POST"))
        if is_discovery:
            for resource in api.get(path).get("resources", ()):
                yield from resource_routes(path, resource)


def resource_routes(root, resource):
    group = root[len("/apis/") :].rpartition("/")[0]
    (plural, _, part) = resource["name"].partition("/")
    everywhere = f"{root}/{plural}"
    label = ".".join(filter(None, (resource["name"], group)))
    collection = f"{root}/namespaces/default/{plural}" if resource["namespaced"] else everywhere
    for verb in resource["verbs"]:
        if verb in ("list", "watch"):
            query = "?watch=1" if verb == "watch" else ""
            yield from ((f"{verb} {label}", "GET", path + query) for path in {collection, everywhere})
        elif verb == "deletecollection" or (verb == "create" and not part):
            yield f"{verb} {label}", METHODS.get(verb, "DELETE"), collection
        else:
            yield f"{verb} {label}", METHODS[verb], f"{collection}/theirs/{part}".rstrip("/")


def not_refused(cluster, tls, **headers):
    let_in = set()
    walked = list(routes(cluster.api()))
    assert len(walked) > 600 and ("create reports.link.hushkube.io", "POST", REPORT_PATH) in walked
    address = urlsplit(cluster.api().credentials.server).netloc
    with closing(http.client.HTTPSConnection(address, context=tls, timeout=60)) as connection:
        for label, method, path in walked:
            media = MERGE if method == "PATCH" else "application/json"
            connection.request(method, path, None if method == "GET" else b"{}", {"Content-Type": media, **headers})
            response = connection.getresponse()
            assert response.status < 500, label
            if response.status in (401, 403):
                assert b'"kind":"Status"' in response.read()
            else:
                let_in.add(label)
                connection.close()
    return let_in


def test_an_anonymous_user(cluster):
    assert not_refused(cluster, cluster.api().tls) == PUBLIC


def test_a_wrong_token(cluster):
    assert not_refused(cluster, cluster.api().tls, Authorization="Bearer wrong") == set()


def test_an_account_with_no_rights(cluster):
    token = account_token(api := cluster.api(), "nobody")
    assert not_refused(cluster, api.tls, Authorization=f"Bearer {token}") == ACCOUNT


def test_an_agent_with_no_rights_is_told_why_it_gets_no_link(cluster, tmp_path):
    api = cluster.api()
    weak = tmp_path / "kubeconfig"
    weak.write_text(cluster.kubeconfig.read_text().replace(api.credentials.token, account_token(api, "weak")))
    with Process([*HUSHKUBE, "hollow", "--kubeconfig", weak, "--nodes", 1], tmp_path / "log") as agent:
        until(lambda: "a link is only for a node" in agent.output)


def test_a_node(cluster, tmp_path):
    authority = [(cluster.folder / "pki" / name).read_bytes() for name in ("ca.crt", "ca.key")]
    key = certificates.new_key()
    signed = certificates.issue(authority, key, "system:node:mine", now=time.time(), days=1, groups=["system:nodes"])
    (tmp_path / "node.pem").write_bytes(key + signed)
    (tls := cluster.api().tls).load_cert_chain(tmp_path / "node.pem")
    assert not_refused(cluster, tls) == NODE


def test_no_role_gives_a_backup_since_it_holds_the_keys(cluster):
    token = account_token(api := cluster.api(), "powerful", {"nonResourceURLs": ["*"], "verbs": ["*"]})
    codes = [
        api.request("GET", path, headers={"Authorization": f"Bearer {token}"}).code
        for path in ("/metrics", BACKUP_PATH)
    ]
    assert codes == [200, 403]


def test_of_the_pods_of_others_a_node_gets_only_an_outline_in_whatever_form_it_asks(cluster):
    node = {"Impersonate-User": "system:node:mine", "Impersonate-Group": "system:nodes"}
    table = {"Accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}
    api = cluster.api()
    for headers in (node, node | table):
        asked = {"labelSelector": POD_OUTLINES, "fieldSelector": "metadata.name=theirs", "includeObject": "Object"}
        listed = json.loads(api.request("GET", "/api/v1/pods", None, headers, **asked).data)
        watched = json.loads(api.request("GET", "/api/v1/pods", None, headers, watch=1, timeoutSeconds=1, **asked).data)
        assert listed["items"] == [watched["object"]]
        assert watched["object"]["spec"] == {"nodeName": "theirs", "containers": [{"name": "app"}]}
        assert not {"annotations", "managedFields"} & watched["object"]["metadata"].keys()
    for path in ("", "/log"):
        one = f"/api/v1/namespaces/default/pods/theirs{path}"
        assert api.request("GET", one, None, node, labelSelector=POD_OUTLINES).code == 403


def test_a_node_may_delete_its_own_devices_together(cluster):
    node = {"Impersonate-User": "system:node:mine", "Impersonate-Group": "system:nodes"}
    slices = "/apis/resource.k8s.io/v1/resourceslices"
    api = cluster.api()
    codes = [
        api.request("DELETE", slices, None, node, fieldSelector=f"spec.nodeName={name}").code
        for name in ("mine", "theirs")
    ]
    assert codes == [200, 403]
