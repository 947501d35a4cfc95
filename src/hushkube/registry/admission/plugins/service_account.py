"""ServiceAccount: a pod gets its account's token and image pull secrets."""

from functools import partial

from hushkube.api.generated.types import Container, Pod, PodSpec
from hushkube.api.kinds import PODS, SERVICE_ACCOUNTS
from hushkube.api.objects import EMPTY, MIRROR, Object, annotations_of, controller_of, with_fields
from hushkube.api.semantics.references import sources_of
from hushkube.api.wellknown import ROOT_CA_CONFIG_MAP
from hushkube.base.env import Env
from hushkube.base.memo import by_identity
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
    account = store[SERVICE_ACCOUNTS].get(namespace, name) or EMPTY
    # The default account is on its way in any new namespace, so a pod need not fail for being quicker.
    if not account and name != "default":
        why = f'error looking up service account {namespace}/{name}: serviceaccount "{name}" not found'
        raise attributes.forbidden(pod, why)
    owner = controller_of(pod)
    spec = _with_account(spec, account)
    if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
        spec = (owner and _with_owners_token(spec, owner)) or _with_token(spec, env.generate_name(TOKEN_VOLUME))
    return {**pod, "spec": spec}


@by_identity
def _with_account(spec: PodSpec, account: Object) -> PodSpec:
    name = spec.get("serviceAccountName") or "default"
    secrets = spec.get("imagePullSecrets") or account.get("imagePullSecrets")
    return with_fields(spec, serviceAccountName=name, serviceAccount=name, imagePullSecrets=secrets)


@by_identity
def _with_owners_token(spec: PodSpec, owner: Object) -> PodSpec | None:
    """Replicas can share their spec only if the volume has one name in all. None if the owner's UID gives no name."""
    suffix = owner.get("uid", "")[-5:]
    name = TOKEN_VOLUME + suffix
    return _with_token(spec, name) if suffix.isalnum() and name.islower() and name.isascii() else None


def _with_token(spec: PodSpec, wanted_name: str) -> PodSpec:
    volumes = spec.get("volumes", [])
    present = next((volume["name"] for volume in volumes if volume.get("name", "").startswith(TOKEN_VOLUME)), None)
    name = present or wanted_name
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
