"""Devices and their claims are accepted, refused and defaulted as upstream does it."""

import pytest

from hushkube.api.kinds import DEVICE_CLASSES, NAMESPACES, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS, RESOURCE_SLICES
from tests.differential.pair import MERGE
from tests.rigs.devices import (
    DRIVER,
    claim_template,
    device,
    device_class,
    gpus,
    request,
    resource_claim,
    resource_slice,
    selecting,
    wanting,
)

OWN = f"device.attributes['{DRIVER}']"
LOOP = "device.attributes.all(a, device.attributes[a].all(b, {}))"
EXPRESSIONS = {
    "device.driver == 'a'": True,
    f"{OWN}.fast": True,
    f"{OWN}.model.startsWith('a') && {OWN}.model.matches('^a+$') && {OWN}['model'].contains('b')": True,
    f"{OWN}.firmware.isGreaterThan(semver('1.0.0'))": True,
    f"device.capacity['{DRIVER}'].memory.compareTo(quantity('1Gi')) >= 0": True,
    f"cel.bind(own, {OWN}, own.model.contains('a') && has(own.fast))": True,
    f"{OWN}.?model.orValue('') == 'a'": True,
    LOOP.format("b.contains(a)"): True,
    LOOP.format(LOOP.format("true")): False,
    f"cel.bind(own, {OWN}, own.all(name, name.contains('a')))": True,
    "device.attributes.some.model.contains('a')": False,
    "": False,
    "device.driver ==": False,
    "device.driver": False,
    "device.name == 'a'": False,
    "device.allowMultipleAllocations": False,
    f"device.capacity['{DRIVER}'].memory > 1": False,
    "cel.bind(1, 2, true)": False,
    "[2, 1].sort() == [1, 2]": False,
    "true" + " " * 10240: False,
}
OPAQUE = {"opaque": {"driver": DRIVER, "parameters": {"mode": "shared"}}}
EITHER = {"name": "gpu", "firstAvailable": [{"name": "big", **wanting(count=2)}, {"name": "small", **wanting()}]}
CLAIMS = [
    resource_claim("a", request(allocationMode="All")),
    resource_claim("a", request(allocationMode="All", count=1)),
    resource_claim("a", request(count=-1)),
    resource_claim("a", request(adminAccess=True)),
    resource_claim("a", request(selectors=[{}])),
    resource_claim("a", request(*["true"] * 33)),
    resource_claim("a", *(request(name=f"gpu-{number}") for number in range(33))),
    resource_claim("a", EITHER, constraints=[{"matchAttribute": "a.test/numa", "requests": ["gpu", "gpu/big"]}]),
    resource_claim("a", {"name": "gpu", "firstAvailable": [{"name": "same", **wanting()}] * 9}),
    resource_claim("a", constraints=[{"matchAttribute": "numa", "requests": ["gpu/big", "gpu", "gpu"]}]),
    resource_claim("a", constraints=[{"matchAttribute": "a.test/no-dash"}, {}]),
    resource_claim("a", constraints=[{"distinctAttribute": "a.test/numa"}]),
    resource_claim("a", config=[OPAQUE, {**OPAQUE, "requests": ["gpu"]}]),
    resource_claim("a", config=[{}, {**OPAQUE, "requests": ["other"]}, {"opaque": {"driver": "a_b"}}]),
    resource_claim(
        "a", config=[{"opaque": {"driver": DRIVER, "parameters": each}} for each in ([], {"a": "a" * 10240})]
    ),
]
TWO_TERMS = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}] * 2}
SLICES = [
    resource_slice("a", [device("a", "1Gi", model="a", fast=False, index=0, firmware={"version": "1.0.0-rc.1"})]),
    resource_slice("a", [device("a", none={}, both={"int": 1, "bool": True}, short={"version": "1.0"}, long="a" * 65)]),
    resource_slice("a", [device("a", **{"a-b": 1, "/a": 1, "a.test/": 1, "a.test/a": 1, "a" * 33: 1})]),
    resource_slice("a", [device("a", "1", **{f"a{number}": 1 for number in range(32)})]),
    resource_slice("a", gpus(1) * 2),
    resource_slice("a", gpus(129)),
    resource_slice("a", [], driver="a" * 64),
    resource_slice("a", [], nodeSelector=TWO_TERMS),
    resource_slice("a", [], allNodes=False),
    resource_slice("a", [], perDeviceNodeSelection=True),
]
RESULT = {"request": "gpu", "driver": DRIVER, "pool": "a", "device": "gpu-0"}
REPORT = {"driver": DRIVER, "pool": "a", "device": "gpu-0", "networkData": {"ips": ["192.0.2.1/24"]}, "data": {"a": 1}}
USER = {"resource": "pods", "name": "web", "uid": "1"}
STATUSES = [
    ({"reservedFor": [USER]}, 422),
    ({"devices": [REPORT]}, 422),
    ({"allocation": {"devices": {"results": [{**RESULT, "request": "other", "device": "A"}]}}}, 422),
    ({"allocation": {"devices": {"results": [{**RESULT, "adminAccess": True}]}}}, 422),
    ({"allocation": {"devices": {"results": [RESULT], "config": [{"source": "Elsewhere", **OPAQUE}]}}}, 422),
    ({"allocation": {"devices": {"results": [RESULT]}}, "reservedFor": [USER], "devices": [REPORT]}, 200),
    ({"allocation": {"devices": {"results": [{**RESULT, "device": "gpu-1"}]}}}, 422),
    ({"devices": [{**REPORT, "networkData": {"ips": ["192.0.2.1"]}}]}, 422),
    ({"reservedFor": [{**USER, "uid": str(number)} for number in range(257)]}, 422),
    ({"allocation": None, "reservedFor": None}, 200),
]


