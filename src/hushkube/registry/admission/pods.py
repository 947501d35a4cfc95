"""What a pod is given: its service account's token, and patience with a node that is away."""

from functools import lru_cache

from hushkube.api.kinds import SERVICE_ACCOUNTS
from hushkube.api.objects import MIRROR, Object, annotations_of, controller_of, with_fields
from hushkube.api.semantics.references import sources_of
from hushkube.api.wellknown import NOT_READY_TAINT, ROOT_CA_CONFIG_MAP, UNREACHABLE_TAINT
from hushkube.base.env import Env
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


def add_service_account(store: Store, env: Env, attributes: Attributes, pod: Object) -> Object:
    spec = pod["spec"]
    namespace = attributes.call.namespace
    if MIRROR in annotations_of(pod):
        if spec.get("serviceAccountName") or any(kind.plural == "secrets" for kind, _ in sources_of(pod)):
            raise attributes.forbidden(pod, "a mirror pod may not reference service accounts or secrets")
        return pod
    name = spec.get("serviceAccountName") or "default"
    # The default account is on its way in any new namespace, so a pod need not fail for being quicker.
    account = store[SERVICE_ACCOUNTS].get(namespace, name) or ({} if name == "default" else None)
    if account is None:
        raise attributes.forbidden(
            pod, f'error looking up service account {namespace}/{name}: serviceaccount "{name}" not found'
        )
    secrets = spec.get("imagePullSecrets") or account.get("imagePullSecrets")
    spec = with_fields(spec, serviceAccountName=name, serviceAccount=name, imagePullSecrets=secrets)
    if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
        owner = controller_of(pod)
        # Replicas can share their spec only if this name is the same in all of them.
        spec = _with_token(spec, TOKEN_VOLUME + owner.get("uid", "")[-5:] if owner else "", env)
    return with_fields(pod, spec=spec)


def _with_token(spec: Object, wanted_name: str, env: Env) -> Object:
    volumes = spec.get("volumes", [])
    present = next((volume["name"] for volume in volumes if volume.get("name", "").startswith(TOKEN_VOLUME)), None)
    usable = wanted_name.removeprefix(TOKEN_VOLUME).isalnum() and wanted_name.islower() and wanted_name.isascii()
    name = present or (wanted_name if usable else env.generate_name(TOKEN_VOLUME))
    mount = {"name": name, "readOnly": True, "mountPath": TOKEN_PATH}

    def mounted(container: Object) -> Object:
        mounts = container.get("volumeMounts", [])
        taken = any(other.get("mountPath") == TOKEN_PATH for other in mounts)
        return container if taken else with_fields(container, volumeMounts=[*mounts, mount])

    groups = {group: [*map(mounted, spec[group])] for group in ("initContainers", "containers") if spec.get(group)}
    if all(containers == spec[group] for group, containers in groups.items()):
        return spec
    return with_fields(
        spec, **groups, volumes=volumes if present else [*volumes, {"name": name, "projected": _TOKEN_FILES}]
    )


def add_tolerations(seconds: int, attributes: Attributes, pod: Object) -> Object:
    present = pod["spec"].get("tolerations", [])
    covered = {other.get("key", "") for other in present if other.get("effect", "NoExecute") == "NoExecute"}
    added = [toleration for toleration in _tolerations(seconds) if not covered & {"", toleration["key"]}]
    return with_fields(pod, spec=with_fields(pod["spec"], tolerations=present + added)) if added else pod


@lru_cache(maxsize=4)
def _tolerations(seconds: int) -> list[Object]:
    keys = (NOT_READY_TAINT, UNREACHABLE_TAINT)
    return [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds} for key in keys]
