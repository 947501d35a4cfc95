"""The scenarios of `test_workloads.py` about devices and CSI volumes."""

from hushkube.api import kinds
from hushkube.api.kinds import DEVICE_CLASSES, PODS, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS, RESOURCE_SLICES
from hushkube.api.objects import find_condition
from tests.rigs.devices import (
    claim_template,
    device,
    device_class,
    from_template,
    gpus,
    pod_with,
    request,
    resource_claim,
    resource_slice,
    wanting,
)
from tests.rigs.waiting import until
from tests.rigs.workloads import HOSTNAME, claim, pod

DISK = "disk.shop.test"


def install(stage, devices, class_config=(), **where):
    """Returns the name of the driver, which is also that of its class and its pool."""
    name = stage.namespace
    stage.create(DEVICE_CLASSES, device_class(name, name, config=list(class_config)))
    stage.create(RESOURCE_SLICES, resource_slice(name, devices, name, **(where or {"nodeName": "hollow-1"})))
    return name


def place(stage, name, *requests, scheduled="True", **devices):
    stage.create(RESOURCE_CLAIMS, resource_claim(name, *requests, **devices))
    stage.create(PODS, pod_with(name))
    stage.reaches(PODS, name, "PodScheduled", scheduled)


def devices_by_selectors_and_constraints(stage):
    def config(text, *requests):
        return {"opaque": {"driver": stage.namespace, "parameters": {"from": text}}, "requests": list(requests)}

    devices = [
        device(f"gpu-{index}", f"{16 * (index + 1)}Gi", numa=index % 2, firmware={"version": f"1.{index}.0"})
        for index in range(8)
    ]
    of = install(stage, devices, [{"opaque": config("class")["opaque"]}])
    large = f"device.capacity['{of}'].memory.isGreaterThan(quantity('100Gi'))"
    newer = f"cel.bind(own, device.attributes['{of}'], own.firmware.isGreaterThan(semver('1.4.0')))"
    foreign = "!has(device.attributes['other.test'].numa) && !('other.test' in device.attributes)"
    place(stage, "large", request(large, foreign, of=of))
    both = request(of=of, name="one", count=2), request(newer, of=of, name="other")
    configs = [config("all"), config("named", "one", "other")]
    place(stage, "aligned", *both, constraints=[{"matchAttribute": f"{of}/numa"}], config=configs)
    options = [{"name": "many", **wanting(of=of, count=5)}, {"name": "few", **wanting(of=of, count=2)}]
    configs = [config("many", "gpu/many"), config("few", "gpu/few")]
    place(stage, "modest", {"name": "gpu", "firstAvailable": options}, config=configs)
    place(stage, "every", request(of=of, allocationMode="All"), scheduled="False")
    place(stage, "faulty", request(f"device.attributes['{of}'].absent == 1", of=of), scheduled="False")
    place(stage, "greedy", request(of=of, count=33), scheduled="False")
    place(stage, "classless", request(of="absent"), scheduled="False")


def devices_from_a_template(stage):
    of = install(stage, gpus(1))
    hard = {f"{of}.deviceclass.resource.k8s.io/devices": "5", "count/resourceclaims.resource.k8s.io": "5"}
    stage.create(kinds.RESOURCE_QUOTAS, {"metadata": {"name": "few"}, "spec": {"hard": hard}})
    until(lambda: len(stage.get(kinds.RESOURCE_QUOTAS, "few")["status"]["used"]) == len(hard))
    template = claim_template("gpu", request(of=of))
    template["spec"]["metadata"] = {"labels": {"team": "data"}}
    stage.create(RESOURCE_CLAIM_TEMPLATES, template)
    for name in ("first", "second", "third"):
        stage.create(PODS, pod(name, resourceClaims=from_template(), restartPolicy="Never"))
        stage.reaches(PODS, name, "PodScheduled", str(name == "first"))
        if name == "second":
            ending = {"metadata": {"annotations": {"hollow.hushkube.io/exit-code": "0"}}}
            stage.api.call("PATCH", PODS.path(stage.namespace, "first"), ending)
            stage.reaches(PODS, name, "Ready")
    stage.create(PODS, pod("untemplated", resourceClaims=from_template("absent")))
    stage.create(PODS, pod_with("claimless"))
    until(lambda: stage.get(kinds.RESOURCE_QUOTAS, "few")["status"]["used"] == dict.fromkeys(hard, "2"))


def devices_shared_and_watched(stage):
    labels = {"resource.kubernetes.io/admin-access": "true"}
    stage.api.call("PATCH", kinds.NAMESPACES.path("", stage.namespace), {"metadata": {"labels": labels}})
    reach = {"key": HOSTNAME, "operator": "In", "values": ["hollow-0", "hollow-1"]}
    of = install(stage, gpus(2), nodeSelector={"nodeSelectorTerms": [{"matchExpressions": [reach]}]})
    place(stage, "shared", request(of=of))
    place(stage, "brief", request(of=of))
    place(stage, "watching", request(of=of, allocationMode="All", adminAccess=True))
    stage.create(PODS, pod_with("pinned", "shared", nodeName="hollow-0"))
    stage.reaches(PODS, "pinned", "Ready")
    stage.create(PODS, pod_with("far", "shared", nodeSelector={HOSTNAME: "hollow-2"}))
    stage.reaches(PODS, "far", "PodScheduled", "False")
    stage.delete(PODS, "brief")
    until(lambda: "finalizers" not in stage.get(RESOURCE_CLAIMS, "brief")["metadata"])


def bind_disk(stage, name):
    """Its volume, its claim and their class all have this name."""
    terms = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": name}
    spec = {**terms, "csi": {"driver": DISK, "volumeHandle": name}}
    stage.create(kinds.PERSISTENT_VOLUMES, {"metadata": {"name": name}, "spec": spec})
    until(lambda: stage.get(kinds.PERSISTENT_VOLUMES, name)["status"]["phase"] == "Available")
    stage.create(kinds.PERSISTENT_VOLUME_CLAIMS, claim(name, storageClassName=name))
    until(lambda: stage.get(kinds.PERSISTENT_VOLUME_CLAIMS, name)["status"]["phase"] == "Bound")


def volumes_up_to_the_limit(stage):
    driver = {"name": DISK, "nodeID": "a", "allocatable": {"count": 1}}
    stage.create(kinds.CSI_NODES, {"metadata": {"name": "hollow-2"}, "spec": {"drivers": [driver]}})
    bind_disk(stage, "one")
    bind_disk(stage, "two")
    for name, volume in (("first", "one"), ("sharing", "one"), ("surplus", "two")):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": volume}}]
        stage.create(PODS, pod(name, volumes=volumes, nodeSelector={HOSTNAME: "hollow-2"}))
        stage.reaches(PODS, name, "PodScheduled", str(name != "surplus"))
    until(lambda: "max volume count" in find_condition(stage.get(PODS, "surplus"), "PodScheduled")["message"])


def claim_left_to_its_resizer(stage):
    stage.create(
        kinds.STORAGE_CLASSES, {"metadata": {"name": "growing"}, "provisioner": DISK, "allowVolumeExpansion": True}
    )
    bind_disk(stage, "growing")
    stage.set(kinds.PERSISTENT_VOLUME_CLAIMS, "growing", resources={"requests": {"storage": "2Gi"}})
    until(lambda: any(event["reason"] == "ExternalExpanding" for event in stage.all(kinds.EVENTS)))


SCENARIOS = [
    devices_by_selectors_and_constraints,
    devices_from_a_template,
    devices_shared_and_watched,
    volumes_up_to_the_limit,
    claim_left_to_its_resizer,
]
