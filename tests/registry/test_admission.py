import asyncio

import pytest

from hushkube.api import kinds as k
from hushkube.api.status import Forbidden, InternalError, Invalid
from hushkube.auth.identity import ADMIN
from hushkube.registry.call import ABANDONED_SECONDS, Attributes, Call
from hushkube.registry.settings import ApiSettings
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time


def service(name, **spec):
    return {**named(name), "spec": {"ports": [{"port": 80}], **spec}}


def sized(name, **resources):
    return pod(name, container={"resources": resources})


async def test_a_pod_gets_its_accounts_token_and_pull_secrets():
    async with running_cluster("") as cluster:
        with pytest.raises(Forbidden, match='serviceaccount "robot" not found'):
            await cluster.client.create(k.PODS, pod("a", serviceAccountName="robot"))
        account = {**named("robot"), "imagePullSecrets": [{"name": "s"}], "automountServiceAccountToken": False}
        await cluster.client.create(k.SERVICE_ACCOUNTS, account)
        quiet = (await cluster.client.create(k.PODS, pod("a", serviceAccountName="robot")))["spec"]
        asking = await cluster.client.create(
            k.PODS, pod("b", serviceAccountName="robot", automountServiceAccountToken=True)
        )
        assert quiet["imagePullSecrets"] == [{"name": "s"}] and "volumes" not in quiet
        assert asking["spec"]["volumes"][0]["name"] == asking["spec"]["containers"][0]["volumeMounts"][0]["name"]


async def test_a_pod_tolerates_a_lost_node_for_the_eviction_delay_unless_it_says_otherwise():
    async with running_cluster("", registry=ApiSettings(eviction_delay=7)) as cluster:
        own = {"key": "node.kubernetes.io/unreachable", "operator": "Exists"}
        made = await cluster.client.create(k.PODS, pod("a", tolerations=[own]))
        assert [(t["key"].rpartition("/")[2], t.get("tolerationSeconds")) for t in made["spec"]["tolerations"]] == [
            ("unreachable", None),
            ("not-ready", 7),
        ]


async def test_priority_comes_from_the_class_or_the_default_one():
    async with running_cluster("") as cluster:
        client = cluster.client
        await client.create(k.PRIORITY_CLASSES, {**named("usual", ""), "value": 5, "globalDefault": True})
        spec = (await client.create(k.PODS, pod("a")))["spec"]
        assert (spec["priorityClassName"], spec["priority"]) == ("usual", 5)
        for kind, body in (
            (k.PODS, pod("b", priority=9)),
            (k.PODS, pod("b", priorityClassName="absent")),
            (k.PRIORITY_CLASSES, {**named("second", ""), "value": 1, "globalDefault": True}),
        ):
            with pytest.raises(Forbidden):
                await client.create(kind, body)


async def test_a_limit_range_gives_defaults_and_bounds():
    async with running_cluster("") as cluster:
        item = {"type": "Container", "max": {"cpu": "1"}, "min": {"cpu": "100m"}, "defaultRequest": {"cpu": "500m"}}
        await cluster.client.create(
            k.LIMIT_RANGES, {**named("l"), "spec": {"limits": [item | {"maxLimitRequestRatio": {"cpu": "4"}}]}}
        )
        made = await cluster.client.create(k.PODS, pod("a"))
        assert made["spec"]["containers"][0]["resources"] == {"limits": {"cpu": "1"}, "requests": {"cpu": "500m"}}
        for resources, why in (
            ({"limits": {"cpu": "2"}}, "maximum cpu usage per Container is 1, but limit is 2"),
            ({"limits": {"cpu": "50m"}}, "minimum cpu usage per Container is 100m, but request is 50m"),
            ({"requests": {"cpu": "200m"}}, "provided ratio is 5.0"),
        ):
            with pytest.raises(Forbidden, match=why):
                await cluster.client.create(k.PODS, sized("b", **resources))


async def test_a_quota_holds_under_simultaneous_creates_and_frees_what_has_finished():
    async with running_cluster("") as cluster:
        client = cluster.client
        await client.create(k.RESOURCE_QUOTAS, {**named("q"), "spec": {"hard": {"requests.cpu": "1"}}})
        with pytest.raises(Forbidden, match=r"must specify requests\.cpu for: app"):
            await client.create(k.PODS, pod("silent"))
        creates = (client.create(k.PODS, sized(f"p{n}", requests={"cpu": "250m"})) for n in range(20))
        refusals = [
            outcome
            for outcome in await asyncio.gather(*creates, return_exceptions=True)
            if isinstance(outcome, Forbidden)
        ]
        assert len(refusals) == 16
        assert refusals[0].message.endswith(
            "requested: requests.cpu=250m, used: requests.cpu=1, limited: requests.cpu=1"
        )
        await client.patch(k.PODS, "default", "p0", {"status": {"phase": "Succeeded"}}, subresource="status")
        await client.create(k.PODS, sized("next", requests={"cpu": "250m"}))


async def test_addresses_are_distinct_until_the_range_is_full_also_after_a_restart():
    async with running_cluster("", registry=ApiSettings(service_range="10.96.0.0/28")) as cluster:
        made = await asyncio.gather(*(cluster.client.create(k.SERVICES, service(f"s{n}")) for n in range(13)))
        assert {obj["spec"]["clusterIP"] for obj in made} == {f"10.96.0.{n}" for n in range(2, 15)}
        await cluster.restart()
        with pytest.raises(InternalError, match="is full"):
            await cluster.client.create(k.SERVICES, service("more"))
        await cluster.client.delete(k.SERVICES, "default", "s3")
        assert (await cluster.client.create(k.SERVICES, service("more")))["spec"]["clusterIP"] == made[3]["spec"][
            "clusterIP"
        ]


async def test_a_node_port_is_kept_by_an_update_and_given_back_with_the_type():
    async with running_cluster("") as cluster:
        client = cluster.client
        ports = (await client.create(k.SERVICES, service("a", type="NodePort")))["spec"]["ports"]
        assert (await client.update(k.SERVICES, service("a", type="NodePort")))["spec"]["ports"] == ports
        for wanted in (ports, [{"port": 80, "nodePort": 80}]):
            with pytest.raises(Invalid, match=r"spec\.ports\[0\]\.nodePort"):
                await client.create(k.SERVICES, service("b", type="NodePort", ports=wanted))
        await client.patch(k.SERVICES, "default", "a", {"spec": {"type": "ClusterIP"}})
        await client.create(k.SERVICES, service("b", type="NodePort", ports=ports))


async def test_what_is_reserved_for_a_write_whose_client_has_left_is_kept_while_it_may_still_land():
    released = []
    attributes = Attributes(Call(ADMIN, k.SERVICES), "CREATE", None, releases=[lambda: released.append("port")])
    with pytest.raises(asyncio.CancelledError), attributes:
        raise asyncio.CancelledError
    await asyncio.sleep(ABANDONED_SECONDS - 1)
    assert released == []
    await asyncio.sleep(2)
    assert released == ["port"]
