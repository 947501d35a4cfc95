"""A small cluster with one of everything that a twin could get wrong, and ways to look at its twin."""

import subprocess
import sys
from pathlib import Path

from hushkube.testing import Change

HOLLOW = "hollow.hushkube.io/"
ZONE = "topology.kubernetes.io/zone"


def hushkube(*arguments, kubeconfig, **options):
    command = [Path(sys.executable).with_name("hushkube"), *arguments, "--kubeconfig", kubeconfig]
    return subprocess.run(command, capture_output=True, text=True, **options)


def template(name, cpu="100m", **spec):
    container = {"name": "main", "image": "shop", "resources": {"requests": {"cpu": cpu}}}
    container["readinessProbe"] = {"exec": {"command": ["true"]}, "periodSeconds": 1}
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}


def of(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, **fields}


def workload(kind, name, cpu="100m", **spec):
    selected = {"selector": {"matchLabels": {"app": name}}, "template": template(name, cpu)}
    return of("apps/v1", kind, name, spec={**selected, **spec})


def scripted(name, **annotations):
    pod = of("v1", "Pod", name, spec=template(name)["spec"])
    pod["metadata"]["annotations"] = {HOLLOW + key.replace("_", "-"): text for key, text in annotations.items()}
    return pod


def shop():
    job = {"template": template("load", restartPolicy="Never"), "ttlSecondsAfterFinished": 3600}
    rule = {"apiGroups": ["none.test"], "apiVersions": ["v1"], "resources": ["things"], "operations": ["CREATE"]}
    hook = {"name": "a.shop.test", "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    hook["clientConfig"] = {"service": {"namespace": "shop", "name": "web"}}
    scaling = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}, "maxReplicas": 3}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}},
        of("v1", "ServiceAccount", "default"),
        of("v1", "Secret", "password", stringData={"password": "hunter2"}),
        workload("Deployment", "web", cpu="1", replicas=9),
        workload("StatefulSet", "db", replicas=2, serviceName="web"),
        workload("DaemonSet", "log"),
        of("v1", "Service", "web", spec={"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80}]}),
        of("batch/v1", "Job", "load", spec=job),
        of("batch/v1", "CronJob", "nightly", spec={"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job}}),
        of("autoscaling/v2", "HorizontalPodAutoscaler", "db", spec=scaling),
        of("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "shop", webhooks=[hook]),
        scripted("unready", fail_probes="readiness"),
        scripted("unpulled", fail_pull="true"),
        of("v1", "Pod", "huge", spec=template("huge", cpu="1000")["spec"]),
    ]


def pod_states(pods):
    def state(pod):
        ready = [each["status"] for each in pod["status"].get("conditions", ()) if each["type"] == "Ready"]
        return pod["metadata"]["uid"], pod["spec"].get("nodeName"), pod["status"]["phase"], ready

    return {pod["metadata"]["name"]: state(pod) for pod in pods}


def comings_and_goings(cluster, import_it):
    """What is made or deleted, in the shop, after the import's own writes and during a further two hours."""
    with cluster.record() as recording:
        import_it()
        cluster.advance(hours=2)
        changes = [each for each in recording.catch_up() if isinstance(each, Change) and each.resource != "events"]
    return {(each.resource, each.name): each.object for each in changes if each.namespace == "shop"}
