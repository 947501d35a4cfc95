import asyncio
from contextlib import suppress
from random import Random

import pytest

from hushkube.api.kinds import (
    CONTROLLER_REVISIONS,
    DAEMON_SETS,
    DEPLOYMENTS,
    ENDPOINT_SLICES,
    ENDPOINTS,
    JOBS,
    NODES,
    POD_DISRUPTION_BUDGETS,
    PODS,
    REPLICA_SETS,
    RESOURCE_QUOTAS,
    SERVICES,
    STATEFUL_SETS,
)
from hushkube.api.objects import (
    labels_of,
)
from hushkube.api.status import AlreadyExists, Conflict, NotFound
from tests.rigs.workloads import (
    claim,
    job,
    names,
    running_shop,
    template,
    workload,
)

OWNERS = {
    DEPLOYMENTS: workload(3),
    STATEFUL_SETS: workload(2, name="db", volumeClaimTemplates=[claim("data")]),
    DAEMON_SETS: workload(name="agent"),
    JOBS: job(completions=30, parallelism=2, backoffLimit=1000, hollow={"run-time": 1}),
    SERVICES: {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}},
    POD_DISRUPTION_BUDGETS: {
        "metadata": {"name": "web"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    },
    RESOURCE_QUOTAS: {"metadata": {"name": "all"}, "spec": {"hard": {"pods": "500"}}},
}
DEPENDENTS = (PODS, PODS, PODS, REPLICA_SETS, CONTROLLER_REVISIONS, ENDPOINTS, ENDPOINT_SLICES)


async def make(shop, kind):
    body = OWNERS[kind]
    await shop.client.create(kind, {**body, "metadata": {**body["metadata"], "namespace": "shop"}})


async def meddle(shop, random):
    """Do one of the things that users do, without waiting for what follows."""
    kind = random.choice([*OWNERS])
    client = shop.client
    name = OWNERS[kind]["metadata"]["name"]
    match random.choice(["scale", "roll", "remove", "remove", "relabel", "remake", "cordon"]):
        case "scale" if kind in (DEPLOYMENTS, STATEFUL_SETS):
            await client.patch(kind, "shop", name, {"spec": {"replicas": random.randrange(6)}})
        case "roll" if kind in (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS):
            await client.patch(
                kind, "shop", name, {"spec": {"template": template(name, f"shop:{random.randrange(3)}")}}
            )
        case "remove" if found := names(shop.all(dependent := random.choice(DEPENDENTS))):
            await client.delete(dependent, "shop", random.choice(found))
        case "relabel" if found := names(each for each in shop.all(PODS) if labels_of(each)["app"] != "db"):
            await client.patch(PODS, "shop", random.choice(found), {"metadata": {"labels": {"app": "debug"}}})
        case "remake":
            await client.delete(
                kind, "shop", name, {"propagationPolicy": random.choice(["Background", "Foreground", "Orphan"])}
            )
            await make(shop, kind)
        case "cordon":
            await client.patch(NODES, "", "hollow-0", {"spec": {"unschedulable": random.random() < 0.5}})


@pytest.mark.virtual_time
@pytest.mark.parametrize("seed", range(8))
async def test_after_any_meddling_all_is_put_right_without_a_resync(seed):
    """A restart works everything out afresh, so it would write whatever a lost change had left undone."""
    async with running_shop(hollow_nodes=3, seed=seed) as shop:
        random = Random(seed)
        for _ in range(150):
            with suppress(AlreadyExists, Conflict, NotFound):
                await meddle(shop, random)
                await make(shop, random.choice([*OWNERS]))
            await asyncio.sleep(random.choice([0, 0, 0.01, 0.5]))
        await shop.set(NODES, "hollow-0", unschedulable=False)
        await shop.wait(60)
        for kind in OWNERS:
            with suppress(AlreadyExists):
                await make(shop, kind)
        await shop.wait(2000)
        for kind in (DEPLOYMENTS, STATEFUL_SETS):
            (owner,) = shop.all(kind)
            counts = {owner["status"].get(field, 0) for field in ("replicas", "updatedReplicas", "availableReplicas")}
            assert counts == {owner["spec"]["replicas"]}, owner
        assert shop.status(DAEMON_SETS, "agent")["updatedNumberScheduled"] == 3
        assert shop.status(JOBS, "work")["succeeded"] == 30
        before = {kind: shop.all(kind) for kind in (*OWNERS, *DEPENDENTS)}
        await shop.cluster.restart()
        await shop.wait(60)
        assert {kind: shop.all(kind) for kind in before} == before
