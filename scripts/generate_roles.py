"""Write upstream's default roles and bindings to `registry/generated/roles.json`.

Usage: python scripts/generate_roles.py KUBECONFIG

KUBECONFIG leads to a fresh Kubernetes 1.34 cluster with its controllers running. `kubectl` must be on the PATH.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

TARGET = Path(__file__).parent.parent / "src/hushkube/registry/generated/roles.json"
# Our controllers run in-process and need no roles, and nothing here signs certificates or serves heapster.
UNUSED = ("system:controller:", "system:certificates.k8s.io:", "system:heapster", "system:kube-aggregator")


def essentials(obj: dict[str, Any]) -> dict[str, Any]:
    metadata = {
        name: value for name, value in obj["metadata"].items() if name in ("name", "namespace", "labels", "annotations")
    }
    return obj | {"metadata": metadata}


def main(kubeconfig: str) -> None:
    kinds, label = "clusterroles,clusterrolebindings,roles,rolebindings", "kubernetes.io/bootstrapping=rbac-defaults"
    command = ["kubectl", "--kubeconfig", kubeconfig, "get", kinds, "--all-namespaces", "-l", label, "-o", "json"]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["items"]
    lines = [
        json.dumps(essentials(obj), separators=(",", ":"))
        for obj in found
        if not obj["metadata"]["name"].startswith(UNUSED)
    ]
    TARGET.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
