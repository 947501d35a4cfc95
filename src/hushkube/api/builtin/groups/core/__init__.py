"""The core group."""

from hushkube.api.builtin.groups.core import (
    configuration,
    containers,
    events,
    namespaces,
    nodes,
    placement,
    pod_specs,
    pods,
    quotas,
    resources,
    services,
    storage,
    templates,
    volumes,
)

__all__ = [
    "configuration",
    "containers",
    "events",
    "namespaces",
    "nodes",
    "placement",
    "pod_specs",
    "pods",
    "quotas",
    "resources",
    "services",
    "storage",
    "templates",
    "volumes",
]
