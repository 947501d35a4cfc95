"""The rows of the core group, apart from pods and workloads."""

from hushkube.api import kinds
from hushkube.api.builtin.conversion import core_event
from hushkube.api.objects import (
    EMPTY,
    Object,
    dig,
    find_condition,
    has_condition,
    is_deleting,
    labels_of,
)
from hushkube.api.printers.table import NONE, Row, first_few, joined, labels_text, since, table

_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}
_ROLE = "node-role.kubernetes.io/"


@table("Name|Data|Age", kinds.CONFIG_MAPS)
def _config_map(config: Object, now: float) -> Row:
    return [len(config.get("data", ())) + len(config.get("binaryData", ()))]


@table("Name|Type|Data|Age", kinds.SECRETS)
def _secret(secret: Object, now: float) -> Row:
    return [secret["type"], len(secret.get("data", ()))]


@table("Name|Secrets|Age", kinds.SERVICE_ACCOUNTS)
def _account(account: Object, now: float) -> Row:
    return [len(account.get("secrets", ()))]


@table("Name|Status|Age", kinds.NAMESPACES)
def _namespace(namespace: Object, now: float) -> Row:
    return [namespace["status"]["phase"]]


@table("Name|Status|Message|Error", kinds.COMPONENT_STATUSES)
def _component(component: Object, now: float) -> Row:
    health = next((each for each in component.get("conditions", ()) if each["type"] == "Healthy"), EMPTY)
    if not health:
        return ["Unknown", "", ""]
    state = "Healthy" if health["status"] == "True" else "Unhealthy"
    return [state, health.get("message", ""), health.get("error", "")]


@table(
    "Name|Status|Roles|Age|Version|Internal-IP+|External-IP+|OS-Image+|Kernel-Version+|Container-Runtime+", kinds.NODES
)
def _node(node: Object, now: float) -> Row:
    if has_condition(node, "Ready"):
        state = "Ready"
    elif find_condition(node, "Ready"):
        state = "NotReady"
    else:
        state = "Unknown"
    labels = labels_of(node)
    info = node["status"]["nodeInfo"]
    roles = {key.removeprefix(_ROLE) for key in labels if key.startswith(_ROLE)} | {
        labels.get("kubernetes.io/role", "")
    }
    addresses = {entry["type"]: entry["address"] for entry in reversed(node["status"].get("addresses", ()))}
    return [
        state + (",SchedulingDisabled" if node["spec"].get("unschedulable") else ""),
        joined(sorted(roles - {""})),
        info["kubeletVersion"],
        addresses.get("InternalIP", NONE),
        addresses.get("ExternalIP", NONE),
        *(info[field] or "<unknown>" for field in ("osImage", "kernelVersion", "containerRuntimeVersion")),
    ]


def load_balancer_addresses(obj: Object) -> list[str]:
    entries = obj["status"]["loadBalancer"].get("ingress", ())
    return sorted({entry.get("ip") or entry.get("hostname", "") for entry in entries} - {""})


@table("Name|Type|Cluster-IP|External-IP|Port(s)|Age|Selector+", kinds.SERVICES)
def _service(service: Object, now: float) -> Row:
    spec = service["spec"]
    if spec["type"] == "LoadBalancer":
        external = joined([*load_balancer_addresses(service), *spec.get("externalIPs", ())], "<pending>")
    else:
        external = spec["externalName"] if spec["type"] == "ExternalName" else joined(spec.get("externalIPs", ()))
    ports = (
        f"{port['port']}:{port['nodePort']}/{port['protocol']}"
        if "nodePort" in port
        else f"{port['port']}/{port['protocol']}"
        for port in spec.get("ports", ())
    )
    return [spec["type"], spec.get("clusterIP", NONE), external, joined(ports), labels_text(spec.get("selector"))]


@table("Name|Endpoints|Age", kinds.ENDPOINTS)
def _endpoints(endpoints: Object, now: float) -> Row:
    targets = [
        _host_and_port(address["ip"], port.get("port"))
        for subset in endpoints.get("subsets", ())
        for port in subset.get("ports", [EMPTY])
        for address in subset.get("addresses", ())
    ]
    return [first_few(targets, "" if "subsets" in endpoints else NONE)]


def _host_and_port(ip: str, port: int | None) -> str:
    if port is None:
        return ip
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


@table(
    "Last Seen|Type|Reason|Object|Subobject+|Source+|Message|First Seen+|Count+|Name+", kinds.EVENTS, kinds.EVENTS_V1
)
def _event(event: Object, now: float) -> Row:
    event = event if "involvedObject" in event else core_event(event)
    first = event["firstTimestamp"] or event["eventTime"]
    series = event.get("series")
    subject = event["involvedObject"]
    component = event["source"].get("component") or event["reportingComponent"]
    host = event["source"].get("host") or event.get("reportingInstance")
    return [
        since(series["lastObservedTime"] if series else event["lastTimestamp"] or first, now),
        event.get("type", ""),
        event.get("reason", ""),
        subject.get("kind", "").lower() + (f"/{subject['name']}" if "name" in subject else ""),
        subject.get("fieldPath", ""),
        f"{component}, {host}" if host else component,
        event.get("message", "").strip(),
        since(first, now),
        series.get("count", 0) if series else event.get("count", 1),
    ]


def _access_modes(part: Object) -> str:
    return joined((short for mode, short in _MODES.items() if mode in part.get("accessModes", ())), "")


def _phase(obj: Object) -> object:
    return "Terminating" if is_deleting(obj) else obj["status"]["phase"]


@table(
    "Name|Status|Volume|Capacity|Access Modes|StorageClass|VolumeAttributesClass|Age|VolumeMode+",
    kinds.PERSISTENT_VOLUME_CLAIMS,
)
def _claim(claim: Object, now: float) -> Row:
    spec = claim["spec"]
    status = claim["status"]
    granted = [dig(status, "capacity", "storage") or "0", _access_modes(status)] if "volumeName" in spec else ["", ""]
    classes = [spec.get("storageClassName", ""), spec.get("volumeAttributesClassName", "<unset>")]
    return [_phase(claim), spec.get("volumeName", ""), *granted, *classes, spec["volumeMode"]]


@table(
    "Name|Capacity|Access Modes|Reclaim Policy|Status|Claim|StorageClass|VolumeAttributesClass|Reason|Age|VolumeMode+",
    kinds.PERSISTENT_VOLUMES,
)
def _volume(volume: Object, now: float) -> Row:
    spec = volume["spec"]
    claim = volume["spec"].get("claimRef")
    return [
        spec["capacity"]["storage"],
        _access_modes(spec),
        spec["persistentVolumeReclaimPolicy"],
        _phase(volume),
        f"{claim.get('namespace', '')}/{claim.get('name', '')}" if claim else "",
        spec.get("storageClassName", ""),
        spec.get("volumeAttributesClassName", "<unset>"),
        volume["status"].get("reason", ""),
        spec["volumeMode"],
    ]


@table("Name|Request|Limit|Age", kinds.RESOURCE_QUOTAS)
def _quota(quota: Object, now: float) -> Row:
    hard = quota["status"].get("hard", EMPTY)
    used = quota["status"].get("used", EMPTY)
    entries = [f"{name}: {used.get(name, '0')}/{hard[name]}" for name in sorted(hard)]
    return [", ".join(entry for entry in entries if entry.startswith("limits.") is wanted) for wanted in (False, True)]
