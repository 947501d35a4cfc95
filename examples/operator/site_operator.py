"""Keeps a Deployment for each Site, and reports in the Site's status how many of its pods serve.

Run it with `kopf run --all-namespaces site_operator.py`.
"""

import kopf
import kubernetes

GROUP, VERSION, SITES = "example.test", "v1", "sites"


@kopf.on.login()
def login(**kwargs):
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.startup()
def start(settings, memo, **_):
    settings.posting.enabled = False
    settings.persistence.progress_storage = kopf.AnnotationsProgressStorage()
    memo.api = kubernetes.config.new_client_from_config()
    memo.api.user_agent = "site-operator"


@kopf.on.create(SITES, backoff=0.2)
@kopf.on.update(SITES, backoff=0.2)
def deploy(name, namespace, spec, memo, **_):
    labels = {"site": name}
    container = {"name": "web", "image": spec["image"], "readinessProbe": {"httpGet": {"port": 80}}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template},
    }
    kopf.append_owner_reference(deployment)
    apps = kubernetes.client.AppsV1Api(memo.api)
    try:
        apps.create_namespaced_deployment(namespace, deployment)
    except kubernetes.client.ApiException as error:
        if error.status != 409:
            raise
        apps.patch_namespaced_deployment(name, namespace, deployment)


@kopf.on.event("apps", "deployments", labels={"site": kopf.PRESENT})
def report(event, name, namespace, status, memo, **_):
    if event["type"] != "DELETED":
        serving = {"status": {"serving": status.get("readyReplicas", 0)}}
        sites = kubernetes.client.CustomObjectsApi(memo.api)
        sites.patch_namespaced_custom_object_status(GROUP, VERSION, namespace, SITES, name, serving)
