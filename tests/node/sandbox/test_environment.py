from types import SimpleNamespace

import pytest

from hushkube.node.sandbox.environment import pod_field, resource_field, variables_of
from hushkube.node.sandbox.expansion import CommandSize
from hushkube.node.sandbox.protocol import Blocked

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


def test_a_resource_of_another_container_is_read_if_the_pod_has_it():
    assert resource_field(POD, {"containerName": "main", "resource": "limits.cpu"}, "other", {}) == "2"
    with pytest.raises(Blocked, match='names the container "absent"'):
        resource_field(POD, {"containerName": "absent", "resource": "limits.cpu"}, "main", {})


def variables(**fields):
    """Of a container whose pod has a ConfigMap and a Secret, both named `there`."""
    data = {"ConfigMap": {"k": "plain"}, "Secret": {"k": "Yf9i"}}
    handle = SimpleNamespace(
        pod={"metadata": {"namespace": "ns"}},
        source=lambda source: {"data": data[source[0].name]} if source[1] == "there" else None,
    )
    return variables_of({"name": "main", **fields}, handle, {}, CommandSize())


def from_key(field, name, key, **options):
    return variables(env=[{"name": "V", "valueFrom": {field: {"name": name, "key": key, **options}}}])


def test_a_key_gives_its_value_with_every_byte():
    assert from_key("configMapKeyRef", "there", "k") == {"V": "plain"}
    assert from_key("secretKeyRef", "there", "k")["V"].encode(errors="surrogateescape") == b"a\xffb"


@pytest.mark.parametrize("field", ["configMapKeyRef", "secretKeyRef"])
@pytest.mark.parametrize(("name", "key", "why"), [("there", "no", "couldn't find key no in"), ("no", "k", "not found")])
def test_a_missing_key_or_source_blocks_unless_it_is_optional(field, name, key, why):
    assert from_key(field, name, key, optional=True) == {}
    with pytest.raises(Blocked, match=why):
        from_key(field, name, key)


def test_whole_sources_take_their_prefix_and_give_way_to_env():
    sources = [{"configMapRef": {"name": "there"}, "prefix": prefix} for prefix in ("", "p.")]
    assert variables(envFrom=sources, env=[{"name": "k", "value": "$(k)!"}]) == {"k": "plain!", "p.k": "plain"}
