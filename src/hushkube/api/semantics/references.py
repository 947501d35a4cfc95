"""Which other objects a pod uses. A node is sent these, and may read no others."""

from collections.abc import Iterator, Sequence
from typing import Any

from hushkube.api.kinds import CONFIG_MAPS, SECRETS, Kind
from hushkube.api.objects import Object, dig
from hushkube.base.memo import by_identity

Source = tuple[Kind[Any], str]
"""A ConfigMap or Secret in the pod's namespace."""
_Items = Sequence[Object] | None

_HOLDERS = ("imagePullSecrets", "volumes", "initContainers", "containers", "ephemeralContainers")
_IN_VOLUME = ((CONFIG_MAPS, "configMap", "name"), (SECRETS, "secret", "secretName"))
_IN_DRIVER = ((SECRETS, "secretRef", "name"), (SECRETS, "nodePublishSecretRef", "name"))
_IN_PROJECTION = ((CONFIG_MAPS, "configMap", "name"), (SECRETS, "secret", "name"))
_IN_ENV_FROM = ((CONFIG_MAPS, "configMapRef", "name"), (SECRETS, "secretRef", "name"))
_IN_ENV = ((CONFIG_MAPS, "configMapKeyRef", "name"), (SECRETS, "secretKeyRef", "name"))


def sources_of(pod: Object) -> frozenset[Source]:
    return _sources_in(*map(pod["spec"].get, _HOLDERS))


@by_identity
def _sources_in(pull_secrets: _Items, volumes: _Items, *container_groups: _Items) -> frozenset[Source]:
    found: set[Source] = {(SECRETS, ref["name"]) for ref in pull_secrets or () if ref.get("name")}
    for volume in volumes or ():
        found.update(_named(volume, _IN_VOLUME))
        for source in volume.values():
            if isinstance(source, dict):
                found.update(_named(source, _IN_DRIVER))
        for projection in dig(volume, "projected", "sources") or ():
            found.update(_named(projection, _IN_PROJECTION))
    for containers in container_groups:
        for container in containers or ():
            for source in container.get("envFrom", ()):
                found.update(_named(source, _IN_ENV_FROM))
            for variable in container.get("env", ()):
                if "valueFrom" in variable:
                    found.update(_named(variable["valueFrom"], _IN_ENV))
    return frozenset(found)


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
