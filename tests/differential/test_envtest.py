"""The stand-ins beside upstream's programs, both started as envtest starts them, on what suites rely on."""

from contextlib import closing
from functools import partial

import jwt
import pytest

from hushkube.api import kinds as k
from hushkube.api.kinds import POD_RULES
from hushkube.envtest.assets import write_assets
from hushkube.link.messages import GROUP as LINK_GROUP
from tests.differential.pair import MERGE, Pair
from tests.rigs.bodies import pod
from tests.rigs.envtest import ControlPlane, upstream_assets
from tests.rigs.waiting import until

OWNERS = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
RBAC = {"apiGroup": k.ROLES.group}


@pytest.fixture(scope="module")
def planes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("envtest")
    write_assets(folder / "assets")
    without = ["allow-privileged"]
    with (
        ControlPlane(upstream_assets(), folder / "upstream", OWNERS, without=without) as upstream,
        ControlPlane(folder / "assets", folder / "hushkube", OWNERS, without=without) as hushkube,
    ):
        yield upstream, hushkube


@pytest.fixture(scope="module")
def pair(planes):
    both = Pair(*planes)
    with closing(both.upstream), closing(both.hushkube):
        until(lambda: both.upstream.ask("GET", k.NAMESPACES.path("", "default"), None, {})[0] == 200)
        yield both


def named(name, **fields):
    return {"metadata": {"name": name}, **fields}


def make(pair, kind, namespace, body):
    assert not pair.differences("POST", kind.path(namespace), body)
    assert pair.code == 201, pair.answers
    return pair.answers[1]


def namespace_for(pair, name):
    make(pair, k.NAMESPACES, "", named(name))
    return name


def plain_pod(name, **spec):
    return named(name, spec=pod(name, **spec)["spec"])


def test_the_same_groups_are_served(planes):
    theirs, ours = ({group["name"] for group in plane.api().get("/apis")["groups"]} for plane in planes)
    assert ours == theirs | {LINK_GROUP, POD_RULES.group}


def test_a_pod_needs_no_account_and_gets_no_token(pair):
    stored = make(pair, k.PODS, "default", plain_pod("a", serviceAccountName="absent"))
    assert "volumes" not in stored["spec"]
    assert "serviceAccountName" not in make(pair, k.PODS, "default", plain_pod("b"))["spec"]


