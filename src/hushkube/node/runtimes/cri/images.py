"""Getting a container's image as its pull policy says, with the kubelet's reasons and events."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from hushkube.api.kinds import SECRETS
from hushkube.api.objects import Object
from hushkube.base.clock import Clock
from hushkube.node.runtimes.cri.client import Containerd, CriRefused
from hushkube.node.runtimes.cri.messages import Message
from hushkube.node.runtimes.cri.references import Repository, credentials_for, repository_of
from hushkube.node.sandbox.protocol import BAD_NAME, NEVER_PULL, PULL_FAILED, Blocked, PodHandle

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container

PULL_SECONDS = 3600.0


class ImagePuller:
    """Finds or pulls the image of a container that is about to start."""

    def __init__(self, containerd: Containerd, clock: Clock) -> None:
        self._containerd = containerd
        self._clock = clock
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # so replicas pull only once

    async def get(self, handle: PodHandle, container: Container) -> Message:
        """CRI's Image. Raises Blocked or OSError."""
        name = container.get("image", "")
        policy = container.get("imagePullPolicy", "IfNotPresent")
        try:
            repository = repository_of(name)
        except ValueError as error:
            why = f'Failed to apply default image tag "{name}": couldn\'t parse image name "{name}": {error}'
            raise Blocked(BAD_NAME, why) from None
        image = None if policy == "Always" else await self._find(name)
        if image is None:
            if policy == "Never":
                why = f'Container image "{name}" is not present with pull policy of Never'
                raise Blocked(NEVER_PULL, why, retry=True)
            async with self._turns.setdefault(name, asyncio.Lock()):
                image = None if policy == "Always" else await self._find(name)
                if image is None:
                    return await self._pull(handle, container, repository)
        handle.record_event(
            container["name"], "Normal", "Pulled", f'Container image "{name}" already present on machine'
        )
        return image

    async def _find(self, name: str) -> Message | None:
        status = await self._containerd.call_when_up("ImageStatus", image={"image": name})
        return status.image if status.HasField("image") else None

    async def _pull(self, handle: PodHandle, container: Container, repository: Repository) -> Message:
        name = container["image"]
        begun = self._clock.monotonic()
        faults = []
        handle.record_event(container["name"], "Normal", "Pulling", f'Pulling image "{name}"')
        for credentials in credentials_for(repository, _pull_secrets(handle)) or [{}]:
            try:
                pulled = await self._containerd.call(
                    "PullImage", PULL_SECONDS, image={"image": name}, auth=credentials or None
                )
            except OSError as error:
                faults.append(str(error))
                continue
            image = await self._find(pulled.image_ref)
            if image is None:
                raise CriRefused(f'the image "{name}" was removed as soon as it was pulled')
            took = f"in {self._clock.monotonic() - begun:.3f}s. Image size: {image.size} bytes."
            handle.record_event(container["name"], "Normal", "Pulled", f'Successfully pulled image "{name}" {took}')
            return image
        raise Blocked(PULL_FAILED, "; ".join(dict.fromkeys(faults)), retry=True)


def _pull_secrets(handle: PodHandle) -> Iterator[Object]:
    names = [each["name"] for each in handle.pod["spec"].get("imagePullSecrets", ()) if each.get("name")]
    found = {name: handle.source((SECRETS, name)) for name in names}
    missing = ", ".join(name for name, secret in found.items() if secret is None)
    if missing:
        why = f"Unable to retrieve some image pull secrets ({missing}); attempting to pull the image may not succeed."
        handle.record_event("", "Warning", "FailedToRetrieveImagePullSecret", why)
    return filter(None, found.values())
