import pytest

from hushkube.api.semantics.fit import Usage, demand_of, misfit, selects_node, tolerates
from tests.rigs.workloads import REQUIRED, node, pod


def asking(cpu, **more):
    return {"name": "init", "resources": {"requests": {"cpu": cpu}}, **more}


def listening(**port):
    return pod("p", container={"ports": [{"containerPort": 80, "hostPort": 80, **port}]})


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({}, 1000),
        ({"initContainers": [asking("500m"), asking("3")]}, 3000),
        ({"initContainers": [asking("500m", restartPolicy="Always")]}, 1500),
        ({"initContainers": [asking("500m", restartPolicy="Always"), asking("3")]}, 3500),
        ({"initContainers": [asking("3"), asking("500m", restartPolicy="Always")]}, 3000),
        ({"overhead": {"cpu": "10m"}}, 1010),
        ({"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "10m"}}, 2010),
    ],
)
def test_a_pod_demands_its_peak(spec, cpu):
    assert dict(demand_of(pod("p", cpu="1", **spec)).requests) == {"pods": 1, "cpu": cpu}


@pytest.mark.parametrize(
    ("there", "new", "reason"),
    [
        (pod("p", cpu="3"), pod("q", cpu="1"), None),
        (pod("p", cpu="3"), pod("q", cpu="1001m"), "OutOfcpu"),
        (pod("p"), pod("q", nodeSelector={"disk": "ssd"}), "NodeAffinity"),
        (listening(), listening(hostIP="127.0.0.1"), "NodePorts"),
        (listening(), listening(protocol="UDP"), None),
        (listening(hostIP="127.0.0.2"), listening(hostIP="127.0.0.1"), None),
    ],
)
def test_a_node_refuses_in_the_kubelets_words_until_the_other_pod_leaves(there, new, reason):
    usage = Usage()
    usage.add(demand_of(there))
    found = misfit(new, demand_of(new), node("a"), usage)
    assert (found and found.reason) == reason
    usage.remove(demand_of(there))
    assert (misfit(new, demand_of(new), node("a"), usage) is None) == (reason != "NodeAffinity")


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([{}], False),
        ([{}, {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]}], True),
        ([{"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["a"]}]}], False),
    ],
)
def test_one_term_of_a_node_affinity_is_enough(terms, expected):
    spec = {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}
    assert selects_node(spec, node("a", labels={"cores": "8"})) == expected


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "team", "value": "data"}, True),
        ({"key": "team"}, False),
        ({"key": "team", "operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_tolerations(toleration, expected):
    assert tolerates(toleration, {"key": "team", "value": "data", "effect": "NoSchedule"}) == expected
