"""Which other objects a pod uses. A node is sent these, and may read no others."""

from collections.abc import Iterator
from typing import Any

from hushkube.api.kinds import CONFIG_MAPS, SECRETS, Kind
from hushkube.api.objects import Object, dig

Source = tuple[Kind[Any], str]
"""A ConfigMap or Secret in the pod's namespace."""

_IN_VOLUME = ((CONFIG_MAPS, "configMap", "name"), (SECRETS, "secret", "secretName"))
_IN_DRIVER = ((SECRETS, "secretRef", "name"), (SECRETS, "nodePublishSecretRef", "name"))
_IN_PROJECTION = ((CONFIG_MAPS, "configMap", "name"), (SECRETS, "secret", "name"))
_IN_ENV_FROM = ((CONFIG_MAPS, "configMapRef", "name"), (SECRETS, "secretRef", "name"))
_IN_ENV = ((CONFIG_MAPS, "configMapKeyRef", "name"), (SECRETS, "secretKeyRef", "name"))


def sources_of(pod: Object) -> set[Source]:
    spec = pod["spec"]
    found: set[Source] = {(SECRETS, ref["name"]) for ref in spec.get("imagePullSecrets", ()) if ref.get("name")}
    for volume in spec.get("volumes", ()):
        found.update(_named(volume, _IN_VOLUME))
        for source in volume.values():
            if isinstance(source, dict):
                found.update(_named(source, _IN_DRIVER))
        for projection in dig(volume, "projected", "sources") or ():
            found.update(_named(projection, _IN_PROJECTION))
    for group in ("initContainers", "containers", "ephemeralContainers"):
        for container in spec.get(group, ()):
            for source in container.get("envFrom", ()):
                found.update(_named(source, _IN_ENV_FROM))
            for variable in container.get("env", ()):
                if "valueFrom" in variable:
                    found.update(_named(variable["valueFrom"], _IN_ENV))
    return found


def claims_of(pod: Object) -> list[str]:
    """The names of the PersistentVolumeClaims that a pod mounts, with those that are made for it."""
    return [
        ephemeral_claim(pod, volume) if "ephemeral" in volume else volume["persistentVolumeClaim"]["claimName"]
        for volume in pod["spec"].get("volumes", ())
        if "persistentVolumeClaim" in volume or "ephemeral" in volume
    ]


def ephemeral_claim(pod: Object, volume: Object) -> str:
    return f"{pod['metadata']['name']}-{volume['name']}"


def _named(holder: Object, places: tuple[tuple[Kind[Any], str, str], ...]) -> Iterator[Source]:
    for kind, field, name_field in places:
        name = holder[field].get(name_field) if field in holder else None
        if name:
            yield kind, name
