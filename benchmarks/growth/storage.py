"""Claims and volumes."""

from benchmarks.growth.scene import case
from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from hushkube.api.kinds import PERSISTENT_VOLUMES as VOLUMES
from hushkube.api.kinds import PODS, STATEFUL_SETS, STORAGE_CLASSES
from hushkube.api.objects import dig, key_of
from hushkube.api.semantics.volume_matching import NO_PROVISIONER
from tests.rigs.bodies import named
from tests.rigs.workloads import HOSTNAME, ZONE, claim, mounting, pod, workload

BINDER = "persistentvolume-binder"


def volume(n, size="1Gi", where=None):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/srv"}}
    if where:
        term = {"matchExpressions": [{"key": where[0], "operator": "In", "values": [where[1]]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {**named(f"v{n}", "", labels={"disk": f"d{n}"}), "spec": {**spec, "storageClassName": "static"}}


def static_claim(n, size="1Gi", **spec):
    return claim(f"c{n}", size, storageClassName="static", **spec)


def for_its_disk(n):
    return static_claim(n, selector={"matchLabels": {"disk": f"d{n}"}})


async def until_bound(scene, size):
    await scene.until_count(CLAIMS, size, lambda each: each["status"]["phase"] == "Bound")


@case("storage/volumes-first", BINDER, "pv-protection", "pvc-protection")
async def volumes_first(scene, size):
    """N volumes of different sizes wait for N claims, and then all are deleted."""
    volumes = await scene.create(VOLUMES, *(volume(n, f"{n + 1}Gi") for n in range(size)))
    claims = await scene.create(CLAIMS, *(static_claim(n, f"{size - n}Gi") for n in range(size)))
    await until_bound(scene, size)
    await scene.delete(VOLUMES, *volumes)
    await scene.delete(CLAIMS, *claims)
    await scene.until_count(VOLUMES, 0)


@case("storage/claims-first", BINDER)
async def claims_first(scene, size):
    """N claims wait for N volumes."""
    await scene.create(CLAIMS, *map(static_claim, range(size)))
    await scene.create(VOLUMES, *map(volume, range(size)))
    await until_bound(scene, size)


@case("storage/claims-at-once", BINDER)
async def claims_at_once(scene, size):
    """N claims reach for N equal volumes at the same time."""
    await scene.create(VOLUMES, *map(volume, range(size)))
    await scene.create_at_once(CLAIMS, *map(static_claim, range(size)))
    await until_bound(scene, size)


@case("storage/by-selector", BINDER)
async def by_selector(scene, size):
    """Each of N claims selects one volume by a label. Half of them come before it."""
    await scene.create(CLAIMS, *map(for_its_disk, range(0, size, 2)))
    await scene.create(VOLUMES, *map(volume, range(size)))
    await scene.create(CLAIMS, *map(for_its_disk, range(1, size, 2)))
    await until_bound(scene, size)


async def _prepare_local(scene, size, claim_of=static_claim):
    late = {"provisioner": NO_PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer"}
    await scene.create(STORAGE_CLASSES, {**named("static", ""), **late})
    await scene.create(CLAIMS, *map(claim_of, range(size)))
    nodes = len(await scene.add_nodes(size // 2))
    pods = [pod(f"p{n}", volumes=mounting(f"c{n}")) for n in range(size)]
    return pods, [volume(n, where=(HOSTNAME, f"n{n % nodes}")) for n in range(size)]


@case("storage/local-volumes-first", BINDER, "scheduler", size=50)
async def local_volumes_first(scene, size):
    """N pods arrive at once for N local volumes on N/2 nodes."""
    pods, volumes = await _prepare_local(scene, size)
    await scene.create(VOLUMES, *volumes)
    await scene.create_at_once(PODS, *pods)
    await scene.until_bound(size)


@case("storage/local-pods-first", BINDER, "scheduler", size=50)
async def local_pods_first(scene, size):
    """N pods wait for N local volumes on N/2 nodes."""
    pods, volumes = await _prepare_local(scene, size)
    await scene.create(PODS, *pods)
    await scene.create(VOLUMES, *volumes)
    await scene.until_bound(size)


@case("storage/local-by-selector", BINDER, "scheduler", size=50)
async def local_by_selector(scene, size):
    """Each of N pods selects its local volume by a label."""
    pods, volumes = await _prepare_local(scene, size, for_its_disk)
    await scene.create(VOLUMES, *volumes)
    await scene.create(PODS, *pods)
    await scene.until_bound(size)


@case("storage/zonal", BINDER, "scheduler", size=50)
async def zonal(scene, size):
    """N pods arrive for N volumes that a whole zone can reach."""
    pods, _ = await _prepare_local(scene, size)
    await scene.create(VOLUMES, *(volume(n, where=(ZONE, f"z{n % (size // 2) % 3}")) for n in range(size)))
    await scene.create(PODS, *pods)
    await scene.until_bound(size)


@case("storage/provisioned", BINDER, "default-storage-class", "persistentvolume-expander", "statefulset", size=50)
async def provisioned(scene, size):
    """A StatefulSet's N claims get folders from the default class, and are expanded."""
    await scene.add_nodes(size // 2)
    await scene.create(
        STATEFUL_SETS, workload(size, podManagementPolicy="Parallel", volumeClaimTemplates=[claim("data")])
    )
    await scene.until_bound(size)
    for each in scene.all(CLAIMS):
        await scene.patch(CLAIMS, key_of(each)[1], {"spec": {"resources": {"requests": {"storage": "2Gi"}}}})
    await scene.until_count(CLAIMS, size, lambda each: dig(each, "status", "capacity", "storage") == "2Gi")


@case("storage/ephemeral", "ephemeral-volume", size=50)
async def ephemeral(scene, size):
    """N pods with an ephemeral volume come and go."""
    await scene.add_nodes(size // 2)
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}]
    pods = await scene.create(PODS, *(pod(f"p{n}", volumes=volumes) for n in range(size)))
    await scene.until_bound(size)
    await scene.delete(PODS, *pods, gracePeriodSeconds=0)
    await scene.until_count(VOLUMES, 0)


@case("storage/shared-claim", "pvc-protection", "scheduler")
async def shared_claim(scene, size):
    """N pods share one claim, which is deleted before them."""
    await scene.add_nodes(size // 2)
    await scene.create(VOLUMES, volume(0))
    claims = await scene.create(CLAIMS, static_claim(0))
    pods = await scene.create(PODS, *(pod(f"p{n}", volumes=mounting("c0")) for n in range(size)))
    await scene.until_bound(size)
    await scene.delete(CLAIMS, *claims)
    await scene.delete(PODS, *pods, gracePeriodSeconds=0)
    await scene.until_count(CLAIMS, 0)


@case("storage/different-sizes", BINDER)
async def different_sizes(scene, size):
    """N claims of different sizes wait, the largest first, and each new volume fits only one more."""
    await scene.create(CLAIMS, *(static_claim(n, f"{size - n}Gi") for n in range(size)))
    await scene.create(VOLUMES, *(volume(n, f"{n + 1}Gi") for n in range(size)))
    await until_bound(scene, size)
