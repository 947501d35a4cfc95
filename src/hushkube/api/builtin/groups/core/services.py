"""Services and Endpoints. The registry allocates addresses and node ports between `prepare` and `validate`."""

from hushkube.api.objects import Object, dig, with_fields
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import duplicate, forbidden, invalid, required
from hushkube.api.strategy import Loopback
from hushkube.api.values import names

book = Rulebook("core.v1")

_AFFINITY_TIMEOUT = ("sessionAffinityConfig", "clientIP", "timeoutSeconds")


def _has_node_ports(spec: Object) -> bool:
    return spec["type"] in ("NodePort", "LoadBalancer")


def _is_external(spec: Object) -> bool:
    return _has_node_ports(spec) or (spec["type"] == "ClusterIP" and "externalIPs" in spec)


def _needs_health_check(spec: Object) -> bool:
    return spec["type"] == "LoadBalancer" and spec.get("externalTrafficPolicy") == "Local"


book.defaults("ServiceSpec", type="ClusterIP", sessionAffinity="None")


@book.fill("ServiceSpec")
def _by_type(spec: Draft) -> None:
    if spec["sessionAffinity"] == "None":
        spec.pop("sessionAffinityConfig", None)
    elif dig(spec, *_AFFINITY_TIMEOUT) is None:
        spec["sessionAffinityConfig"] = {"clientIP": {"timeoutSeconds": 10800}}
    if _is_external(spec):
        spec.setdefault("externalTrafficPolicy", "Cluster")
    if spec["type"] != "ExternalName":
        spec.setdefault("internalTrafficPolicy", "Cluster")
    if spec["type"] == "LoadBalancer":
        spec.setdefault("allocateLoadBalancerNodePorts", True)


@book.fill("ServicePort")
def _target_port(port: Draft) -> None:
    port["targetPort"] = port["targetPort"] or port["port"]


@book.fill("LoadBalancerIngress")
def _ip_mode(ingress: Draft) -> None:
    if "ip" in ingress:
        ingress.setdefault("ipMode", "VIP")


def _prepare(service: Object, old: Object | None, subresource: str) -> Object:
    """When the type changes, drop what only the old type needed, unless this very write has set it."""
    if old is None or subresource or service["spec"] is old["spec"]:
        return service
    spec = service["spec"]
    was = old["spec"]
    stale = []
    if spec["type"] == "ExternalName" and was["type"] != "ExternalName":
        stale += ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"]
    if was["type"] == "LoadBalancer" and spec["type"] != "LoadBalancer":
        stale += ["allocateLoadBalancerNodePorts", "loadBalancerClass"]
        service = {**service, "status": {**service["status"], "loadBalancer": {}}}
    if _needs_health_check(was) and not _needs_health_check(spec):
        stale.append("healthCheckNodePort")
    if _is_external(was) and not _is_external(spec):
        stale.append("externalTrafficPolicy")
    spec = with_fields(spec, **{name: None for name in stale if spec.get(name) == was.get(name)})
    if _has_node_ports(was) and not _has_node_ports(spec) and "ports" in spec and _node_ports(spec) <= _node_ports(was):
        spec = {**spec, "ports": [with_fields(port, nodePort=None) for port in spec["ports"]]}
    return {**service, "spec": spec}


def _node_ports(spec: Object) -> set[int]:
    return {port["nodePort"] for port in spec.get("ports", ()) if "nodePort" in port}


def routable_address(address: str) -> Faults:
    import ipaddress

    if not names.ip_version(address):
        yield from c.ip_address(address)
        return
    ip = ipaddress.ip_address(address)
    if ip.is_unspecified or ip.is_loopback or ip.is_link_local:
        fault = invalid("", address, "may not be unspecified, or in the loopback or link-local range")
        yield Loopback(*fault) if ip.is_loopback else fault


book.fields("ServicePort", name=c.dns_label, port=c.port, targetPort=c.port_or_name, nodePort=c.port)
book.fields("ServicePort EndpointPort", appProtocol=c.qualified_name)
book.fields("ClientIPConfig", timeoutSeconds=c.between(1, 86400))
book.fields(
    "ServiceSpec",
    selector=c.labels,
    externalIPs=c.each(routable_address),
    loadBalancerClass=c.qualified_name,
    trafficDistribution=c.one_of("PreferClose", "PreferSameZone", "PreferSameNode"),
)
book.fields("LoadBalancerIngress", ip=c.ip_address, hostname=c.dns_subdomain, ipMode=c.one_of("Proxy", "VIP"))
book.free("ServiceStatus", "conditions")


