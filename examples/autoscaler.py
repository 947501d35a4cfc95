"""A node autoscaler in miniature: it adds a simulated node while there are pods that fit nowhere.

Run it with `pip install kubernetes` and KUBECONFIG set. It never removes a node.
"""

import time

from kubernetes import client, config

MOST_NODES = 20
LABEL = "example.com/autoscaled"
NODE = {
    "metadata": {
        "generateName": "auto-",
        "labels": {LABEL: "true"},
        "annotations": {"hollow.hushkube.io/node": "true"},
    },
    "status": {"capacity": {"cpu": "128", "memory": "512Gi", "pods": "110"}},
}


def is_unschedulable(pod):
    return any(condition.reason == "Unschedulable" for condition in pod.status.conditions or ())


def is_starting(node):
    return any(taint.key == "node.kubernetes.io/not-ready" for taint in node.spec.taints or ())


def main():
    config.load_kube_config()
    api = client.CoreV1Api()
    while True:
        nodes = api.list_node(label_selector=LABEL).items
        time.sleep(0.5)  # so that the scheduler can use the last one
        pods = api.list_pod_for_all_namespaces(field_selector="spec.nodeName=").items
        if any(map(is_unschedulable, pods)) and not any(map(is_starting, nodes)) and len(nodes) < MOST_NODES:
            print("added", api.create_node(NODE).metadata.name, flush=True)


if __name__ == "__main__":
    main()
