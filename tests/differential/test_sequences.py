"""Seeded sequences of patches and applies by several managers. The objects must stay equal, `managedFields` too."""

import random

import pytest

from hushkube.api.kinds import DEPLOYMENTS, PODS, SERVICES, Kind
from hushkube.api.strategy import PatchType
from tests.api.samples import NAMESPACE, NOW, WIDGETS, changed
from tests.differential.pair import TABLE

GADGETS = Kind("sequences.test", "v1", "widgets", "Widget")
STEPS = 40


def some(rng, items):
    return rng.sample(list(items), rng.randint(0, len(items)))


def some_fields(rng, **fields):
    return {name: fields[name] for name in some(rng, fields)}


def metadata(rng):
    labels = {key: rng.choice("xy") for key in some(rng, "abc") or "a"}
    return some_fields(rng, labels=labels, finalizers=some(rng, ["a.test/a", "a.test/b", "a.test/c"]))


def container(rng, name):
    env = [{"name": key, "value": rng.choice("xy")} for key in some(rng, "ABC")]
    ports = [{"containerPort": number} for number in some(rng, (80, 81))]
    resources = {"limits": {"cpu": rng.choice(["1", "2"])}}
    optional = some_fields(rng, env=env, ports=ports, args=[rng.choice("ab")], resources=resources)
    return {"name": name, "image": rng.choice(["shop:1", "shop:1", "shop:2"]), **optional}


def deployment(rng):
    pod = {"containers": [container(rng, name) for name in some(rng, "abc") or "a"]}
    pod |= some_fields(rng, nodeSelector={rng.choice("ab"): "x"})
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": {"metadata": {"labels": {"app": "a"}}, "spec": pod}}
    return {"spec": spec | some_fields(rng, replicas=rng.randint(0, 2), minReadySeconds=rng.randint(1, 2))}


def service(rng):
    ports = [{"name": f"p{number}", "port": number} for number in some(rng, (80, 81, 82)) or (80,)]
    kind = rng.choice(["ClusterIP", "NodePort", "LoadBalancer"])
    return {"spec": {"ports": ports} | some_fields(rng, type=kind, selector={rng.choice("ab"): "x"})}


def gadget(rng):
    """The maps and lists are always there: upstream turns one that an apply empties into null, and refuses that."""
    spec = {
        "size": rng.randint(1, 2),
        "ports": [{"name": name, **some_fields(rng, number=rng.randint(1, 2))} for name in some(rng, "abc") or "a"],
        "tags": some(rng, "abc") or ["a"],
        "weights": {rng.choice("ab"): rng.randint(0, 1)},
        "extra": {"inner": {rng.choice("ab"): [rng.randint(0, 1)]}},
    }
    optional = some_fields(rng, colour=rng.choice(["red", "blue"]), source={rng.choice(["file", "url"]): "a"})
    return {"spec": spec | optional, "status": {"size": rng.randint(1, 2)}}


def pod_status(rng):
    times = {"startedAt": NOW, "finishedAt": NOW}
    ended = {"terminated": {"exitCode": rng.randint(0, 1), **times}}
    states = [{"running": {"startedAt": NOW}}, {"waiting": {"reason": "Pulling"}}, ended]
    usual = {"restartCount": 1, "image": "a", "imageID": "a", "lastState": {}}

    def statuses(names):
        return [{"name": name, "state": rng.choice(states), "ready": rng.random() < 0.5, **usual} for name in names]

    conditions = [
        {"type": kind, "status": rng.choice(["True", "False"])} for kind in some(rng, ["Ready", "Initialized"])
    ]
    parts = {"containerStatuses": statuses("ab"), "initContainerStatuses": statuses("i"), "conditions": conditions}
    return {"status": some_fields(rng, phase=rng.choice(["Running", "Failed"]), message=rng.choice("xy"), **parts)}


def with_directives(rng, patch):
    pod = patch["spec"].get("template", {}).get("spec")
    if pod and rng.random() < 0.3:
        pod["containers"].append(
            {"name": rng.choice("def"), "$patch": "delete"} if rng.random() < 0.5 else {"$patch": "replace"}
        )
    elif pod and rng.random() < 0.5:
        pod["$setElementOrder/containers"] = [{"name": each["name"]} for each in pod["containers"]]
    if "finalizers" not in patch["metadata"]:
        patch["metadata"]["$deleteFromPrimitiveList/finalizers"] = ["a.test/a"]
    return patch


def run(pair, kind, name, seed, make, subresources=("",)):
    rng = random.Random(seed)
    for step in range(STEPS):
        how = rng.choice([PatchType.APPLY] * 4 + [PatchType.MERGE, PatchType.STRATEGIC]) if step else PatchType.APPLY
        body = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": {"name": name, **metadata(rng)},
            **make(rng),
        }
        query = {"fieldManager": rng.choice(["one", "two", "three"])}
        if how is PatchType.APPLY:
            query["force"] = rng.choice(["true", "false"])
        elif how is PatchType.STRATEGIC and "spec" in body:
            body = with_directives(rng, body)
        path = kind.path(NAMESPACE, name, rng.choice(subresources if step else subresources[:1]))
        lines = pair.differences("PATCH", path, body, {"Content-Type": how}, **query)
        lines += pair.differences("GET", kind.path(NAMESPACE, name), headers={"Accept": TABLE}, includeObject="None")
        assert not lines, "\n".join([f"step {step}: {how} {path} {query} {body}", *lines])


@pytest.mark.parametrize("seed", range(6))
def test_a_deployment(pair, seed):
    run(pair, DEPLOYMENTS, f"sequence-{seed}", seed, deployment)


@pytest.mark.parametrize("seed", range(4))
def test_a_service(pair, seed):
    run(pair, SERVICES, f"sequence-{seed}", seed, service)


@pytest.mark.parametrize("seed", range(4))
def test_a_pods_status(pair, seed):
    spec = {"containers": [{"name": n, "image": "a"} for n in "ab"], "initContainers": [{"name": "i", "image": "a"}]}
    assert not pair.differences("POST", PODS.path(NAMESPACE), {"metadata": {"name": f"sequence-{seed}"}, "spec": spec})
    run(pair, PODS, f"sequence-{seed}", seed, pod_status, ["status"])


@pytest.mark.parametrize("seed", range(6))
def test_a_custom_resource(pair, seed):
    definition = changed(changed(WIDGETS, "metadata.name", GADGETS.resource), "spec.group", GADGETS.group)
    pair.define(definition, GADGETS.path(NAMESPACE))
    run(pair, GADGETS, f"sequence-{seed}", seed, gadget, ["", "", "", "status"])
