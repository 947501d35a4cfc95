import asyncio
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushkube.api.kinds import (
    NODES,
    PODS,
)
from hushkube.api.objects import (
    is_deleting,
    labels_of,
)
from hushkube.api.values.quantity import milli
from hushkube.scheduler import scores
from tests.rigs.virtual_time import VirtualLoop
from tests.rigs.workloads import (
    HOSTNAME,
    REQUIRED,
    ZONE,
    names,
    node,
    pod,
    pod_rule,
    running_shop,
)

PRIORITIES = ("", "", "system-cluster-critical")


def random_pod(name, random):
    extra = random.choice(
        [
            {},
            {},
            {"affinity": pod_rule("podAntiAffinity", key=random.choice([HOSTNAME, ZONE]))},
            {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}},
            {"nodeSelector": {ZONE: "east"}},
            {"initContainers": [{"name": "init", "image": "shop:1", "resources": {"requests": {"cpu": "1500m"}}}]},
        ]
    )
    cpu = random.choice(["100m", "700m", "1"])
    app = random.choice(["web", "db"])
    return pod(name, app, cpu=cpu, priorityClassName=random.choice(PRIORITIES), **extra)


def cpu_of(one):
    containers = [*one["spec"]["containers"], *one["spec"].get("initContainers", ())]
    return max(milli(each["resources"]["requests"]["cpu"]) for each in containers)


def faults(pods, nodes):
    """What is wrong with a placement, worked out the slow and plain way."""
    found = []
    for name, host in nodes.items():
        here = [each for each in pods if each["spec"].get("nodeName") == name]
        room = host["status"]["allocatable"]
        if sum(map(cpu_of, here)) > milli(room["cpu"]) or len(here) > int(room["pods"]):
            found.append(f"{name} is overcommitted")
        if sum("ports" in each["spec"]["containers"][0] for each in here) > 1:
            found.append(f"{name} has a port twice")
        for each in here:
            if not each["spec"].get("nodeSelector", {}).items() <= labels_of(host).items():
                found.append(f"{name} is not selected")
            if "affinity" in each["spec"]:
                key = each["spec"]["affinity"]["podAntiAffinity"][REQUIRED][0]["topologyKey"]
                near = [other for other in nodes if labels_of(nodes[other])[key] == labels_of(host)[key]]
                rivals = (other for other in pods if other is not each and labels_of(other)["app"] == "web")
                found += [f"{name} has a rival nearby" for other in rivals if other["spec"].get("nodeName") in near]
    return found


async def churn(random):
    async with running_shop("scheduler,serviceaccount,nodelifecycle") as shop:
        nodes = {}
        seen = shop.watch(PODS, lambda pods: faults(pods, nodes))
        for step in range(60):
            roll = random.random()
            pods = names(shop.all(PODS))
            if roll < 0.1:
                zone = {ZONE: random.choice(["east", "west"])}
                nodes[f"n{step}"] = node(f"n{step}", random.choice("124"), zone, random.choice("239"))
                await shop.client.create(NODES, nodes[f"n{step}"])
            elif roll < 0.3 and pods:
                await shop.client.delete(PODS, "shop", random.choice(pods), {"gracePeriodSeconds": 0})
            elif roll < 0.32:
                await shop.cluster.restart()
                assert not any(seen)
                seen = shop.watch(PODS, lambda pods: faults(pods, nodes))
            else:
                body = random_pod(f"p{step}", random)
                await shop.client.create(PODS, {**body, "metadata": {**body["metadata"], "namespace": "shop"}})
            await asyncio.sleep(random.choice([0, 0, 0.01]))
        await shop.wait()
        while terminating := names(filter(is_deleting, shop.all(PODS))):
            await shop.delete(PODS, terminating[0], gracePeriodSeconds=0)
        assert not any(seen)
        for waiting in (each for each in shop.all(PODS) if "nodeName" not in each["spec"]):
            for name in nodes:
                moved = {**waiting, "spec": {**waiting["spec"], "nodeName": name}}
                assert faults([*shop.all(PODS), moved], nodes), f"{waiting['metadata']['name']} would fit on {name}"


@settings(max_examples=5)
@given(st.integers(0, 2**32))
def test_the_same_holds_when_nodes_are_ranked_over_several_turns(seed):
    with pytest.MonkeyPatch.context() as patch, asyncio.Runner(loop_factory=VirtualLoop) as runner:
        patch.setattr(scores, "NODES_PER_TURN", 1)
        runner.run(churn(Random(seed)))


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_no_node_is_ever_overcommitted_and_no_pod_that_fits_is_left_waiting(seed):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(churn(Random(seed)))