@book.check("ServiceSpec")
def _ports(spec: Object) -> Faults:
    ports = spec.get("ports", ())
    if not ports and spec["type"] != "ExternalName" and spec.get("clusterIP") != "None":
        yield required("ports")
    yield from c.under("ports", c.unique("name")(ports))
    seen = set()
    for index, port in enumerate(ports):
        if len(ports) > 1 and "name" not in port:
            yield required(f"ports[{index}].name")
        if "nodePort" in port and spec["type"] == "ClusterIP":
            yield forbidden(f"ports[{index}].nodePort", "may not be used when `type` is 'ClusterIP'")
        for field, path in (("port", ""), ("nodePort", ".nodePort")):
            if field in port and (field, port[field], port["protocol"]) in seen:
                yield duplicate(f"ports[{index}]{path}", port[field])
            seen.add((field, port.get(field), port["protocol"]))


@book.check("ServiceSpec")
def _fields_suit_type(spec: Object) -> Faults:
    kind = spec["type"]
    if kind == "ExternalName":
        for name in ("clusterIPs", "ipFamilies", "ipFamilyPolicy"):
            if name in spec:
                yield forbidden(name, "may not be set for ExternalName services")
        target = spec.get("externalName", "").removesuffix(".")
        yield from c.under("externalName", c.dns_subdomain(target)) if target else [required("externalName")]
    elif _has_node_ports(spec) and spec.get("clusterIP") == "None":
        yield invalid("clusterIPs[0]", "None", f"may not be set to 'None' for {kind} services")
    if kind != "LoadBalancer":
        for name in ("allocateLoadBalancerNodePorts", "loadBalancerClass", "loadBalancerSourceRanges"):
            if name in spec:
                yield forbidden(name, "may only be used when `type` is 'LoadBalancer'")
    ranges = [text.strip() for text in spec.get("loadBalancerSourceRanges", ())]
    yield from c.under("loadBalancerSourceRanges", c.each(c.cidr)(ranges))
    if "externalTrafficPolicy" in spec and not _is_external(spec):
        why = "may only be set for externally-accessible services"
        yield invalid("externalTrafficPolicy", spec["externalTrafficPolicy"], why)
    if "healthCheckNodePort" in spec and not _needs_health_check(spec):
        why = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'"
        yield invalid("healthCheckNodePort", spec["healthCheckNodePort"], why)


def _keeps_its_address(service: Object, old: Object | None, subresource: str) -> Faults:
    if old is None:
        return
    spec = service["spec"]
    was = old["spec"]
    if "clusterIP" in spec and "clusterIP" in was and spec["clusterIP"] != was["clusterIP"]:
        yield invalid("spec.clusterIPs[0]", [spec["clusterIP"]], "may not change once set")
    if spec["type"] == was["type"] == "LoadBalancer":
        yield from c.unchanged(service, old, "spec.loadBalancerClass")
    if spec["type"] != "LoadBalancer" and "ingress" in service["status"]["loadBalancer"]:
        yield forbidden("status.loadBalancer.ingress", "may only be used when `spec.type` is 'LoadBalancer'")


book.kind(
    "Service",
    KindRules(
        name=names.letter_label,
        prepare=_prepare,
        check=_keeps_its_address,
        fields={path: field_reader(path) for path in ("spec.clusterIP", "spec.type")},
    ),
)

book.defaults("EndpointPort", protocol="TCP")
book.fields("EndpointPort", name=c.dns_label, port=c.port)
book.free("EndpointAddress", "ip")
book.fields("EndpointAddress", ip=routable_address, hostname=c.dns_label, nodeName=c.dns_subdomain)


@book.check("EndpointSubset")
def _subset(subset: Object) -> Faults:
    if not subset.keys() & {"addresses", "notReadyAddresses"}:
        yield required("", "must specify `addresses` or `notReadyAddresses`")
    ports = subset.get("ports", ())
    if len(ports) > 1:
        yield from (required(f"ports[{index}].name") for index, port in enumerate(ports) if "name" not in port)
