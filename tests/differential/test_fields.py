"""Fields that the samples leave out, because they exclude others or are rare. Each is added to a sample in turn."""

import pytest

from hushkube.api import kinds as k
from hushkube.api.patches import merge_patch
from tests.api.samples import NAMESPACE, NOW, kind_of, sample
from tests.differential.known import expect
from tests.differential.pair import MERGE
from tests.rigs.bodies import pod

ROUTED = {"clusterIP": None, "type": "LoadBalancer"}
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def template(container=(), **spec):
    containers = [{"name": "app", "image": "shop:1", **dict(container)}]
    return {"template": {"spec": {"containers": containers, "volumes": DATA, **spec}}}


def mount(**fields):
    return template({"volumeMounts": [{"name": "data", "mountPath": "/data", **fields}]})


def schema(**node):
    root = {"type": "object", "properties": {"a": node}}
    return {"versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}]}


def specs(*parts):
    return [{"spec": part} for part in parts]


ADDED = {
    "Service": specs(
        {**ROUTED, "allocateLoadBalancerNodePorts": False},
        {**ROUTED, "externalTrafficPolicy": "Local"},
        {**ROUTED, "healthCheckNodePort": 30001},
        {**ROUTED, "loadBalancerSourceRanges": ["10.0.0.0/8"]},
        {**ROUTED, "loadBalancerSourceRanges": ["all"]},
        {**ROUTED, "ipFamilyPolicy": "RequireDualStack"},
        {**ROUTED, "ipFamilies": ["IPv6"]},
        {"clusterIPs": ["None"], "ipFamilyPolicy": "PreferDualStack"},
        {"externalTrafficPolicy": "Local"},
        {"internalTrafficPolicy": "Local"},
        {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 100_000}}},
    ),
    "PodTemplate": [
        mount(mountPropagation="Bidirectional"),
        mount(mountPropagation="HostToContainer"),
        mount(recursiveReadOnly="Enabled"),
        mount(recursiveReadOnly="Enabled", readOnly=True),
        template({"volumeDevices": [{"name": "data", "devicePath": "/dev/data"}]}),
        template({"lifecycle": {"stopSignal": "SIGINT"}}, hostnameOverride="a"),
        template(serviceAccount="robot"),
        template(resourceClaims=[{"name": "a", "resourceClaimName": "a"}]),
        template(resourceClaims=[{"name": "a", "resourceClaimName": "a", "resourceClaimTemplateName": "a"}]),
        template(securityContext={"seLinuxChangePolicy": "Recursive"}),
    ],
    "Node": specs({"podCIDR": None, "podCIDRs": ["10.1.0.0/24", "fd00::/64"]}, {"podCIDRs": ["10.2.0.0/24"]}),
    "Event": [{"firstTimestamp": NOW, "lastTimestamp": NOW}],
    "Job": specs({"manualSelector": True}, {"manualSelector": True, "selector": {"matchLabels": {"a": "b"}}}),
    "CronJob": specs({"jobTemplate": {"spec": {"manualSelector": True}}}),
    "PersistentVolumeClaim": specs({"volumeAttributesClassName": "fast"}, {"volumeAttributesClassName": "Not valid"}),
    "HorizontalPodAutoscaler": specs(*({"behavior": {"scaleUp": {"selectPolicy": how}}} for how in ("Min", "Some"))),
    "Ingress": specs(
        {"rules": None}, {"rules": None, "defaultBackend": {"service": {"name": "a", "port": {"number": 1}}}}
    ),
    "NetworkPolicy": specs({"policyTypes": ["Egress"]}, {"policyTypes": ["Sideways"]}),
    "CSIDriver": specs({"fsGroupPolicy": "Some"}, {"tokenRequests": [{"audience": "a", "expirationSeconds": 1}]}),
    "FlowSchema": specs({"matchingPrecedence": 20_000}),
    "PriorityLevelConfiguration": specs(
        {"limited": {"lendablePercent": 101}}, {"limited": {"limitResponse": {"queuing": {"handSize": 17}}}}
    ),
    "ResourceSlice": specs({"allNodes": True}, {"allNodes": True, "nodeName": None}),
    "ValidatingAdmissionPolicy": specs(
        {"validations": None, "auditAnnotations": [{"key": "a", "valueExpression": "'a'"}]},
        {"validations": [{"expression": "namespaceObject.metadata.labels.all(key, value, key != value)"}]},
        {"validations": [{"expression": "authorizer.path('/a').check('get').allowed()"}]},
    ),
    "CustomResourceDefinition": specs(
        {"names": {"listKind": "Widget"}},
        schema(type="array", items={"type": "string"}, uniqueItems=True),
        schema(type="object", patternProperties={"a": {"type": "string"}}),
        schema(type="integer", allOf=[{"minimum": 1}]),
    ),
}


@pytest.mark.parametrize("name", ADDED)
def test_a_rare_field(pair, name):
    lines = []
    for number, added in enumerate(ADDED[name]):
        obj = merge_patch(sample(name), added)
        if name == "CustomResourceDefinition":  # another test's may still be going away
            obj = merge_patch(obj, {"metadata": {"name": "widgets.rare.test"}, "spec": {"group": "rare.test"}})
        found = pair.differences("POST", kind_of(obj).path(NAMESPACE), obj, dryRun="All")
        lines += (f"{number}: {line}" for line in found)
    expect(f"rare fields of {name}", lines)


def test_an_event_in_its_other_group(pair):
    namespace = pair.namespace("other-group")
    event = merge_patch(sample("Event"), {"involvedObject": {"namespace": namespace}, **ADDED["Event"][0]})
    assert not pair.differences("POST", k.EVENTS.path(namespace), event)
    assert not pair.differences("GET", k.EVENTS_V1.path(namespace, "web.1"))
    assert pair.answers[1]["deprecatedLastTimestamp"] == NOW


def test_the_delete_options_of_an_eviction(pair):
    namespace = pair.namespace("evicted")
    pair.differences("POST", k.PODS.path(namespace), {"metadata": {"name": "a"}, "spec": pod("", nodeName="n")["spec"]})
    pair.differences("PATCH", k.PODS.path(namespace, "a", "status"), {"status": {"phase": "Running"}}, MERGE)
    eviction = {"metadata": {"name": "a"}, "deleteOptions": {"gracePeriodSeconds": 7}}
    assert not pair.differences("POST", k.PODS.path(namespace, "a", "eviction"), eviction)
    assert not pair.differences("GET", k.PODS.path(namespace, "a"))
    assert pair.answers[1]["metadata"]["deletionGracePeriodSeconds"] == 7
