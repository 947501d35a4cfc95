"""Namespaces, owners, quotas, rights, admission and expiry."""

from benchmarks.growth.kinds import signing_request
from benchmarks.growth.scene import case
from hushkube.api import kinds as k
from hushkube.api.objects import dig, key_of, timestamp
from hushkube.api.semantics.bootstrap_tokens import NODE_SIGNER
from hushkube.controllers.framework.controller_ref import reference_to
from tests.rigs.bodies import named, pod
from tests.rigs.workloads import claim

RBAC = "rbac.authorization.k8s.io"


async def add_namespaces(scene, size):
    return await scene.create(k.NAMESPACES, *(named(f"n{n}", "") for n in range(size)))


@case("namespace/namespaces", "namespace", "serviceaccount", "root-ca-cert-publisher", size=30)
async def namespaces(scene, size):
    """N namespaces get their account, their certificate and a pod, and are deleted."""
    before = scene.count(k.CONFIG_MAPS)
    made = await add_namespaces(scene, size)
    await scene.until_count(k.CONFIG_MAPS, before + size)
    await scene.create(k.PODS, *(pod("web", f"n{n}") for n in range(size)))
    await scene.delete(k.NAMESPACES, *made)
    await scene.until_count(k.CONFIG_MAPS, before)


@case("namespace/finalizers", "namespace")
async def finalizers(scene, size):
    """A deleted namespace waits while its N objects lose their finalizers."""
    made = await add_namespaces(scene, 1)
    held = await scene.create(k.SECRETS, *(named(f"o{n}", "n0", finalizers=["shop.test/hold"]) for n in range(size)))
    await scene.delete(k.NAMESPACES, *made)
    for each in held:
        await scene.client.patch(k.SECRETS, *key_of(each), {"metadata": {"finalizers": None}})
        await scene.rest()
    await scene.until(lambda: scene.get(k.NAMESPACES, "n0") is None)


def owned(n, owner):
    return named(f"o{n}", ownerReferences=[reference_to(owner)])


@case("garbagecollector/dependents", "garbagecollector")
async def dependents(scene, size):
    """An owner of N objects is deleted in the foreground."""
    (owner,) = await scene.create(k.SECRETS, named("owner"))
    await scene.create(k.SECRETS, *(owned(n, owner) for n in range(size)))
    await scene.delete(k.SECRETS, owner, propagationPolicy="Foreground")
    await scene.until_count(k.SECRETS, 0)


@case("garbagecollector/chain", "garbagecollector")
async def chain(scene, size):
    """The first of a chain of N owners is deleted."""
    links = await scene.create(k.SECRETS, named("owner"))
    for n in range(size):
        links += await scene.create(k.SECRETS, owned(n, links[-1]))
    await scene.delete(k.SECRETS, links[0])
    await scene.until_count(k.SECRETS, 0)


@case("garbagecollector/absent-owners", "garbagecollector")
async def absent_owners(scene, size):
    """In each of N namespaces, an object names an owner that is not there."""
    await add_namespaces(scene, size)
    reference = {"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": "1"}
    await scene.create(k.SECRETS, *(named("orphan", f"n{n}", ownerReferences=[reference]) for n in range(size)))
    await scene.until_count(k.SECRETS, 0)


def quota(namespace, pods):
    return {**named("quota", namespace), "spec": {"hard": {"pods": pods}}}


@case("resourcequota/pods", "resourcequota")
async def one_quota(scene, size):
    """N pods count against one quota."""
    await scene.create(k.RESOURCE_QUOTAS, quota("default", size))
    await scene.create_at_once(k.PODS, *(pod(f"p{n}") for n in range(size)))
    await scene.until_count(k.RESOURCE_QUOTAS, 1, lambda each: each["status"]["used"] == each["status"]["hard"])


@case("resourcequota/namespaces", "resourcequota")
async def quotas(scene, size):
    """N namespaces have a quota and a pod each."""
    await add_namespaces(scene, size)
    await scene.create(k.RESOURCE_QUOTAS, *(quota(f"n{n}", 1) for n in range(size)))
    await scene.create(k.PODS, *(pod("web", f"n{n}") for n in range(size)))
    await scene.until_count(k.RESOURCE_QUOTAS, size, lambda each: each["status"]["used"] == {"pods": "1"})


def role(n, labels):
    return {
        **named(f"r{n}", "", labels=labels),
        "rules": [{"apiGroups": [f"g{n}"], "resources": ["*"], "verbs": ["get"]}],
    }


@case("clusterrole-aggregation/sources", "clusterrole-aggregation")
async def aggregated_sources(scene, size):
    """N roles are gathered into view, edit and admin, and withdrawn."""
    before = len(scene.get(k.CLUSTER_ROLES, "admin")["rules"])
    roles = await scene.create(k.CLUSTER_ROLES, *(role(n, {f"{RBAC}/aggregate-to-view": "true"}) for n in range(size)))
    await scene.until(lambda: len(scene.get(k.CLUSTER_ROLES, "admin")["rules"]) == before + size)
    await scene.delete(k.CLUSTER_ROLES, *roles)
    await scene.until(lambda: len(scene.get(k.CLUSTER_ROLES, "admin")["rules"]) == before)