def test_privileged_containers_need_their_flag(pair):
    body = plain_pod("privileged")
    body["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    assert pair.same_verdict("POST", k.PODS.path("default"), body)["code"] == 422


def test_a_token_secret_stays_empty_and_outlives_its_account(pair):
    metadata = {"name": "token", "annotations": {"kubernetes.io/service-account.name": "absent"}}
    make(pair, k.SECRETS, "default", {"metadata": metadata, "type": "kubernetes.io/service-account-token"})
    make(pair, k.CONFIG_MAPS, "default", named("later"))
    assert not pair.differences("GET", k.SECRETS.path("default", "token"))
    assert pair.code == 200


@pytest.mark.parametrize("role", ["admin", "edit", "view"])
def test_aggregated_roles_have_no_rules(pair, role):
    pair.differences("GET", k.CLUSTER_ROLES.path("", role))
    assert [answer["rules"] for answer in pair.answers] == [None, None]


def test_addresses_come_from_the_range(pair):
    for address, code in (("10.0.0.77", 201), ("10.96.0.77", 422)):
        body = named("fixed", spec={"clusterIP": address, "ports": [{"port": 80}]})
        ask = partial(pair.differences, "POST", k.SERVICES.path("default"), body, dryRun="All")
        until(lambda ask=ask: not ask() and pair.code != 500)  # upstream's allocator may not be ready yet
        assert pair.code == code


def test_tokens_have_the_issuer_of_the_flags_and_are_good_for_requests(planes):
    for plane in planes:
        api = plane.api()
        issuer = f"https://127.0.0.1:{plane.port}/"
        api.create(k.SERVICE_ACCOUNTS.path("default"), named("robot"))
        token = api.create(k.SERVICE_ACCOUNTS.path("default", "robot", "token"), {"spec": {}})["status"]["token"]
        key = jwt.PyJWK(api.get("/openid/v1/jwks")["keys"][0])
        assert jwt.decode(token, key, issuer=issuer, audience=issuer, leeway=60)["aud"] == [issuer]
        status = api.create(k.TOKEN_REVIEWS.path(), {"spec": {"token": token}})["status"]
        assert (status["user"]["username"], status["audiences"]) == ("system:serviceaccount:default:robot", [issuer])


def test_a_node_has_no_rights_of_its_own(pair):
    attributes = {"verb": "create", "resource": "nodes"}
    spec = {"user": "system:node:a", "groups": ["system:nodes"], "resourceAttributes": attributes}
    pair.differences("POST", k.SUBJECT_ACCESS_REVIEWS.path(), {"spec": spec})
    assert [answer["status"]["allowed"] for answer in pair.answers] == [False, False]


def test_a_quota_counts_from_its_status(pair):
    namespace = namespace_for(pair, "quota")
    hard = {"configmaps": "3", "pods": "1"}
    make(pair, k.RESOURCE_QUOTAS, namespace, named("few", spec={"hard": {"configmaps": "0"}}))
    make(pair, k.CONFIG_MAPS, namespace, named("before"))
    quota = k.RESOURCE_QUOTAS.path(namespace, "few")

    def tried(name, **query):
        return pair.same_verdict("POST", k.CONFIG_MAPS.path(namespace), named(name), **query)

    pair.differences("PATCH", f"{quota}/status", {"status": {"hard": hard}}, MERGE)
    until(lambda: "status unknown" in tried("a", dryRun="All")["message"])
    assert (
        pair.same_verdict("PATCH", k.CONFIG_MAPS.path(namespace, "before"), {"data": {"a": ""}}, MERGE)["code"] == 200
    )
    pair.differences("PATCH", f"{quota}/status", {"status": {"used": {"configmaps": "1"}}}, MERGE)
    until(lambda: tried("a", dryRun="All")["code"] == 201)
    assert [tried(name)["code"] for name in "ab"] == [201, 201]
    pair.differences("DELETE", k.CONFIG_MAPS.path(namespace, "a"))
    assert "exceeded quota" in tried("c")["message"]
    pair.differences("GET", quota)
    assert [answer["status"] for answer in pair.answers] == [{"hard": hard, "used": {"configmaps": "3"}}] * 2


def test_a_deleted_namespace_stays(pair):
    namespace = namespace_for(pair, "doomed")
    make(pair, k.CONFIG_MAPS, namespace, named("a"))
    assert not pair.differences("DELETE", k.NAMESPACES.path("", namespace))
    assert not pair.differences("GET", k.CONFIG_MAPS.path(namespace, "a"))
    assert pair.code == 200


def test_owner_references_need_the_rights_that_they_would_lend(pair):
    namespace = namespace_for(pair, "owners")
    rules = [
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "patch"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["delete"], "resourceNames": ["own"]},
        {"apiGroups": [""], "resources": ["secrets/finalizers"], "verbs": ["update"]},
    ]
    make(pair, k.ROLES, namespace, named("operator", rules=rules))
    role = {**RBAC, "kind": "Role", "name": "operator"}
    subjects = [{**RBAC, "kind": "User", "name": "operator"}]
    make(pair, k.ROLE_BINDINGS, namespace, named("operator", roleRef=role, subjects=subjects))

    def owned(name, kind="Pod", blocks=False):
        owner = {"apiVersion": "v1", "kind": kind, "name": "a", "uid": "1", "blockOwnerDeletion": blocks}
        return {"metadata": {"name": name, "ownerReferences": [owner]}}

    def code(method, body):
        name = body["metadata"]["name"] if method == "PATCH" else ""
        headers = {"Impersonate-User": "operator", **(MERGE if name else {})}
        return pair.same_verdict(method, k.CONFIG_MAPS.path(namespace, name), body, headers, dryRun="All")["code"]

    for body in (named("own"), named("foreign"), owned("blocking", blocks=True)):
        make(pair, k.CONFIG_MAPS, namespace, body)
    until(lambda: code("POST", owned("new")) == 201)
    assert [code("POST", owned("new", kind, blocks=True)) for kind in ("Secret", "Pod", "Absent")] == [201, 403, 403]
    assert [code("PATCH", owned(name)) for name in ("own", "foreign")] == [200, 403]
    assert [code("PATCH", owned(name, blocks=True)) for name in ("own", "blocking")] == [403, 200]
