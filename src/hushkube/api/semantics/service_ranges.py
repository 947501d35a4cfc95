"""ServiceCIDRs, and the IPAddresses that stand for cluster IPs."""

from __future__ import annotations

from ipaddress import IPv4Network

from hushkube.api.objects import Object, has_condition, is_deleting, labels_of

DEFAULT_RANGE = "kubernetes"
_MANAGED_BY = "ipaddress.kubernetes.io/managed-by"
ALLOCATED_LABELS = {"ipaddress.kubernetes.io/ip-family": "IPv4", _MANAGED_BY: "ipallocator.k8s.io"}


def is_allocated(address: Object) -> bool:
    """Whether an IPAddress stands for a Service's cluster IP, and is not a user's own."""
    return labels_of(address).get(_MANAGED_BY) == ALLOCATED_LABELS[_MANAGED_BY]


def networks_of(service_range: Object) -> list[IPv4Network]:
    """This cluster has no IPv6."""
    return [IPv4Network(cidr, strict=False) for cidr in service_range["spec"].get("cidrs", ()) if ":" not in cidr]


def is_usable(service_range: Object) -> bool:
    """One that no controller has looked at yet is."""
    return not is_deleting(service_range) and not has_condition(service_range, "Ready", "False")
