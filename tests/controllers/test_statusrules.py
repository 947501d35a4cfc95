import asyncio

import pytest

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, EVENTS, POD_RULES, SERVICES, STATUS_RULES, Kind
from hushkube.api.objects import find_condition, has_condition
from hushkube.api.status import ApiError
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time

CERTIFICATES = Kind("example.com", "v1", "certificates", "Certificate")
OF_CERTIFICATES = {"apiGroup": "example.com", "kind": "Certificate"}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


async def rule(cluster, name="r", kind=STATUS_RULES, **spec):
    await cluster.client.create(kind, {"metadata": {"name": name}, "spec": spec})


async def add_certificate(cluster, status_schema=ANYTHING, subresources=("status",)):
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": ANYTHING, "status": status_schema}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    version["subresources"] = {name: {} for name in subresources}
    names = {"plural": "certificates", "kind": "Certificate"}
    spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}
    await cluster.client.create(
        CUSTOM_RESOURCE_DEFINITIONS, {"metadata": {"name": CERTIFICATES.resource}, "spec": spec}
    )
    await asyncio.sleep(0.1)
    kind = cluster.registry.catalog.find("example.com", "v1", "certificates")
    await cluster.client.create(kind, {"metadata": {"name": "c"}, "spec": {}})
    return kind


async def after(seconds, cluster, kind, name="c"):
    await asyncio.sleep(seconds)
    return await cluster.client.get(kind, "default", name)


async def reasons(cluster):
    return {event["reason"] for event in await cluster.client.list(EVENTS)}


async def test_a_load_balancer_gets_an_address_after_the_delay_and_then_all_is_silent():
    async with running_cluster(controllers="") as cluster:
        status = {"loadBalancer": {"ingress": [{"ip": "$(IP)"}, {"hostname": "$(NAME).$(NAMESPACE).example"}]}}
        await rule(
            cluster, match={"kind": "Service", "fields": {"spec.type": "LoadBalancer"}}, delay="30s", status=status
        )
        for kind in ("LoadBalancer", "ClusterIP"):
            spec = {"type": kind, "ports": [{"port": 80}]}
            await cluster.client.create(SERVICES, {"metadata": {"name": kind.lower()}, "spec": spec})
        assert not (await after(29, cluster, SERVICES, "loadbalancer"))["status"]["loadBalancer"]
        by_ip, by_name = (await after(2, cluster, SERVICES, "loadbalancer"))["status"]["loadBalancer"]["ingress"]
        assert by_ip["ip"].startswith("100.") and by_name["hostname"] == "loadbalancer.default.example"
        revision = cluster.revision
        await cluster.restart()
        assert not (await after(3600, cluster, SERVICES, "clusterip"))["status"]["loadBalancer"]
        assert cluster.revision == revision and cluster.env.clock.until_next_timer() is None


@pytest.mark.parametrize("subresources", [("status",), ()])
async def test_rules_for_a_kind_that_comes_later_move_it_through_stages(subresources):
    async with running_cluster() as cluster:
        for name, before, status in (("first", "", "False"), ("second", "False", "True")):
            match = {**OF_CERTIFICATES, "fields": {"status.conditions.Ready": before}}
            await rule(cluster, name, match=match, delay="10s", conditions=[{"type": "Ready", "status": status}])
        await asyncio.sleep(1)
        assert await reasons(cluster) == {"UnknownKind"}
        kind = await add_certificate(cluster, subresources=subresources)
        assert has_condition(await after(15, cluster, kind), "Ready", "False")
        assert has_condition(await after(10, cluster, kind), "Ready")


async def test_a_condition_catches_up_with_a_new_generation():
    async with running_cluster() as cluster:
        kind = await add_certificate(cluster)
        await rule(cluster, match=OF_CERTIFICATES, delay="5s", conditions=[{"type": "Ready"}], status={"at": "$(NOW)"})
        first = await after(60, cluster, kind)
        await cluster.client.patch(kind, "default", "c", {"spec": {"a": 1}})
        second = await after(60, cluster, kind)
        assert find_condition(second, "Ready")["observedGeneration"] == 2
        assert second["status"]["at"] == first["status"]["at"]


async def test_of_rules_that_disagree_the_better_wins_and_others_add_to_it():
    async with running_cluster() as cluster:
        await rule(cluster, "a", match=OF_CERTIFICATES, status={"phase": "Lost"})
        await rule(cluster, "b", match=OF_CERTIFICATES, status={"phase": "Won"}, priority=1, delay="5s")
        await rule(cluster, "c", match=OF_CERTIFICATES, status={"seen": "$(GENERATION)"})
        kind = await add_certificate(cluster)
        assert (await after(1, cluster, kind))["status"] == {"seen": 1}
        assert (await after(60, cluster, kind))["status"] == {"seen": 1, "phase": "Won"}