@case("clusterrole-aggregation/aggregates", "clusterrole-aggregation")
async def aggregates(scene, size):
    """N roles each gather the rules of another."""
    rules = ({"clusterRoleSelectors": [{"matchLabels": {"for": f"a{n}"}}]} for n in range(size))
    await scene.create(
        k.CLUSTER_ROLES, *({**named(f"a{n}", ""), "aggregationRule": each} for n, each in enumerate(rules))
    )
    await scene.create(k.CLUSTER_ROLES, *(role(n, {"for": f"a{n}"}) for n in range(size)))
    await scene.until_count(k.CLUSTER_ROLES, 0, lambda each: "aggregationRule" in each and not each["rules"])


@case("rbac/bindings")
async def bindings(scene, size):
    """N users have a binding each, and each is authorized once."""
    await scene.create(k.CLUSTER_ROLES, *(role(n, None) for n in range(size)))
    for n in range(size):
        granting = {
            "roleRef": {"kind": "ClusterRole", "name": f"r{n}"},
            "subjects": [{"kind": "User", "name": f"u{n}"}],
        }
        await scene.create(k.CLUSTER_ROLE_BINDINGS, {**named(f"b{n}", ""), **granting})
        access = {"user": f"u{n}", "resourceAttributes": {"verb": "get", "group": f"g{n}", "resource": "widgets"}}
        (review,) = await scene.create(k.SUBJECT_ACCESS_REVIEWS, {"spec": access})
        assert review["status"]["allowed"]


def rules_for(n):
    return [{"apiGroups": [f"g{n}.test"], "apiVersions": ["v1"], "resources": ["widgets"], "operations": ["CREATE"]}]


@case("admission/webhooks")
async def webhooks(scene, size):
    """N Secrets are written past N webhooks for other kinds."""
    hook = {"name": "judge.shop.test", "clientConfig": {"url": "https://127.0.0.1:1/"}, "sideEffects": "None"}
    hooks = ({**hook, "admissionReviewVersions": ["v1"], "rules": rules_for(n)} for n in range(size))
    configurations = ({**named(f"h{n}", ""), "webhooks": [each]} for n, each in enumerate(hooks))
    await scene.create(k.VALIDATING_WEBHOOK_CONFIGURATIONS, *configurations)
    await scene.create(k.SECRETS, *(named(f"o{n}") for n in range(size)))


@case("admission/policies", "validatingadmissionpolicy-status")
async def policies(scene, size):
    """N policies for other kinds are bound and checked, and N Secrets are written past them."""
    for n in range(size):
        spec = {"matchConstraints": {"resourceRules": rules_for(n)}, "validations": [{"expression": "true"}]}
        await scene.create(k.VALIDATING_ADMISSION_POLICIES, {**named(f"p{n}", ""), "spec": spec})
        binding = {"policyName": f"p{n}", "validationActions": ["Deny"]}
        await scene.create(k.VALIDATING_ADMISSION_POLICY_BINDINGS, {**named(f"p{n}", ""), "spec": binding})
    await scene.until_count(
        k.VALIDATING_ADMISSION_POLICIES, size, lambda each: dig(each, "status", "observedGeneration")
    )
    await scene.create(k.SECRETS, *(named(f"o{n}") for n in range(size)))


@case("certificates/requests", "csrapproving", "csrsigning", "csrcleaner", size=30)
async def requests(scene, size):
    """N nodes' certificate requests are approved, signed and deleted."""
    kind = k.CERTIFICATE_SIGNING_REQUESTS
    await scene.create(
        kind, *(signing_request(n, NODE_SIGNER, "system:node:n1", ("system:nodes",)) for n in range(size))
    )
    await scene.until_count(kind, size, lambda each: "certificate" in each["status"])
    await scene.until_count(kind, 0)


@case("tokencleaner/tokens", "tokencleaner")
async def tokens(scene, size):
    """N bootstrap tokens expire."""
    expiry = timestamp(scene.registry.env.clock.now() + 600)
    for n in range(size):
        data = {"token-id": f"{n:06}", "token-secret": "0" * 16, "expiration": expiry}
        head = named(f"bootstrap-token-{n:06}", "kube-system")
        await scene.create(k.SECRETS, {**head, "type": "bootstrap.kubernetes.io/token", "stringData": data})
    await scene.until_count(k.SECRETS, 0)


@case("event-expiry/events", "event-expiry")
async def events(scene, size):
    """N events expire."""
    about = {"kind": "Pod", "namespace": "default", "name": "web"}
    await scene.create(k.EVENTS, *({**named(f"e{n}"), "involvedObject": about} for n in range(size)))
    await scene.until_count(k.EVENTS, 0)


@case("admission/classes")
async def classes(scene, size):
    """N pods and N claims look for the default among N PriorityClasses and N StorageClasses."""
    await scene.create(k.PRIORITY_CLASSES, *({**named(f"c{n}", ""), "value": n} for n in range(size)))
    await scene.create(
        k.STORAGE_CLASSES, *({**named(f"c{n}", ""), "provisioner": "shop.test/disk"} for n in range(size))
    )
    await scene.create(k.PODS, *(pod(f"p{n}") for n in range(size)))
    await scene.create(k.PERSISTENT_VOLUME_CLAIMS, *(claim(f"c{n}") for n in range(size)))