def create(pair, kind, body, namespace=""):
    """Upstream lists the fields that it has dropped as owned, so ownership is not compared."""
    lines = pair.differences("POST", kind.path(namespace), body, dryRun="All")
    return [line for line in lines if "managedFields" not in line]


@pytest.mark.parametrize(("expression", "is_valid"), EXPRESSIONS.items(), ids=lambda value: str(value)[-40:].strip())
def test_a_selector(pair, expression, is_valid):
    assert not create(pair, DEVICE_CLASSES, device_class(selectors=selecting(expression)))
    assert (pair.code == 201) == is_valid


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_claim_and_its_template(pair, claim):
    assert not create(pair, RESOURCE_CLAIMS, claim, "default")
    assert not create(pair, RESOURCE_CLAIM_TEMPLATES, {**claim, "spec": {"spec": claim["spec"]}}, "default")


@pytest.mark.parametrize("body", SLICES)
def test_a_slice(pair, body):
    assert not create(pair, RESOURCE_SLICES, body)


def test_admin_access_needs_a_label_on_the_namespace(pair):
    labels = {"resource.kubernetes.io/admin-access": "true"}
    assert not pair.differences("POST", NAMESPACES.path(), {"metadata": {"name": "device-admins", "labels": labels}})
    watching = request(adminAccess=True)
    for kind, make in ((RESOURCE_CLAIMS, resource_claim), (RESOURCE_CLAIM_TEMPLATES, claim_template)):
        assert not create(pair, kind, make("a", watching), "device-admins")
        assert pair.code == 201


def test_the_status_of_a_claim(pair):
    namespace = pair.namespace("device-status")
    assert not pair.differences("POST", RESOURCE_CLAIMS.path(namespace), resource_claim("a"))
    for status, code in STATUSES:
        path = f"{RESOURCE_CLAIMS.path(namespace, 'a')}/status"
        assert not pair.differences("PATCH", path, {"status": status}, MERGE), status
        assert pair.code == code, status