async def test_a_deleted_rule_does_not_fire():
    async with running_cluster() as cluster:
        kind = await add_certificate(cluster)
        await rule(cluster, match=OF_CERTIFICATES, status={"phase": "A"}, delay="10s")
        await asyncio.sleep(5)
        await cluster.client.delete(STATUS_RULES, "", "r")
        assert "status" not in await after(60, cluster, kind)


async def test_rules_that_undo_each_other_are_paced():
    async with running_cluster() as cluster:
        await rule(cluster, "on", match={**OF_CERTIFICATES, "fields": {"status.on": ""}}, status={"on": True, "n": 1})
        await rule(cluster, "off", match={**OF_CERTIFICATES, "fields": {"status.on": "true"}}, status={"on": None})
        await add_certificate(cluster)
        await asyncio.sleep(5)
        revision = cluster.revision
        await asyncio.sleep(20)
        assert 15 <= cluster.revision - revision <= 21


@pytest.mark.parametrize(("status", "reason"), [({"phase": 1}, "StatusRefused"), ({"fase": "A"}, "StatusDropped")])
async def test_a_status_that_a_custom_kind_does_not_take_is_told_of(status, reason):
    async with running_cluster() as cluster:
        await add_certificate(cluster, {"type": "object", "properties": {"phase": {"type": "string"}}})
        await rule(cluster, match=OF_CERTIFICATES, status=status)
        await asyncio.sleep(5)
        assert await reasons(cluster) == {reason}
        revision = cluster.revision
        await asyncio.sleep(600)
        assert cluster.revision == revision


READY = {"conditions": [{"type": "Ready"}]}


@pytest.mark.parametrize(
    ("kind", "spec", "field"),
    [
        (POD_RULES, {}, "spec: Required"),
        (POD_RULES, {"runTime": "soon"}, "spec.runTime"),
        (POD_RULES, {"startDelay": "5s..1s"}, "spec.startDelay"),
        (POD_RULES, {"startDelay": "forever"}, "spec.startDelay"),
        (POD_RULES, {"failure": {"chance": 30}}, "spec.failure.chance"),
        (POD_RULES, {"exitCode": 1, "match": {"namespace": "a"}}, "spec.match.namespace"),
        (POD_RULES, {"exitCode": 1, "match": {"images": []}}, "spec.match.images"),
        (POD_RULES, {"exitCode": 1, "match": {"selector": {"matchLabels": {"a b": ""}}}}, "spec.match.selector"),
        (POD_RULES, {"usage": {"steps": [{"cpu": "lots"}]}}, "spec.usage.steps[0].cpu"),
        (POD_RULES, {"usage": {"steps": [{"cpu": 1}, {"cpu": 2}]}}, "spec.usage.steps[1].after"),
        (POD_RULES, {"usage": {"steps": [{"after": "1m"}], "repeat": "30s"}}, "spec.usage.repeat"),
        (POD_RULES, {"logs": [{"text": "x", "every": "0s"}]}, "spec.logs[0].every"),
        (POD_RULES, {"logs": [{"text": "x" * 200_000}]}, "spec: Too long"),
        (STATUS_RULES, {"match": {"kind": "Service"}}, "spec.status"),
        (STATUS_RULES, {"match": {"kind": "Pod"}, **READY}, "spec.match.kind"),
        (STATUS_RULES, {"match": {"kind": "Certificate"}, **READY}, "spec.match.kind"),
        (STATUS_RULES, {"match": {"kind": "Secret"}, **READY}, "spec.match.kind"),
        (STATUS_RULES, {"match": {"apiGroup": "apps/v1", "kind": "Deployment"}, **READY}, "spec.match.apiGroup"),
        (STATUS_RULES, {"match": {"apiGroup": "networking.k8s.io", "kind": "Ingress"}, **READY}, "spec.conditions"),
        (
            STATUS_RULES,
            {"match": {"kind": "Service"}, "status": {"loadbalancer": {"a": 1}}},
            "spec.status.loadbalancer",
        ),
        (STATUS_RULES, {"match": {"kind": "Service"}, "status": {"loadBalancer": 1}}, "spec.status"),
        (STATUS_RULES, {"match": OF_CERTIFICATES, "status": {"a": ["$(NAMES)"]}}, "spec.status.a[0]"),
    ],
)
async def test_a_bad_rule_is_refused_by_its_field(kind, spec, field):
    async with running_cluster(controllers="") as cluster:
        with pytest.raises(ApiError) as refusal:
            await rule(cluster, kind=kind, **spec)
        assert field in refusal.value.message and refusal.value.code in (400, 422)
