import pytest

from hushkube.api import kinds as k
from hushkube.api.status import Forbidden
from hushkube.auth.authenticator import impersonate
from hushkube.auth.identity import ANONYMOUS, AUTHENTICATED, NODES, Access, User
from hushkube.auth.rbac import allows
from hushkube.registry.call import Call
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster

ROBOT = User("robot", (AUTHENTICATED,))
NODE = User("system:node:n1", (NODES, AUTHENTICATED))


def rule(verbs, resources, group="", **more):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), **more}


def binding(name, role, kind="ClusterRole", namespace="default"):
    return {
        **named(name, namespace),
        "roleRef": {"kind": kind, "name": role},
        "subjects": [{"kind": "User", "name": "robot"}],
    }


async def grant(cluster, name, *rules):
    await cluster.client.create(k.CLUSTER_ROLES, {**named(name, ""), "rules": list(rules)})
    await cluster.client.create(k.CLUSTER_ROLE_BINDINGS, binding(name, name, namespace=""))


@pytest.mark.parametrize(
    ("given", "access", "allowed"),
    [
        (rule("get", "pods"), Access("get", "", "pods"), True),
        (rule("get", "pods"), Access("list", "", "pods"), False),
        (rule("get", "pods"), Access("get", "", "pods", "log"), False),
        (rule("get", "pods"), Access("get", "apps", "pods"), False),
        (rule("*", "*", "*"), Access("bind", "a", "b", "c"), True),
        (rule("*", "*", "*"), Access("get", path="/metrics"), False),
        (rule("get", "*/scale"), Access("get", "", "things", "scale"), True),
        (rule("get", "*/scale"), Access("get", "", "things"), False),
        (rule("list", "pods", resourceNames=["a"]), Access("list", "", "pods", name="a"), True),
        (rule("list", "pods", resourceNames=["a"]), Access("list", "", "pods"), False),
        ({"verbs": ["get"], "nonResourceURLs": ["/apis/*"]}, Access("get", path="/apis/apps"), True),
        ({"verbs": ["get"], "nonResourceURLs": ["/apis"]}, Access("get", path="/apis/apps"), False),
    ],
)
def test_a_rule_allows_what_it_names(given, access, allowed):
    assert allows(given, access) == allowed


async def test_a_role_binding_reaches_only_its_namespace_and_ends_with_it():
    async with running_cluster("") as cluster:
        authorizer = cluster.registry.authorizer

        def reach(kind):
            return [
                authorizer.allows(ROBOT, Access.to("list", kind, where)) for where in ("default", "kube-system", "")
            ]

        await cluster.client.create(k.ROLE_BINDINGS, binding("b", "view"))
        assert (reach(k.PODS), reach(k.SECRETS)) == ([True, False, False], [False] * 3)
        await cluster.client.delete(k.ROLE_BINDINGS, "default", "b")
        assert reach(k.PODS) == [False] * 3


async def test_a_stranger_sees_health_and_a_known_user_discovery():
    async with running_cluster("") as cluster:
        may = cluster.registry.authorizer.allows
        paths = ("/readyz", "/apis", "/metrics")
        assert [may(ANONYMOUS, Access("get", path=path)) for path in paths] == [True, False, False]
        assert [may(ROBOT, Access("get", path=path)) for path in paths] == [True, True, False]


async def test_nobody_grants_what_they_do_not_hold():
    async with running_cluster("") as cluster:
        await grant(cluster, "granter", rule("create", "roles rolebindings", k.ROLES.group), rule("get", "pods"))

        def create(kind, body):
            return cluster.registry.post(Call(ROBOT, kind, "default"), body)

        await create(k.ROLES, {**named("held"), "rules": [rule("get", "pods", resourceNames=["a"])]})
        await create(k.ROLE_BINDINGS, binding("held", "held", "Role"))
        for wider in (rule("get", "secrets"), rule("*", "pods"), rule("get", "*")):
            with pytest.raises(Forbidden, match="not currently held"):
                await create(k.ROLES, {**named("wider"), "rules": [wider]})
        with pytest.raises(Forbidden, match="not currently held"):
            await create(k.ROLE_BINDINGS, binding("admin", "admin"))
        await grant(cluster, "binder", rule("bind", "clusterroles", k.ROLES.group, resourceNames=["admin"]))
        await create(k.ROLE_BINDINGS, binding("admin", "admin"))


async def test_an_apply_that_creates_needs_the_right_to_create():
    async with running_cluster("") as cluster:
        await grant(cluster, "patcher", rule("patch", "configmaps"))
        body = {"apiVersion": "v1", "kind": "ConfigMap", **named("a")}
        with pytest.raises(Forbidden, match="cannot create"):
            await cluster.registry.writes.apply(Call(ROBOT, k.CONFIG_MAPS, "default", "a"), body, force=False)


async def test_impersonation_needs_a_right_to_each_part():
    async with running_cluster("") as cluster:
        await grant(cluster, "actor", rule("impersonate", "users", resourceNames=["guest"]))
        authorizer = cluster.registry.authorizer
        assert impersonate(authorizer, ROBOT, User("guest")) == User("guest", (AUTHENTICATED,))
        for wanted in (User("other"), User("guest", ("system:masters",)), User("guest", uid="1")):
            with pytest.raises(Forbidden):
                impersonate(authorizer, ROBOT, wanted)


async def test_a_node_reaches_only_itself_its_pods_and_what_they_use():
    async with running_cluster("") as cluster:
        for name, node in (("mine", "n1"), ("theirs", "n2")):
            await cluster.client.create(
                k.PODS, pod(name, nodeName=node, container={"envFrom": [{"secretRef": {"name": name}}]})
            )
        may = cluster.registry.authorizer.allows
        for verb, kind, part in (("get", k.SECRETS, ""), ("update", k.PODS, "status"), ("delete", k.PODS, "")):
            assert [may(NODE, Access.to(verb, kind, "default", name, part)) for name in ("mine", "theirs")] == [
                True,
                False,
            ]
        assert [may(NODE, Access.to("patch", k.NODES, "", name)) for name in ("n1", "n2")] == [True, False]
        assert [may(NODE, Access("watch", "", "pods", on_node=node)) for node in ("n1", "n2", "")] == [
            True,
            False,
            False,
        ]
        assert not may(NODE, Access.to("list", k.SECRETS, "default"))


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (k.NODES, named("n2", "")),
        (k.NODES, named("n1", "", labels={"node-restriction.kubernetes.io/trusted": "yes"})),
        (k.PODS, pod("not-a-mirror", nodeName="n1")),
        (k.LEASES, named("n2", "kube-node-lease")),
    ],
)
async def test_a_node_cannot_create_what_is_not_its_own(kind, body):
    async with running_cluster("") as cluster:
        with pytest.raises(Forbidden, match='node "n1"'):
            await cluster.registry.post(Call(NODE, kind, body["metadata"].get("namespace", "")), body)
