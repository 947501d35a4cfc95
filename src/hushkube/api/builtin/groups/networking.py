"""Ingresses, NetworkPolicies and the records of address allocation."""

import re
from ipaddress import ip_network

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import USERS_METADATA, Draft, Faults, KindRules, Rulebook
from hushkube.api.status import forbidden, invalid, required
from hushkube.api.values import names

book = Rulebook("networking.v1")

book.kind("Ingress NetworkPolicy", KindRules(generation=("spec",)))
book.kind("IngressClass", KindRules(generation=("spec",), immutable=("spec.controller",)))
book.kind("IPAddress", KindRules(name=names.ip_address, immutable=("spec.parentRef",)))
book.kind("ServiceCIDR", KindRules(immutable=("spec.cidrs",), kept_by_status=USERS_METADATA))
book.free("ServiceCIDRStatus", "conditions")
book.needed("ServiceCIDRSpec", "cidrs")
book.fields("ServiceCIDRSpec", cidrs=c.each(c.cidr))


@book.check("ServiceCIDRSpec")
def _one_range_per_family(spec: Object) -> Faults:
    families = [":" in text for text in spec.get("cidrs", ())]
    if len(set(families)) < len(families):
        yield invalid("cidrs", spec["cidrs"], "may specify no more than one IP for each IP family")


# Ingress


def _host(host: str) -> Faults:
    if names.ip_version(host):
        yield invalid("", host, "must be a DNS name, not an IP address")
    yield from (invalid("", host, why) for why in names.dns_subdomain(host.removeprefix("*.")))


book.fields("IngressSpec", ingressClassName=c.dns_subdomain)
book.fields("IngressRule", host=_host)
book.fields(
    "IngressTLS", hosts=c.each(lambda host: c.dns_subdomain(host.removeprefix("*."))), secretName=c.dns_subdomain
)
book.fields("IngressServiceBackend", name=c.text(names.letter_label))
book.fields("ServiceBackendPort", name=c.text(names.port_name), number=c.port)
book.fields("IngressLoadBalancerIngress", ip=c.ip_address, hostname=c.dns_subdomain)
book.needed("IngressClassSpec", "controller")
book.fields("IngressClassSpec", controller=c.text(names.domain_path))
book.defaults("IngressClassParametersReference", scope="Cluster")
book.fields("IngressClassParametersReference", scope=c.one_of("Cluster", "Namespace"), namespace=c.dns_label)
book.fields("IngressClassParametersReference", apiGroup=c.dns_subdomain, kind=c.path_segment, name=c.path_segment)
book.fields("ParentReference", resource=c.path_segment, namespace=c.path_segment, name=c.path_segment)


@book.check("IngressSpec")
def _routes_somewhere(spec: Object) -> Faults:
    if not spec.keys() & {"rules", "defaultBackend"}:
        yield invalid("", None, "either `defaultBackend` or `rules` must be specified")


@book.check("HTTPIngressPath")
def _path(route: Object) -> Faults:
    path = route.get("path", "")
    literal = route.get("pathType") in ("Exact", "Prefix")
    if not path.startswith("/") and (literal or (path and route.get("pathType") == "ImplementationSpecific")):
        yield invalid("path", path, "must be an absolute path")
    if literal and re.search(r"(?i)//|/\.\.?(/|$)|%2f", path):
        yield invalid("path", path, "must not contain '//', '%2f', or a step of '.' or '..'")


@book.check("IngressBackend")
def _one_backend(backend: Object) -> Faults:
    if len(backend) != 1:
        yield invalid("", "", "must have either a resource or a service backend")
    elif "service" in backend and not backend["service"]["port"]:
        yield required("", "port name or number is required")
    elif "service" in backend and len(backend["service"]["port"]) > 1:
        yield invalid("", "", "cannot set both port name & port number")


# NetworkPolicy

book.defaults("NetworkPolicyPort", protocol="TCP")
book.fields("NetworkPolicyPort", port=c.port_or_name, endPort=c.port)
book.fields("IPBlock", cidr=c.cidr, **{"except": c.each(c.cidr)})


@book.fill("NetworkPolicySpec")
def _policy_types(spec: Draft) -> None:
    spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])


@book.check("NetworkPolicyPort")
def _port_range(port: Object) -> Faults:
    if "endPort" in port and not (isinstance(port.get("port"), int) and port["port"] <= port["endPort"]):
        yield invalid("endPort", port["endPort"], "needs a numeric `port` that is not above it")


@book.check("NetworkPolicyPeer")
def _one_peer(peer: Object) -> Faults:
    if not peer:
        yield required("", "must specify a peer")
    elif "ipBlock" in peer and len(peer) > 1:
        yield forbidden("", "may not specify both ipBlock and another peer")


@book.check("IPBlock")
def _exceptions_are_inside(block: Object) -> Faults:
    for index, text in enumerate(block.get("except", ())):
        if not names.cidr(text) and not names.cidr(block["cidr"]):
            part = ip_network(text, strict=False)
            whole = ip_network(block["cidr"], strict=False)
            if part.network_address not in whole or part.prefixlen <= whole.prefixlen:
                yield invalid(f"except[{index}]", text, "must be a strict subset of `cidr`")
