"""For each served kind: create N objects, list them, and delete them, with every controller running."""

import base64
from functools import cache, partial
from ipaddress import IPv4Address
from pathlib import Path

import yaml

from benchmarks.growth.scene import case
from hushkube.api import kinds as k
from hushkube.api.objects import key_of
from hushkube.base import certificates
from tests.rigs.bodies import definition, named
from tests.rigs.workloads import pod

_SAMPLES = Path(__file__).parents[2] / "tests/api/samples.yaml"
_ACCESS = {"resourceAttributes": {"namespace": "default", "verb": "get", "resource": "pods"}}


@cache
def _samples():
    text = _SAMPLES.read_text().replace("namespace: samples", "namespace: default")
    return {(each["apiVersion"], each["kind"]): each for each in reversed([*yaml.safe_load_all(text)])}


@cache
def _request(name, groups):
    return base64.b64encode(certificates.new_request(certificates.new_key(), name, groups, ())).decode()


def signing_request(n, signer="shop.test/signer", name="shopper", groups=()):
    spec = {"request": _request(name, groups), "signerName": signer, "usages": ["digital signature", "client auth"]}
    return {**named(f"o{n}", ""), "spec": spec}


def numbered_definition(n, group="shop.test"):
    return {**definition(f"w{n}s", f"W{n}", group=group), **named(f"w{n}s.{group}", "")}


def _with_spec(**spec):
    return lambda n: {**named(f"o{n}", ""), "spec": spec}


def _question(**spec):
    return lambda n: {"spec": spec}


def _api_service(n):
    spec = {"group": f"g{n}.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 10}
    return {**named(f"v1.g{n}.test", ""), "spec": spec}


def _address(n):
    return {**_from_sample(k.IP_ADDRESSES, n), **named(str(IPv4Address("10.200.0.1") + n), "")}


def _service_range(n):
    return {**named(f"o{n}", ""), "spec": {"cidrs": [f"{IPv4Address('10.200.0.0') + 16 * n}/28"]}}


def _from_sample(kind, n):
    return {**_samples()[kind.api_version, kind.name], "metadata": {"name": f"o{n}"}}


_BODIES = {
    k.API_SERVICES: _api_service,
    k.CERTIFICATE_SIGNING_REQUESTS: signing_request,
    k.CUSTOM_RESOURCE_DEFINITIONS: numbered_definition,
    k.IP_ADDRESSES: _address,
    k.LOCAL_SUBJECT_ACCESS_REVIEWS: _question(user="ann", **_ACCESS),
    k.NAMESPACES: lambda n: named(f"o{n}", ""),
    k.POD_RULES: _with_spec(startDelay="1s"),
    k.SELF_SUBJECT_ACCESS_REVIEWS: _question(**_ACCESS),
    k.SELF_SUBJECT_REVIEWS: lambda n: {},
    k.SELF_SUBJECT_RULES_REVIEWS: _question(namespace="default"),
    k.SERVICE_CIDRS: _service_range,
    k.STATUS_RULES: _with_spec(match={"kind": "Service"}, conditions=[{"type": "Ready", "status": "True"}]),
    k.SUBJECT_ACCESS_REVIEWS: _question(user="ann", **_ACCESS),
    k.TOKEN_REVIEWS: _question(token="token"),
}
"""For the kinds that have no sample, or whose objects must differ in more than their names."""


async def _stored(kind, scene, size):
    body_of = _BODIES.get(kind, partial(_from_sample, kind))
    made = await scene.create(kind, *map(body_of, range(size)))
    if "list" in kind.verbs:
        keys = set(map(key_of, made))
        assert keys <= set(map(key_of, await scene.client.list(kind)))
        await scene.delete(kind, *made)
        await scene.until_count(kind.stored_as or kind, 0, lambda obj: key_of(obj) in keys)


async def _bindings(kind, scene, size):
    pods = await scene.create(k.PODS, *(pod(f"o{n}", schedulerName="nobody") for n in range(size)))
    await scene.create(kind, *({**named(key_of(each)[1]), "target": {"name": "n1"}} for each in pods))
    await scene.until_bound(size)


async def _computed(kind, scene, size):
    await scene.create(k.PODS, *(pod(f"o{n}") for n in range(size)))
    await scene.until_ready(size)
    assert await scene.client.list(kind)


async def _fixed(kind, scene, size):
    for _ in range(size):
        await scene.client.list(kind)


def _add(kind, play, what, **options):
    async def play_kind(scene, size):
        await play(kind, scene, size)

    play_kind.__doc__ = what
    version = f".{kind.version}" if kind.stored_as else ""
    case(f"kinds/{kind.resource}{version}", kind, **options)(play_kind)


for _kind in (*k.BUILT_IN, *k.OWN):
    if _kind is k.BINDINGS:
        _add(_kind, _bindings, "N pods are bound by hand.")
    elif _kind is k.COMPONENT_STATUSES:
        _add(_kind, _fixed, "N lists.")
    else:
        _add(_kind, _stored, "N are created, listed and deleted." if "list" in _kind.verbs else "N are asked.")
for _kind in (k.NODE_METRICS, k.POD_METRICS):
    _add(_kind, _computed, "N pods are started, and the metrics are listed.", hollow=True)
