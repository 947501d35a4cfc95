"""Small objects for tests of the registry and the server."""

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS
from hushkube.api.objects import has_condition
from tests.rigs.waiting import eventually


def named(name, namespace="default", **metadata):
    return {"metadata": {"name": name, **({"namespace": namespace} if namespace else {}), **metadata}}


def pod(name, namespace="default", labels=None, container=None, **spec):
    containers = [{"name": "app", "image": "shop:1", **(container or {})}]
    return {**named(name, namespace, labels=labels), "spec": {"containers": containers, **spec}}


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def definition(plural="widgets", kind="Widget", versions=("v1",), **spec):
    """The first version is the stored one."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    served = {"served": True, "schema": schema, "subresources": {"status": {}, "scale": scale}}
    listed = [{"name": version, "storage": version == versions[0], **served} for version in versions]
    own = {"group": "shop.test", "scope": "Namespaced", "names": {"plural": plural, "kind": kind}, "versions": listed}
    return {**named(f"{plural}.shop.test", ""), "spec": own | spec}


async def define(cluster, body):
    """Create a definition, and return its kinds once they are served."""
    name = body["metadata"]["name"]
    spec = body["spec"]
    await cluster.client.create(CUSTOM_RESOURCE_DEFINITIONS, body)
    await eventually(
        lambda: has_condition(cluster.registry.store[CUSTOM_RESOURCE_DEFINITIONS].get("", name), "Established")
    )
    return [cluster.registry.catalog.find(spec["group"], v["name"], spec["names"]["plural"]) for v in spec["versions"]]
