"""What a node may write, beyond which objects it reaches."""

import pytest

from hushkube.api import kinds as k
from hushkube.api.status import Forbidden
from hushkube.api.strategy import PatchType
from hushkube.auth.identity import AUTHENTICATED, NODES, Access, User
from hushkube.registry.call import Call
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster

NODE = User("system:node:n1", (NODES, AUTHENTICATED))
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}, "volumeName": "disk"}


BALANCER = {"type": "LoadBalancer", "ports": [{"port": 80}]}


def ingress(mode, count=1, **more):
    return {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7", "ipMode": mode, **more}] * count}}}


@pytest.mark.parametrize(
    ("kind", "body", "allowed", "refused"),
    [
        (k.SERVICES, BALANCER, ingress("Proxy"), ingress("VIP")),
        (k.SERVICES, BALANCER, ingress("Proxy"), ingress("Proxy", hostname="shop.test")),
        (k.SERVICES, BALANCER, ingress("Proxy", ports=[{"port": 30080, "protocol": "TCP"}]), ingress("VIP")),
        (k.SERVICES, BALANCER, ingress("Proxy", 0), ingress("Proxy", 2)),
        (k.SERVICES, BALANCER, {}, {"metadata": {"labels": {"a": "b"}}}),
        (
            k.PERSISTENT_VOLUME_CLAIMS,
            CLAIM,
            {"status": {"capacity": {"storage": "2Mi"}}},
            {"status": {"phase": "Lost"}},
        ),
        (k.PODS, pod("", nodeName="n1")["spec"], {"status": {"message": "hi"}}, {"metadata": {"labels": {"a": "b"}}}),
    ],
)
async def test_through_a_status_a_node_changes_only_its_own_part(kind, body, allowed, refused):
    async with running_cluster("") as cluster:
        await cluster.client.create(kind, {**named("one"), "spec": body})
        call = Call(NODE, kind, "default", "one", "status")
        await cluster.registry.writes.patch(call, allowed, PatchType.MERGE)
        with pytest.raises(Forbidden, match='node "n1"'):
            await cluster.registry.writes.patch(call, refused, PatchType.MERGE)


async def test_a_node_leaves_alone_the_services_that_are_not_for_nodes_to_publish():
    async with running_cluster("") as cluster:
        specs = {"open": {}, "inner": {"type": "ClusterIP"}, "classed": {"loadBalancerClass": "shop.test/own"}}
        for name, spec in specs.items():
            await cluster.client.create(k.SERVICES, {**named(name), "spec": BALANCER | spec})
        patches = (Access.to("patch", k.SERVICES, "default", name, "status") for name in specs)
        assert [cluster.registry.authorizer.allows(NODE, access) for access in patches] == [True, False, False]
        await cluster.client.patch(k.SERVICES, "default", "open", ingress("VIP"), subresource="status")
        call = Call(NODE, k.SERVICES, "default", "open", "status")
        with pytest.raises(Forbidden, match="cannot replace the address"):
            await cluster.registry.writes.patch(call, ingress("Proxy"), PatchType.MERGE)


async def test_a_mirror_pod_is_owned_by_its_node_and_opens_the_way_to_no_secret():
    async with running_cluster("") as cluster:
        uid = (await cluster.client.create(k.NODES, named("n1", "")))["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": "n1", "uid": uid, "controller": True}

        async def create(owners, **spec):
            metadata = named("one", annotations={"kubernetes.io/config.mirror": "x"}, ownerReferences=owners)
            await cluster.registry.post(Call(NODE, k.PODS, "default"), pod("", nodeName="n1", **spec) | metadata)

        driven = {"name": "v", "csi": {"driver": "shop.test", "nodePublishSecretRef": {"name": "key"}}}
        for owners, spec in (([], {}), ([owner | {"uid": "other"}], {}), ([owner], {"volumes": [driven]})):
            with pytest.raises(Forbidden):
                await create(owners, **spec)
        await create([owner])


async def test_a_node_gets_tokens_only_for_the_audiences_that_its_pod_names():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        volume = {"name": "v", "projected": {"sources": [{"serviceAccountToken": {"audience": "vault", "path": "t"}}]}}
        made = await cluster.client.create(
            k.PODS, pod("one", nodeName="n1", serviceAccountName="robot", volumes=[volume])
        )
        bound = {"kind": "Pod", "name": "one", "uid": made["metadata"]["uid"]}
        call = Call(NODE, k.SERVICE_ACCOUNTS, "default", "robot", "token")
        assert await cluster.registry.post(call, {"spec": {"boundObjectRef": bound, "audiences": ["vault"]}})
        with pytest.raises(Forbidden, match='audience "bank"'):
            await cluster.registry.post(call, {"spec": {"boundObjectRef": bound, "audiences": ["bank"]}})


async def test_a_node_reads_the_secret_of_a_claimed_volume_and_lists_only_routed_nodes():
    async with running_cluster("") as cluster:
        csi = {"driver": "shop.test", "volumeHandle": "1", "nodeStageSecretRef": {"namespace": "vault", "name": "key"}}
        volume = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "csi": csi,
            "claimRef": named("c")["metadata"],
        }
        await cluster.client.create(k.PERSISTENT_VOLUMES, {**named("disk", ""), "spec": volume})
        await cluster.client.create(k.PERSISTENT_VOLUME_CLAIMS, {**named("c"), "spec": CLAIM})
        may = cluster.registry.authorizer.allows
        read = Access.to("get", k.SECRETS, "vault", "key")
        assert not may(NODE, read)
        volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]
        await cluster.client.create(k.PODS, pod("one", nodeName="n1", volumes=volumes))
        assert may(NODE, read)
        lists = (Access("list", "", "nodes", labels=labels) for labels in ("hushkube.io/pod-subnet", "other", ""))
        assert [may(NODE, access) for access in lists] == [True, False, False]


