"""The rows of the kinds that configure the cluster: access, networking, storage and admission."""

from hushkube.api import kinds
from hushkube.api.builtin.printers.core import load_balancer_addresses
from hushkube.api.objects import (
    EMPTY,
    Object,
    dig,
    find_condition,
    is_deleting,
)
from hushkube.api.printers.table import NONE, Row, duration, first_few, joined, qualified_kind, selector_text, table

_UNSET = "<unset>"


@table("Name|Role|Age|Users+|Groups+|ServiceAccounts+", kinds.ROLE_BINDINGS, kinds.CLUSTER_ROLE_BINDINGS)
def _binding(binding: Object, now: float) -> Row:
    names: dict[str, list[str]] = {"User": [], "Group": [], "ServiceAccount": []}
    for subject in binding.get("subjects", ()):
        prefix = f"{subject.get('namespace', '')}/" if subject["kind"] == "ServiceAccount" else ""
        names[subject["kind"]].append(prefix + subject["name"])
    return [f"{binding['roleRef']['kind']}/{binding['roleRef']['name']}", *map(", ".join, names.values())]


@table("Name|Age|SignerName|Requestor|RequestedDuration|Condition", kinds.CERTIFICATE_SIGNING_REQUESTS)
def _signing_request(request: Object, now: float) -> Row:
    spec = request["spec"]
    states = [next((state for state in ("Denied", "Approved") if find_condition(request, state)), "Pending")]
    if find_condition(request, "Failed"):
        states.append("Failed")
    if "certificate" in request["status"]:
        states.append("Issued")
    lifetime = duration(spec["expirationSeconds"]) if "expirationSeconds" in spec else NONE
    return [spec["signerName"], spec.get("username", ""), lifetime, joined(states)]


@table("Name|Holder|Age", kinds.LEASES)
def _lease(lease: Object, now: float) -> Row:
    return [lease["spec"].get("holderIdentity", "")]


@table("Name|Value:integer|Global-Default:boolean|Age|PreemptionPolicy", kinds.PRIORITY_CLASSES)
def _priority(priority: Object, now: float) -> Row:
    return [priority["value"], priority.get("globalDefault", False), priority["preemptionPolicy"]]


@table("Name|Handler|Age", kinds.RUNTIME_CLASSES)
def _runtime(runtime: Object, now: float) -> Row:
    return [runtime["handler"]]


@table("Name|Service|Available|Age", kinds.API_SERVICES)
def _api_service(service: Object, now: float) -> Row:
    target = service["spec"].get("service")
    available = find_condition(service, "Available") or {"status": "Unknown"}
    why = f" ({available['reason']})" if "reason" in available and available["status"] != "True" else ""
    return [f"{target['namespace']}/{target['name']}" if target else "Local", available["status"] + why]


# Networking


@table("Name|Class|Hosts|Address|Ports|Age", kinds.INGRESSES)
def _ingress(ingress: Object, now: float) -> Row:
    spec = ingress["spec"]
    hosts = first_few([rule["host"] for rule in spec.get("rules", ()) if "host" in rule], "*")
    addresses = joined(load_balancer_addresses(ingress), "")
    return [spec.get("ingressClassName", NONE), hosts, addresses, "80, 443" if "tls" in spec else "80"]


@table("Name|Controller|Parameters|Age", kinds.INGRESS_CLASSES)
def _ingress_class(ingress_class: Object, now: float) -> Row:
    spec = ingress_class["spec"]
    found = ingress_class["spec"].get("parameters")
    return [
        spec["controller"],
        f"{qualified_kind(found['kind'], found.get('apiGroup'))}/{found['name']}" if found else NONE,
    ]


@table("Name|ParentRef", kinds.IP_ADDRESSES)
def _address(address: Object, now: float) -> Row:
    parent = address["spec"]["parentRef"]
    steps = (qualified_kind(parent["resource"], parent.get("group")).lower(), parent.get("namespace"), parent["name"])
    return ["/".join(filter(None, steps))]


@table("Name|Pod-Selector|Age", kinds.NETWORK_POLICIES)
def _network_policy(policy: Object, now: float) -> Row:
    return [selector_text(policy["spec"]["podSelector"])]


@table("Name|CIDRs|Age", kinds.SERVICE_CIDRS)
def _service_range(service_range: Object, now: float) -> Row:
    return [joined(service_range["spec"]["cidrs"])]


@table("Name|AddressType|Ports|Endpoints|Age", kinds.ENDPOINT_SLICES)
def _slice(slice_: Object, now: float) -> Row:
    ports = [str(port.get("port", port["name"] or "*")) for port in slice_["ports"] or ()]
    addresses = [address for endpoint in slice_["endpoints"] or () for address in endpoint["addresses"]]
    return [slice_["addressType"], first_few(ports, _UNSET), first_few(addresses, _UNSET)]


# Storage and devices


