"""ServiceAccount: a pod gets its account's token and image pull secrets."""

from functools import partial

from hushkube.api.generated.types import Container, Pod, PodSpec
from hushkube.api.kinds import PODS, SERVICE_ACCOUNTS
from hushkube.api.objects import MIRROR, annotations_of, controller_of, with_fields
from hushkube.api.semantics.references import sources_of
from hushkube.api.wellknown import ROOT_CA_CONFIG_MAP
from hushkube.base.env import Env
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
TOKEN_VOLUME = "kube-api-access-"

_TOKEN_FILES = {
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": ROOT_CA_CONFIG_MAP, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {
            "downwardAPI": {
                "items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]
            }
        },
    ],
    "defaultMode": 0o644,
}


def steps(context: PluginContext) -> Steps:
    return [Step(Phase.MUTATE, partial(_add_service_account, context.store, context.env), [PODS])]


def _add_service_account(store: Store, env: Env, attributes: Attributes, pod: Pod) -> Pod:
    spec = pod["spec"]
    namespace = attributes.call.namespace
    if MIRROR in annotations_of(pod):
        if spec.get("serviceAccountName") or any(kind.plural == "secrets" for kind, _ in sources_of(pod)):
            raise attributes.forbidden(pod, "a mirror pod may not reference service accounts or secrets")
        return pod
    name = spec.get("serviceAccountName") or "default"
    account = store[SERVICE_ACCOUNTS].get(namespace, name) or {}
    # The default account is on its way in any new namespace, so a pod need not fail for being quicker.
    if not account and name != "default":
        why = f'error looking up service account {namespace}/{name}: serviceaccount "{name}" not found'
        raise attributes.forbidden(pod, why)
    secrets = spec.get("imagePullSecrets") or account.get("imagePullSecrets")
    spec = with_fields(spec, serviceAccountName=name, serviceAccount=name, imagePullSecrets=secrets)
    if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
        owner = controller_of(pod)
        # Replicas can share their spec only if this name is the same in all of them.
        wanted_name = TOKEN_VOLUME + owner.get("uid", "")[-5:] if owner else ""
        spec = _with_token(spec, wanted_name, env)
    return with_fields(pod, spec=spec)


def _with_token(spec: PodSpec, wanted_name: str, env: Env) -> PodSpec:
    volumes = spec.get("volumes", [])
    present = next((volume["name"] for volume in volumes if volume.get("name", "").startswith(TOKEN_VOLUME)), None)
    usable = wanted_name.removeprefix(TOKEN_VOLUME).isalnum() and wanted_name.islower() and wanted_name.isascii()
    name = present or (wanted_name if usable else env.generate_name(TOKEN_VOLUME))
    mount = {"name": name, "readOnly": True, "mountPath": TOKEN_PATH}

    def mounted(container: Container) -> Container:
        mounts = container.get("volumeMounts", [])
        taken = any(other.get("mountPath") == TOKEN_PATH for other in mounts)
        return container if taken else with_fields(container, volumeMounts=[*mounts, mount])

    given = {"initContainers": spec.get("initContainers"), "containers": spec.get("containers")}
    groups = {group: [*map(mounted, containers)] for group, containers in given.items() if containers}
    if all(containers == given[group] for group, containers in groups.items()):
        return spec
    if present:
        return with_fields(spec, **groups)
    return with_fields(spec, **groups, volumes=[*volumes, {"name": name, "projected": _TOKEN_FILES}])