@pytest.mark.parametrize(
    ("allowed", "refused"),
    [
        ({"allocatedResources": {"storage": "2Mi"}}, {"status": {"accessModes": ["ReadWriteMany"]}}),
        ({"allocatedResourceStatuses": {"storage": "NodeResizeInProgress"}}, {"metadata": {"labels": {"a": "b"}}}),
        ({"conditions": [{"type": "Resizing", "status": "True"}]}, {"metadata": {"finalizers": None}}),
    ],
)
async def test_of_a_claim_a_node_changes_only_what_resizing_needs(allowed, refused):
    async with running_cluster("") as cluster:
        await cluster.client.create(k.PERSISTENT_VOLUME_CLAIMS, {**named("one"), "spec": CLAIM})
        call = Call(NODE, k.PERSISTENT_VOLUME_CLAIMS, "default", "one", "status")
        written = await cluster.registry.writes.patch(call, {"status": allowed}, PatchType.MERGE)
        assert allowed.keys() <= written.obj["status"].keys()
        with pytest.raises(Forbidden, match="can only update the size and the conditions"):
            await cluster.registry.writes.patch(call, refused, PatchType.MERGE)


async def test_a_node_cannot_reach_a_claim_by_naming_it_in_a_pod():
    async with running_cluster("") as cluster:
        devices = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
        await cluster.client.create(k.PODS, pod("one", nodeName="n1", resourceClaims=devices))
        patch = {"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "theirs"}]}}
        with pytest.raises(Forbidden, match="cannot update resourceClaimStatuses"):
            await cluster.registry.writes.patch(Call(NODE, k.PODS, "default", "one", "status"), patch, PatchType.MERGE)
        volumes = [{"name": "disk", "persistentVolumeClaim": {"claimName": "theirs"}}]
        metadata = named("two", annotations={"kubernetes.io/config.mirror": "x"})
        for spec in ({"volumes": volumes}, {"resourceClaims": devices}):
            with pytest.raises(Forbidden, match="cannot create pods that refer to"):
                await cluster.registry.post(Call(NODE, k.PODS, "default"), pod("", nodeName="n1", **spec) | metadata)
