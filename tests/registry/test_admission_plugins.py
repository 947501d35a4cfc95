"""Switching admission plugins on and off, and their order."""

import base64

import pytest

from hushkube.api import kinds as k
from hushkube.api.status import ApiError, Forbidden
from hushkube.api.strategy import PatchType
from hushkube.auth.identity import AUTHENTICATED, MASTERS, NODES, User
from hushkube.base import certificates
from hushkube.base.errors import FatalError
from hushkube.registry.admission import plugin_table
from hushkube.registry.admission.plugin_table import PLUGINS, AdmissionPlugin, enabled_plugins
from hushkube.registry.admission.steps import Phase, Step
from hushkube.registry.call import Call
from hushkube.registry.settings import ApiSettings
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster
from tests.rigs.policies import BINDINGS, POLICIES, binding, policy

pytestmark = pytest.mark.virtual_time

ROBOT = User("robot", (AUTHENTICATED,))
CSRS = k.CERTIFICATE_SIGNING_REQUESTS
CLAIM = {**named("a"), "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}}


def csr(*groups):
    pem = base64.b64encode(certificates.new_request(certificates.new_key(), "someone", groups, ())).decode()
    spec = {"request": pem, "signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]}
    return {**named("a", ""), "spec": spec}


async def is_refused(write, words):
    try:
        await write
    except ApiError as error:
        if words not in error.message:
            raise
        return True
    return False


def refuses(words, kind, body, *existing):
    async def acts(cluster):
        for other_kind, other in existing:
            await cluster.client.create(other_kind, other)
        return await is_refused(cluster.client.create(kind, body), words)

    return acts


def sets(part, field, kind, body, *existing):
    async def acts(cluster):
        for other_kind, other in existing:
            await cluster.client.create(other_kind, other)
        return field in (await cluster.client.create(kind, body))[part]

    return acts


def default_class(domain, **fields):
    return {**named("usual", "", annotations={f"{domain}.kubernetes.io/is-default-class": "true"}), **fields}


def calls_webhook(kind):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}
    hook = {
        "name": "absent.shop.test",
        "rules": [rule],
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return refuses("failed calling webhook", k.CONFIG_MAPS, named("a"), (kind, {**named("a", ""), "webhooks": [hook]}))


def checks_signer(subresource, condition):
    async def acts(cluster):
        await cluster.client.create(CSRS, csr())
        patch = {"status": {"conditions": [{"type": condition, "status": "True"}]}}
        write = cluster.registry.writes.patch(Call(ROBOT, CSRS, "", "a", subresource), patch, PatchType.MERGE)
        return await is_refused(write, "user not permitted")

    return acts


async def restricts_nodes(cluster):
    call = Call(User("system:node:n1", (NODES, AUTHENTICATED)), k.NODES)
    return await is_refused(cluster.registry.post(call, named("n2", "")), 'not allowed to modify node "n2"')


async def checks_growth(cluster):
    claims = k.PERSISTENT_VOLUME_CLAIMS
    await cluster.client.create(claims, CLAIM)
    await cluster.client.patch(claims, "default", "a", {"status": {"phase": "Bound"}}, subresource="status")
    grown = {"spec": {"resources": {"requests": {"storage": "2Mi"}}}}
    return await is_refused(cluster.client.patch(claims, "default", "a", grown), "must support resize")


LIMITS = (k.LIMIT_RANGES, {**named("a"), "spec": {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}})
NO_PODS = (k.RESOURCE_QUOTAS, {**named("a"), "spec": {"hard": {"pods": "0"}}})
STORAGE_CLASS = (k.STORAGE_CLASSES, default_class("storageclass", provisioner="shop.test/disk"))
INGRESS_CLASS = (k.INGRESS_CLASSES, default_class("ingressclass", spec={"controller": "shop.test/in"}))
INGRESS = {**named("a"), "spec": {"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}}}
STRICT = (k.NAMESPACES, named("strict", "", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
NO_CONFIG_MAPS = ((POLICIES, policy("a", "false")), (BINDINGS, binding("a")))

ACTS = {
    "NamespaceLifecycle": refuses('"absent" not found', k.CONFIG_MAPS, named("a", "absent")),
    "LimitRanger": sets("metadata", "annotations", k.PODS, pod("a"), LIMITS),
    "ServiceAccount": sets("spec", "serviceAccountName", k.PODS, pod("a")),
    "NodeRestriction": restricts_nodes,
    "TaintNodesByCondition": sets("spec", "taints", k.NODES, {**named("a", ""), "spec": {}}),
    "PodSecurity": refuses("violates PodSecurity", k.PODS, {**pod("a"), **named("a", "strict")}, STRICT),
    "Priority": sets("spec", "priority", k.PODS, pod("a")),
    "DefaultTolerationSeconds": sets("spec", "tolerations", k.PODS, pod("a")),
    "DefaultStorageClass": sets("spec", "storageClassName", k.PERSISTENT_VOLUME_CLAIMS, CLAIM, STORAGE_CLASS),
    "StorageObjectInUseProtection": sets("metadata", "finalizers", k.PERSISTENT_VOLUME_CLAIMS, CLAIM),
    "PersistentVolumeClaimResize": checks_growth,
    "RuntimeClass": refuses('RuntimeClass "absent"', k.PODS, pod("a", runtimeClassName="absent")),
    "CertificateApproval": checks_signer("approval", "Approved"),
    "CertificateSigning": checks_signer("status", "Failed"),
    "CertificateSubjectRestriction": refuses(MASTERS, CSRS, csr(MASTERS)),
    "DefaultIngressClass": sets("spec", "ingressClassName", k.INGRESSES, INGRESS, INGRESS_CLASS),
    "MutatingAdmissionWebhook": calls_webhook(k.MUTATING_WEBHOOK_CONFIGURATIONS),
    "ValidatingAdmissionPolicy": refuses("failed expression", k.CONFIG_MAPS, named("a"), *NO_CONFIG_MAPS),
    "ValidatingAdmissionWebhook": calls_webhook(k.VALIDATING_WEBHOOK_CONFIGURATIONS),
    "ResourceQuota": refuses("exceeded quota", k.PODS, pod("a"), NO_PODS),
}
"""Whether each plugin is at work, in upstream's order."""


def without(*names):
    return running_cluster("", registry=ApiSettings(disable_admission_plugins=names))


def test_the_order_is_upstreams_whatever_order_is_asked_for():
    assert list(enabled_plugins((), ())) == list(ACTS)
    assert list(enabled_plugins(list(reversed(ACTS)), ["AlwaysDeny"])) == list(ACTS)


@pytest.mark.parametrize("name", ACTS)
async def test_a_plugin_works_alone_and_can_be_switched_off_alone(name):
    async with without(*(other for other in ACTS if other != name)) as cluster:
        assert await ACTS[name](cluster)
    async with without(name) as cluster:
        assert not await ACTS[name](cluster)


async def test_of_two_refusals_the_earlier_plugin_gives_its_own():
    faults = {
        "serviceAccountName": "serviceaccount",
        "priorityClassName": "PriorityClass",
        "runtimeClassName": "Runtime",
    }
    async with without() as cluster:
        for field, words in list(faults.items()):
            with pytest.raises(Forbidden, match=words):
                await cluster.client.create(k.PODS, pod("a", **dict.fromkeys(faults, "absent")))
            del faults[field]


async def test_what_is_no_plugin_on_upstream_stays_on():
    async with without(*ACTS) as cluster:
        role = {**named("a", ""), "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]}
        with pytest.raises(Forbidden, match="not currently held"):
            await cluster.registry.post(Call(ROBOT, k.CLUSTER_ROLES), role)
        with pytest.raises(Forbidden, match="may not be deleted"):
            await cluster.client.delete(k.PRIORITY_CLASSES, "", "system-node-critical")
        service = await cluster.client.create(k.SERVICES, {**named("a"), "spec": {"ports": [{"port": 80}]}})
        assert service["spec"]["clusterIP"].startswith("10.96.")
        assert (await cluster.registry.post(Call(ROBOT, CSRS), csr()))["spec"]["username"] == "robot"


@pytest.mark.parametrize(
    ("enable", "disable", "words"),
    [
        (["Priorty"], [], "no admission plugin 'Priorty'; did you mean Priority"),
        ([], ["serviceaccount"], "no admission plugin 'serviceaccount'"),
        (["Priority"], ["Priority"], "both enabled and disabled"),
        (["AlwaysDeny"], [], "does not implement"),
    ],
)
def test_a_choice_that_cannot_be_honoured_is_refused(enable, disable, words):
    with pytest.raises(FatalError, match=words):
        enabled_plugins(enable, disable)


@pytest.mark.parametrize(("enable", "expected"), [((), []), (("Added",), [("Pod", 0)])])
async def test_a_new_row_is_called_once_enabled_and_only_for_what_it_names(monkeypatch, enable, expected):
    seen = []

    def steps(context):
        return [Step(Phase.MUTATE, lambda _, obj: seen.append((obj["kind"], obj["spec"]["priority"])), [k.PODS])]

    monkeypatch.setattr(plugin_table, "PLUGINS", (*PLUGINS, AdmissionPlugin("Added", steps, on_by_default=False)))
    async with running_cluster("", registry=ApiSettings(enable_admission_plugins=enable)) as cluster:
        await cluster.client.create(k.CONFIG_MAPS, named("a"))
        await cluster.client.create(k.PODS, pod("a"))
        await cluster.client.patch(k.PODS, "default", "a", {"metadata": {"labels": {"a": "b"}}})
        await cluster.client.delete(k.PODS, "default", "a")
    assert seen == expected
