"""Write upstream's default roles and bindings to `registry/generated/`.

Usage: python scripts/generate_roles.py KUBECONFIG

KUBECONFIG leads to a fresh Kubernetes 1.34 cluster with its controllers running. `kubectl` must be on the PATH.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

TARGET = Path(__file__).parent.parent / "src/hushkube/registry/generated"
UNUSED = ("system:heapster", "system:kube-aggregator")


def file_of(name: str) -> str:
    """Our controllers run in-process and need no roles, so those of upstream's are kept apart."""
    return (
        "controller_roles.json" if name.startswith("system:controller:") or name.endswith("-approver") else "roles.json"
    )


def essentials(obj: dict[str, Any]) -> dict[str, Any]:
    metadata = {
        name: value for name, value in obj["metadata"].items() if name in ("name", "namespace", "labels", "annotations")
    }
    return obj | {"metadata": metadata}


def main(kubeconfig: str) -> None:
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings"
    label = "kubernetes.io/bootstrapping=rbac-defaults"
    command = ["kubectl", "--kubeconfig", kubeconfig, "get", kinds, "--all-namespaces", "-l", label, "-o", "json"]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["items"]
    files: dict[str, list[str]] = {}
    for obj in found:
        name = obj["metadata"]["name"]
        if not name.startswith(UNUSED):
            files.setdefault(file_of(name), []).append(json.dumps(essentials(obj), separators=(",", ":")))
    for file, lines in files.items():
        (TARGET / file).write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
