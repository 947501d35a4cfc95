import pytest

from hushkube.node.pods.environment import pod_field, resource_field

RESOURCES = {"requests": {"cpu": "250m", "memory": "1500Ki"}, "limits": {"cpu": "1500m"}}
POD = {
    "metadata": {"name": "a", "annotations": {"z": 'two\n"lines"', "a.b/c": "1"}},
    "spec": {"nodeName": "n", "containers": [{"name": "main", "resources": RESOURCES}]},
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("spec.nodeName", "n"),
        ("spec.serviceAccountName", ""),
        ("metadata.annotations['a.b/c']", "1"),
        ("metadata.labels['absent']", ""),
        ("metadata.annotations", 'a.b/c="1"\nz="two\\n\\"lines\\""'),
        ("status.podIPs", "10.0.0.2"),
        ("status.hostIP", "10.0.0.1"),
    ],
)
def test_the_downward_api_reads_the_pod(path, expected):
    assert pod_field(POD, path, {"podIP": "10.0.0.2", "hostIP": "10.0.0.1"}) == expected


@pytest.mark.parametrize(
    ("resource", "divisor", "expected"),
    [
        ("limits.cpu", "0", "2"),
        ("requests.cpu", "1m", "250"),
        ("requests.memory", "1Mi", "2"),
        ("limits.memory", "1Gi", "8"),
        ("requests.ephemeral-storage", "1", "0"),
    ],
)
def test_resources_round_up_and_no_limit_means_the_node(resource, divisor, expected):
    assert resource_field(POD, {"resource": resource, "divisor": divisor}, "main", {"memory": "8Gi"}) == expected
