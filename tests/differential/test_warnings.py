"""Advisory warnings are about the same fields as upstream's. Their words are our own."""

import base64
import re

import pytest

from hushkube.api import kinds as k
from hushkube.api.patches.merge import merge_patch
from tests.api.samples import NAMESPACE, sample

OLD = "beta.kubernetes.io/os"
OLD_TERM = {"matchExpressions": [{"key": OLD, "operator": "Exists"}, {"key": "a", "operator": "Exists"}]}
NO_SELECTOR = {"topologyKey": "zone"}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1500m"}}}


def container(name="a", **fields):
    return {"name": name, "image": "a", **fields}


def with_container(**fields):
    return {"spec": {"containers": [container(**fields)]}}


def variables(*values):
    return with_container(env=[{"name": "A", "value": value} for value in values])


def ports(*each):
    return with_container(ports=[{"containerPort": 80, **port} for port in each])


def volume(**source):
    return {"spec": {"volumes": [{"name": "v", **source}]}}


def files(*paths):
    return [{"key": "k", "path": path} for path in paths]


def annotated(key, value="true"):
    return {"metadata": {"annotations": {key: value}}}


PODS = [
    {},
    variables("1", "2"),
    variables("1", "$(A):2"),
    variables("1", "$(A)"),
    with_container(resources={"limits": {"memory": "100m", "ephemeral-storage": "1.5", "cpu": "100m"}}),
    with_container(resources={"requests": {"memory": "1.5Ki"}}),
    ports({}, {}),
    ports({}, {"protocol": "UDP"}),
    ports({"hostPort": 80}, {}),
    ports({"hostPort": 80}, {"hostPort": 81}),
    ports({"hostIP": "1.2.3.4"}),
    ports({"hostPort": 80}, {"hostPort": 80, "hostIP": "1.2.3.4"}),
    {"spec": {"containers": [container(name, ports=[{"containerPort": 80}]) for name in "ab"]}},
    {"spec": {"containers": [container(n, ports=[{"containerPort": ord(n), "name": "web"}]) for n in "ab"]}},
    {"spec": {"initContainers": [container("i", env=[{"name": "A"}] * 2)]}},
    {"spec": {"nodeSelector": {OLD: "linux", "failure-domain.beta.kubernetes.io/zone": "a", "a": "b"}}},
    {"spec": {"nodeSelector": {"node-role.kubernetes.io/master": "", "beta.kubernetes.io/instance-type": "a"}}},
    {
        "spec": {
            "affinity": {
                "nodeAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [OLD_TERM]},
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": OLD_TERM}],
                },
                "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [NO_SELECTOR]},
                "podAntiAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": NO_SELECTOR}]
                },
            }
        }
    },
    {"spec": {"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": OLD, "whenUnsatisfiable": "DoNotSchedule"}]}},
    {"spec": {"hostAliases": [{"ip": "1.2.3.4", "hostnames": [name]} for name in "ab"]}},
    {"spec": {"imagePullSecrets": [{"name": "a"}, {"name": "a"}, {}]}},
    {"spec": {"terminationGracePeriodSeconds": -1}},
    volume(gitRepo={"repository": "a"}),
    volume(cephfs={"monitors": ["a"]}),
    volume(ephemeral={"volumeClaimTemplate": {"spec": CLAIM}}),
    volume(configMap={"name": "a", "items": files("a", "b", "a")}),
    volume(secret={"secretName": "a", "items": files("a", "a/b")}),
    volume(projected={"sources": [{"configMap": {"name": "a", "items": files("a")}}, {}]}),
    annotated("scheduler.alpha.kubernetes.io/critical-pod"),
    annotated("security.alpha.kubernetes.io/sysctls", "a=1"),
    annotated("seccomp.security.alpha.kubernetes.io/pod", "runtime/default"),
    annotated("container.seccomp.security.alpha.kubernetes.io/a", "runtime/default"),
    annotated("container.apparmor.security.beta.kubernetes.io/a", "runtime/default"),
]
DOTTED = {"metadata": {"name": "a.b"}}
OTHERS = [
    *((kind, DOTTED) for kind in (k.PODS, k.DEPLOYMENTS, k.REPLICA_SETS, k.REPLICATION_CONTROLLERS, k.CRON_JOBS)),
    (k.DAEMON_SETS, DOTTED),
    (k.CONFIG_MAPS, {"metadata": {"finalizers": ["a.test/b"]}}),
    (k.SERVICES, annotated("service.kubernetes.io/topology-aware-hints", "auto")),
    (k.SERVICES, {"spec": {"type": "ClusterIP", "externalName": "a.test"}}),
    (k.SERVICES, {"spec": {"type": "ExternalName", "externalName": "a.test", "clusterIP": None}}),
    (k.SERVICES, {"spec": {"type": "ClusterIP", "clusterIP": "None", "loadBalancerIP": "1.2.3.4"}}),
    (k.SERVICES, {"spec": {"type": "ClusterIP", "clusterIP": "None", "sessionAffinity": "ClientIP"}}),
    (k.PERSISTENT_VOLUME_CLAIMS, {"spec": CLAIM}),
    (k.PERSISTENT_VOLUME_CLAIMS, annotated("volume.beta.kubernetes.io/storage-class", "a")),
    (k.PERSISTENT_VOLUMES, annotated("volume.beta.kubernetes.io/storage-class", "a")),
    (k.PERSISTENT_VOLUMES, {"spec": {"persistentVolumeReclaimPolicy": "Recycle"}}),
    (k.PERSISTENT_VOLUMES, {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [OLD_TERM]}}}}),
    (k.STORAGE_CLASSES, {"allowedTopologies": [{"matchLabelExpressions": [{"key": OLD, "values": ["a"]}]}]}),
    (k.RUNTIME_CLASSES, {"scheduling": {"nodeSelector": {OLD: "linux"}}}),
    (
        k.INGRESSES,
        annotated("kubernetes.io/ingress.class", "a") | {"spec": {"ingressClassName": None}},
    ),
    (k.SERVICE_ACCOUNTS, annotated("kubernetes.io/enforce-mountable-secrets")),
    (
        k.SECRETS,
        {"type": "kubernetes.io/tls", "data": dict.fromkeys(("tls.crt", "tls.key"), base64.b64encode(b"a").decode())},
    ),
    (k.RESOURCE_QUOTAS, {"spec": {"hard": {"requests.cpu": "2", "limits.cpu": "1"}}}),
    (k.NODES, {"spec": {"externalID": "a"}}),
]


