"""Where the kinds that describe a pod have that description."""

from collections.abc import Mapping
from typing import Any

from hushkube.api import kinds as k
from hushkube.api.objects import EMPTY, Object, dig

CONTAINER_GROUPS = ("initContainers", "containers", "ephemeralContainers")

TEMPLATE_PATHS: Mapping[k.Kind[Any], tuple[str, ...]] = {
    k.PODS: (),
    k.POD_TEMPLATES: ("template",),
    k.CRON_JOBS: ("spec", "jobTemplate", "spec", "template"),
    **dict.fromkeys(
        (k.REPLICATION_CONTROLLERS, k.REPLICA_SETS, k.DEPLOYMENTS, k.STATEFUL_SETS, k.DAEMON_SETS, k.JOBS),
        ("spec", "template"),
    ),
}


def template_of(kind: k.Kind[Any], obj: Object) -> Object:
    """A pod is its own template."""
    return dig(obj, *TEMPLATE_PATHS[kind]) or EMPTY
