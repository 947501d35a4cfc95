"""Services and their endpoints."""

from ipaddress import IPv4Address

from benchmarks.growth.scene import case
from hushkube.api import kinds as k
from hushkube.api.objects import labels_of
from tests.rigs.bodies import named
from tests.rigs.workloads import pod, workload

MAX_ADDRESSES = 1000


def service(name, **spec):
    return {**named(name), "spec": {"selector": {"app": name}, "ports": [{"port": 80}], **spec}}


async def until_listed(scene, pods):
    """Until both Endpoints and EndpointSlices have them as ready. The Service `kubernetes` has one address more."""

    def are_listed():
        sliced = (each for found in scene.all(k.ENDPOINT_SLICES) for each in found["endpoints"] or ())
        subsets = (each for found in scene.all(k.ENDPOINTS) for each in found.get("subsets", ()))
        ready = sum(each["conditions"]["ready"] for each in sliced)
        return ready == pods + 1 and sum(len(each.get("addresses", ())) for each in subsets) > min(pods, MAX_ADDRESSES)

    await scene.until(are_listed)


@case("endpoint/ordered-statefulset", "endpoint", "endpointslice", "statefulset", hollow=True)
async def ordered(scene, size):
    """A StatefulSet starts N pods in order behind a Service."""
    await scene.create(k.SERVICES, service("web", clusterIP="None"))
    await scene.create(k.STATEFUL_SETS, workload(size, serviceName="web"))
    await until_listed(scene, size)


@case("endpoint/pods", "endpoint", "endpointslice", hollow=True)
async def pods_by_one(scene, size):
    """N pods come and go behind a Service, one at a time."""
    await scene.create(k.SERVICES, service("web"))
    pods = await scene.create(k.PODS, *(pod(f"p{n}") for n in range(size)))
    await until_listed(scene, size)
    await scene.delete(k.PODS, *pods)
    await scene.until_count(k.PODS, 0)


@case("endpoint/services", "endpoint", "endpointslice", size=50, hollow=True)
async def many_services(scene, size):
    """N Services with node ports select a pod each."""
    await scene.create(k.SERVICES, *(service(f"s{n}", type="NodePort") for n in range(size)))
    await scene.create(k.PODS, *(pod(f"p{n}", f"s{n}") for n in range(size)))
    await until_listed(scene, size)


@case("endpointslicemirroring/services", "endpointslicemirroring")
async def mirroring(scene, size):
    """N Services without a selector get Endpoints by hand."""
    subsets = [{"addresses": [{"ip": "10.0.0.1"}], "ports": [{"port": 80}]}]
    await scene.create(k.SERVICES, *(service(f"s{n}", selector=None) for n in range(size)))
    await scene.create(
        k.ENDPOINTS, *({**named(f"s{n}", labels={"by": "hand"}), "subsets": subsets} for n in range(size))
    )
    await scene.until_count(k.ENDPOINT_SLICES, size, lambda each: "by" in labels_of(each))


@case("service-cidr/services", "service-cidr")
async def draining_range(scene, size):
    """A deleted ServiceCIDR waits for its N Services to go, beside N others."""
    await scene.create(k.SERVICES, *(service(f"other{n}") for n in range(size)))
    ranges = await scene.create(k.SERVICE_CIDRS, {**named("more", ""), "spec": {"cidrs": ["10.200.0.0/16"]}})
    first = IPv4Address("10.200.0.1")
    inside = await scene.create(k.SERVICES, *(service(f"s{n}", clusterIP=str(first + n)) for n in range(size)))
    await scene.delete(k.SERVICE_CIDRS, *ranges)
    await scene.delete(k.SERVICES, *inside)
    await scene.until(lambda: scene.get(k.SERVICE_CIDRS, "more") is None)


@case("service-cidr/addresses", "service-cidr")
async def addresses(scene, size):
    """N Services come and go while their IPAddresses are kept."""
    await scene.registry.on_demand.catch_up(k.IP_ADDRESSES)
    before = scene.count(k.IP_ADDRESSES)
    services = await scene.create(k.SERVICES, *(service(f"s{n}") for n in range(size)))
    await scene.until_count(k.IP_ADDRESSES, before + size)
    await scene.delete(k.SERVICES, *services)
    await scene.until_count(k.IP_ADDRESSES, before)
