"""Write upstream's standing FlowSchemas and priority levels to `api/generated/flow_control.json`.

Usage: kubectl get flowschemas,prioritylevelconfigurations -o json | python scripts/generate_flow_control.py

The cluster must be a fresh one of Kubernetes 1.34.
"""

import json
import sys
import uuid
from pathlib import Path
from typing import Any

TARGET = Path(__file__).parent.parent / "src/hushkube/api/generated/flow_control.json"


def essentials(obj: dict[str, Any]) -> dict[str, Any]:
    metadata = {name: obj["metadata"][name] for name in ("name", "annotations", "generation")}
    metadata["uid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{obj['kind']}/{metadata['name']}"))
    return {"kind": obj["kind"], "metadata": metadata, "spec": obj["spec"], "status": {}}


if __name__ == "__main__":
    lines = [json.dumps(essentials(obj), separators=(",", ":")) for obj in json.load(sys.stdin)["items"]]
    TARGET.write_text("[\n" + ",\n".join(lines) + "\n]\n")
