"""Getting a container's image as its pull policy says, with the kubelet's reasons and events.

The pod's worker backs off after a failure, for every runtime alike.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from hushkube.api.kinds import SECRETS
from hushkube.api.objects import Object
from hushkube.base.clock import Clock
from hushkube.node.images.credentials import Credentials, credentials_for
from hushkube.node.images.errors import reason_of
from hushkube.node.images.references import Reference, parse_reference
from hushkube.node.sandbox.protocol import BAD_NAME, NEVER_PULL, PULL_FAILED, Blocked, PodHandle

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


ImageT = TypeVar("ImageT", bound=_Sized)
ImageT_co = TypeVar("ImageT_co", bound=_Sized, covariant=True)


class ImageSource(Protocol[ImageT_co]):
    """Where a runtime keeps its images: containerd, or the user's store. Both methods raise OSError."""

    async def find(self, name: str) -> ImageT_co | None: ...

    async def pull(self, name: str, logins: Sequence[Credentials], tell: Callable[[str], None]) -> ImageT_co:
        """`logins` are tried in turn. `tell` hears, now and then, how far a long pull has come."""


class ImagePuller(Generic[ImageT]):
    """Finds or pulls the image of a container that is about to start."""

    def __init__(self, source: ImageSource[ImageT], clock: Clock) -> None:
        self._source = source
        self._clock = clock
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # so replicas pull only once

    async def get(self, handle: PodHandle, container: Container) -> ImageT:
        """Raises Blocked, or OSError if the source cannot be asked."""
        name = container.get("image", "")
        policy = container.get("imagePullPolicy", "IfNotPresent")
        reference = reference_of(container)
        image = None if policy == "Always" else await self._source.find(name)
        if image is None:
            if policy == "Never":
                why = f'Container image "{name}" is not present with pull policy of Never'
                raise Blocked(NEVER_PULL, why, retry=True)
            async with self._turns.setdefault(str(reference), asyncio.Lock()):
                image = None if policy == "Always" else await self._source.find(name)
                if image is None:
                    return await self._pull(handle, container, reference)
        present = f'Container image "{name}" already present on machine'
        handle.record_event(container["name"], "Normal", "Pulled", present)
        return image

    async def _pull(self, handle: PodHandle, container: Container, reference: Reference) -> ImageT:
        name = container["image"]

        def tell(progress: str) -> None:
            handle.record_event(container["name"], "Normal", "PullProgress", f'Pulling image "{name}": {progress}')

        begun = self._clock.monotonic()
        handle.record_event(container["name"], "Normal", "Pulling", f'Pulling image "{name}"')
        try:
            image = await self._source.pull(name, credentials_for(reference, _pull_secrets(handle)), tell)
        except OSError as error:
            raise Blocked(PULL_FAILED, reason_of(error), retry=True) from None
        took = f"in {self._clock.monotonic() - begun:.3f}s. Image size: {image.size} bytes."
        handle.record_event(container["name"], "Normal", "Pulled", f'Successfully pulled image "{name}" {took}')
        return image


def reference_of(container: Container) -> Reference:
    """Raises Blocked."""
    name = container.get("image", "")
    try:
        return parse_reference(name)
    except ValueError as error:
        why = f'Failed to apply default image tag "{name}": couldn\'t parse image name "{name}": {error}'
        raise Blocked(BAD_NAME, why) from None


def _pull_secrets(handle: PodHandle) -> list[Object]:
    names = [each["name"] for each in handle.pod["spec"].get("imagePullSecrets", ()) if each.get("name")]
    found = {name: handle.source((SECRETS, name)) for name in names}
    missing = ", ".join(name for name, secret in found.items() if secret is None)
    if missing:
        why = f"Unable to retrieve some image pull secrets ({missing}); attempting to pull the image may not succeed."
        handle.record_event("", "Warning", "FailedToRetrieveImagePullSecret", why)
    return [secret for secret in found.values() if secret is not None]