@table("Name|Provisioner|ReclaimPolicy|VolumeBindingMode|AllowVolumeExpansion|Age", kinds.STORAGE_CLASSES)
def _storage_class(storage: Object, now: float) -> Row:
    policies = [storage[field] for field in ("provisioner", "reclaimPolicy", "volumeBindingMode")]
    return [*policies, storage.get("allowVolumeExpansion", False)]


@table(
    "Name|AttachRequired:boolean|PodInfoOnMount:boolean|StorageCapacity:boolean|TokenRequests|RequiresRepublish:boolean"
    "|Modes|Age",
    kinds.CSI_DRIVERS,
)
def _driver(driver: Object, now: float) -> Row:
    spec = driver["spec"]
    flags = [spec[field] for field in ("attachRequired", "podInfoOnMount", "storageCapacity")]
    audiences = joined((request["audience"] for request in spec.get("tokenRequests", ())), _UNSET)
    return [*flags, audiences, spec["requiresRepublish"], joined(spec["volumeLifecycleModes"])]


@table("Name|Drivers:integer|Age", kinds.CSI_NODES)
def _storage_node(node: Object, now: float) -> Row:
    return [len(node["spec"]["drivers"] or ())]


@table("Name|Attacher|PV|Node|Attached:boolean|Age", kinds.VOLUME_ATTACHMENTS)
def _attachment(attachment: Object, now: float) -> Row:
    spec = attachment["spec"]
    volume = spec["source"].get("persistentVolumeName", "")
    return [spec["attacher"], volume, spec["nodeName"], attachment["status"]["attached"]]


@table("Name|DriverName|Age", kinds.VOLUME_ATTRIBUTES_CLASSES)
def _attributes(attributes: Object, now: float) -> Row:
    return [attributes["driverName"]]


@table("Name|Age", kinds.DEVICE_CLASSES, kinds.RESOURCE_CLAIM_TEMPLATES)
def _nothing_more(obj: Object, now: float) -> Row:
    return []


@table("Name|State|Age", kinds.RESOURCE_CLAIMS)
def _device_claim(claim: Object, now: float) -> Row:
    status = claim["status"]
    states = {"deleted": is_deleting(claim), "allocated": "allocation" in status, "reserved": "reservedFor" in status}
    return [joined((state for state, holds in states.items() if holds), "pending")]


@table("Name|Node|Driver|Pool|Age", kinds.RESOURCE_SLICES)
def _devices(devices: Object, now: float) -> Row:
    return [devices["spec"].get("nodeName", ""), devices["spec"]["driver"], devices["spec"]["pool"]["name"]]


# Admission and flow control


@table("Name|Webhooks:integer|Age", kinds.MUTATING_WEBHOOK_CONFIGURATIONS, kinds.VALIDATING_WEBHOOK_CONFIGURATIONS)
def _webhooks(configuration: Object, now: float) -> Row:
    return [len(configuration.get("webhooks", ()))]


@table("Name|Validations:integer|ParamKind|Age", kinds.VALIDATING_ADMISSION_POLICIES)
def _policy(policy: Object, now: float) -> Row:
    spec = policy["spec"]
    kind = policy["spec"].get("paramKind")
    return [len(spec.get("validations", ())), f"{kind.get('apiVersion')}/{kind.get('kind')}" if kind else _UNSET]


@table("Name|PolicyName|ParamRef|Age", kinds.VALIDATING_ADMISSION_POLICY_BINDINGS)
def _policy_binding(binding: Object, now: float) -> Row:
    reference = binding["spec"].get("paramRef", EMPTY)
    named = f"{reference.get('namespace', '*')}/{reference['name']}" if "name" in reference else _UNSET
    return [binding["spec"]["policyName"], selector_text(reference["selector"]) if "selector" in reference else named]


@table("Name|PriorityLevel|MatchingPrecedence|DistinguisherMethod|Age|MissingPL", kinds.FLOW_SCHEMAS)
def _flow_schema(schema: Object, now: float) -> Row:
    spec = schema["spec"]
    dangling = (find_condition(schema, "Dangling") or EMPTY).get("status", "?")
    method = dig(spec, "distinguisherMethod", "type") or NONE
    return [spec["priorityLevelConfiguration"]["name"], spec["matchingPrecedence"], method, dangling]


@table("Name|Type|NominalConcurrencyShares|Queues|HandSize|QueueLengthLimit|Age", kinds.PRIORITY_LEVEL_CONFIGURATIONS)
def _priority_level(level: Object, now: float) -> Row:
    limited = level["spec"].get("limited", EMPTY)
    queuing = dig(limited, "limitResponse", "queuing") or EMPTY
    sizes = [queuing.get(field, NONE) for field in ("queues", "handSize", "queueLengthLimit")]
    return [level["spec"]["type"], limited.get("nominalConcurrencyShares", NONE), *sizes]