def subject(header):
    text = header.removeprefix('299 - "').replace('\\"', "").lower()
    named = re.match(r"(?:annotation |metadata\.annotations\[)([^] ]+)|(volume \w+)|([^: ]+)", text)
    return named[named.lastindex]


def subjects(pair, kind, body):
    """Of each side's warnings, the field, volume or annotation that each is about."""
    theirs, ours = pair.verdicts("POST", kind.path(NAMESPACE), body, dryRun="All")
    assert theirs["code"] == ours["code"] == 201
    return [
        sorted(subject(text) for text in side["warnings"] if "is stored but has no effect" not in text)
        for side in (theirs, ours)
    ]


@pytest.mark.parametrize("change", PODS)
def test_a_pod_and_a_template(pair, change):
    pod = merge_patch({"metadata": {"name": "warned"}, **with_container()}, change)
    theirs, ours = subjects(pair, k.PODS, pod)
    assert ours == theirs
    template = {"metadata": {**pod["metadata"], "labels": {"a": "b"}}, "spec": pod["spec"]}
    deployment = {
        "metadata": {"name": "warned"},
        "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template},
    }
    theirs, ours = subjects(pair, k.DEPLOYMENTS, deployment)
    assert ours == theirs


@pytest.mark.parametrize(("kind", "change"), OTHERS, ids=[kind.plural for kind, _ in OTHERS])
def test_another_kind(pair, kind, change):
    theirs, ours = subjects(
        pair, kind, merge_patch(merge_patch(sample(kind.name), {"metadata": {"name": "w"}}), change)
    )
    assert ours == theirs
