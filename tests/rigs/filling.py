"""Filling a real server with running pods, and reading what its process holds."""

import re
from pathlib import Path

from tests.rigs.waiting import until
from tests.rigs.workloads import template

PER_OWNER = 100


def fill(api, pods):
    """Its hollow nodes must have room."""
    for first in range(0, pods, PER_OWNER):
        labels = {"app": f"app-{first}"}
        spec = {"replicas": min(PER_OWNER, pods - first), "selector": labels, "template": template(labels["app"])}
        api.create(
            "/api/v1/namespaces/default/replicationcontrollers", {"metadata": {"name": labels["app"]}, "spec": spec}
        )

    def ready():
        owners = api.items("/api/v1/replicationcontrollers")
        return sum(owner["status"].get("readyReplicas", 0) for owner in owners)

    until(lambda: ready() == pods, 60 + pods / 50, 0.1 + pods / 50_000)


def resident_mib(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
