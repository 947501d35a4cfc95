"""Write upstream's feature gates, with their defaults, to `envtest/generated/`.

Usage: python scripts/generate_feature_gates.py KUBECONFIG

KUBECONFIG leads to a kube-apiserver 1.34 that was given no `--feature-gates`. `kubectl` must be on the PATH.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

TARGET = Path(__file__).parent.parent / "src/hushkube/envtest/generated/feature_gates.json"


def main(kubeconfig: str) -> None:
    command = ["kubectl", "--kubeconfig", kubeconfig, "get", "--raw", "/metrics"]
    metrics = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    found = re.findall(r'^kubernetes_feature_enabled\{name="(\w+)".*\} ([01])$', metrics, re.MULTILINE)
    TARGET.write_text(json.dumps({name: value == "1" for name, value in sorted(found)}, indent=0) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
