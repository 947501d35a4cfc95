"""What a runtime asks of the user's store: a container's image, by its pull policy, held and unpacked."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from hushkube.base.clock import Clock
from hushkube.base.tasks import background, race
from hushkube.node.images.arrivals import Arrivals
from hushkube.node.images.catalog import Image
from hushkube.node.images.credentials import Credentials
from hushkube.node.images.documents import RunConfig
from hushkube.node.images.errors import ImageError, reason_of
from hushkube.node.images.layers import existing_folders, unpacked
from hushkube.node.images.policy import ImagePuller, reference_of
from hushkube.node.images.progress import Progress
from hushkube.node.images.references import parse_reference
from hushkube.node.images.store import ImageStore
from hushkube.node.keeper.id_maps import IdMaps
from hushkube.node.sandbox.protocol import Blocked, PodHandle

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container

CREATE_ERROR = "CreateContainerError"
FIRST_REPORT_SECONDS = 2.0
LAST_REPORT_SECONDS = 300.0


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
        self._puller = ImagePuller(_StoreSource(store, clock.real), clock)
        # By image ID, or fifty replicas would each start a program to unpack the same layers.
        self._unpacking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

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
                async with self._unpacking.setdefault(image.id, asyncio.Lock()):
                    layers = await unpacked(self.store, image, self._maps, flat=flat)
            config = self.store.config(image)
        except OSError as error:
            why = f'cannot use the image "{container.get("image", "")}": {reason_of(error)}'
            raise Blocked(CREATE_ERROR, why, retry=True) from None
        handle.image_found(container["name"], image.status_id(reference_of(container)))
        return ReadyImage(image, config, layers)

    def release(self, holder: Path) -> None:
        """No container of this holder runs any more."""
        self.store.release(holder)

    def forget(self, handle: PodHandle) -> None:
        """The pod's sandbox is closed, so it no longer waits for any image."""
        self._arrivals.forget(id(handle))

    async def _find_or_pull(self, handle: PodHandle, container: Container) -> Image:
        full_name = str(reference_of(container))
        name = container["image"]
        policy = container.get("imagePullPolicy", "IfNotPresent")
        known = self.store.find(name)
        is_loaded = known is not None and full_name in known.loaded
        advice = _loaded_image_advice(name) if is_loaded and policy == "Always" else ""
        if advice:
            handle.record_event(container["name"], "Warning", "LoadedImageNotUsed", advice)
        try:
            if known is None and policy == "IfNotPresent":
                return await self._pull_unless_loaded(handle, container)
            return await self._puller.get(handle, container)
        except Blocked as error:
            self._arrivals.expect(id(handle), name, known, lambda _: handle.refresh())
            if advice:
                raise Blocked(error.reason, f"{error.message}. {advice}", retry=error.retry) from None
            raise

    async def _pull_unless_loaded(self, handle: PodHandle, container: Container) -> Image:
        """A registry that is out of reach may keep a pull waiting for long. A load ends that wait."""
        found: list[Image] = []
        loaded = asyncio.Event()

        def arrived(image: Image) -> None:
            if str(reference_of(container)) in image.loaded:
                loaded.set()

        async def pull() -> None:
            found.append(await self._puller.get(handle, container))

        self._arrivals.expect(loaded, container["image"], None, arrived)
        try:
            await race(pull(), loaded.wait())
        finally:
            self._arrivals.forget(loaded)
        return found[0] if found else await self._puller.get(handle, container)


def _loaded_image_advice(name: str) -> str:
    return (
        f'The image "{name}" was loaded into the store, but imagePullPolicy is Always, which is the default for the '
        "tag latest, so it is pulled instead. Set imagePullPolicy: IfNotPresent, or give the image another tag."
    )


class _StoreSource:
    """The `ImageSource` of a node that uses the store."""

    def __init__(self, store: ImageStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock

    async def find(self, name: str) -> Image | None:
        return self._store.find(name)

    async def pull(self, name: str, logins: Sequence[Credentials], tell: Callable[[str], None]) -> Image:
        from hushkube.node.images.pulling import pull  # only a node that pulls pays for importing it

        progress = Progress()
        async with background(self._report(progress, tell)):
            return await pull(self._store, parse_reference(name), logins, progress, self._clock)

    async def _report(self, progress: Progress, tell: Callable[[str], None]) -> None:
        """Less and less often, since a pod may record only so many events."""
        pause = FIRST_REPORT_SECONDS
        while True:
            await self._clock.sleep(pause)
            tell(str(progress))
            pause = min(2 * pause, LAST_REPORT_SECONDS)
