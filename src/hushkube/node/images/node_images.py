"""What a runtime asks of the user's store: a container's image, by its pull policy, held and unpacked."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hushkube.base.clock import Clock
from hushkube.node.images.arrivals import Arrivals
from hushkube.node.images.catalog import Image
from hushkube.node.images.credentials import Credentials
from hushkube.node.images.documents import RunConfig
from hushkube.node.images.errors import ImageError, reason_of
from hushkube.node.images.layers import existing_folders, unpacked
from hushkube.node.images.policy import ImagePuller, reference_of
from hushkube.node.images.store import ImageStore
from hushkube.node.keeper.id_maps import IdMaps
from hushkube.node.sandbox.protocol import Blocked, PodHandle

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container

CREATE_ERROR = "CreateContainerError"


class ReadyImage(NamedTuple):
    """All that a runtime needs to start a container from an image."""

    image: Image
    config: RunConfig
    layers: list[Path]
    """At least one folder, bottom first. See `layers.unpacked`."""


class NodeImages:
    """One node's use of the store. `run` must be running beside it."""

    def __init__(self, store: ImageStore, maps: IdMaps, clock: Clock) -> None:
        self.store = store
        self._maps = maps
        self._arrivals = Arrivals(store, clock.real)
        self._puller = ImagePuller(_StoreSource(store, self._arrivals, clock.real), clock)
        self._unpacking = asyncio.Lock()  # or fifty replicas would each start a program to unpack the same layers

    async def run(self) -> None:
        """Until cancelled, wake the pods whose image is loaded or pulled by someone else."""
        await self._arrivals.run()

    async def get(self, handle: PodHandle, container: Container, holder: Path, *, flat: bool = False) -> ReadyImage:
        """Get the image and hold it for `holder`, as `ImageStore.hold` says. This calls `image_found`.

        With `flat`, its layers are merged in one folder. Raises Blocked.
        """
        try:
            image = await self._find_or_pull(handle, container)
            if not await asyncio.to_thread(self.store.hold, image, holder):
                raise ImageError("it was removed from the store a moment ago")
            layers = existing_folders(self.store, image, self._maps, flat=flat)
            if not layers:
                async with self._unpacking:
                    layers = await unpacked(self.store, image, self._maps, flat=flat)
            config = self.store.config(image)
        except OSError as error:
            why = f'cannot use the image "{container.get("image", "")}": {reason_of(error)}'
            raise Blocked(CREATE_ERROR, why, retry=True) from None
        handle.image_found(container["name"], image.status_id)
        return ReadyImage(image, config, layers)

    def release(self, holder: Path) -> None:
        """No container of this holder runs any more."""
        self.store.release(holder)

    def forget(self, handle: PodHandle) -> None:
        """The pod's sandbox is closed, so it no longer waits for any image."""
        self._arrivals.forget(id(handle))

    async def _find_or_pull(self, handle: PodHandle, container: Container) -> Image:
        reference_of(container)
        name = container["image"]
        is_always_pulled = container.get("imagePullPolicy") == "Always"
        known = self.store.find(name)
        advice = loaded_image_advice(name) if is_always_pulled and known is not None and known.loaded else ""
        if advice:
            handle.record_event(container["name"], "Warning", "LoadedImageNotUsed", advice)
        try:
            return await self._puller.get(handle, container)
        except Blocked as error:
            self._arrivals.expect(id(handle), name, known, lambda _: handle.refresh())
            if advice:
                raise Blocked(error.reason, f"{error.message}. {advice}", retry=error.retry) from None
            raise


def loaded_image_advice(name: str) -> str:
    return (
        f'The image "{name}" was loaded into the store, but imagePullPolicy is Always, which is the default for the '
        "tag latest, so it is pulled instead. Set imagePullPolicy: IfNotPresent, or give the image another tag."
    )


class _StoreSource:
    """The `ImageSource` of a node that uses the store."""

    def __init__(self, store: ImageStore, arrivals: Arrivals, clock: Clock) -> None:
        self._store = store
        self._arrivals = arrivals
        self._clock = clock

    async def find(self, name: str) -> Image | None:
        return self._store.find(name)

    async def pull(self, name: str, logins: Sequence[Credentials], tell: Callable[[str], None]) -> Image:
        raise ImageError("it is not in the store")
