"""Pulling an image into the store."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from hushkube.base.clock import Clock
from hushkube.node.images import documents
from hushkube.node.images.catalog import Image, Layer
from hushkube.node.images.credentials import Credentials
from hushkube.node.images.documents import Descriptor, Manifest
from hushkube.node.images.errors import ImageError
from hushkube.node.images.inflating import check_layer
from hushkube.node.images.locks import locked_file
from hushkube.node.images.progress import Progress, human_size
from hushkube.node.images.references import Reference
from hushkube.node.images.registries import host_of, read_registries
from hushkube.node.images.repository import Repository
from hushkube.node.images.store import ImageStore, blob_name
from hushkube.node.images.transport import open_transport

PARALLEL_DOWNLOADS = 3
TURN_POLL_SECONDS = 0.05


async def pull(
    store: ImageStore, reference: Reference, secrets: Sequence[Credentials], progress: Progress, clock: Clock
) -> Image:
    """From the first of the registry's mirrors that has it whole, or else from the registry. Raises OSError."""
    if reference.digest and not reference.digest.startswith("sha256:"):
        raise ImageError("only sha256 digests are supported")
    registries = read_registries()
    faults = []
    with ExitStack() as stack:
        scratch = await asyncio.to_thread(stack.enter_context, store.scratch())
        async with open_transport(registries) as transport:
            for endpoint in registries.endpoints(reference.registry):
                repository = Repository(transport, endpoint, reference, secrets, clock)
                try:
                    image = await _Pull(store, scratch, repository, progress, clock).fetch(reference)
                except ImageError as error:
                    faults.append(f"the mirror {host_of(endpoint.url)}: {error}" if endpoint.is_mirror else str(error))
                else:
                    added = await asyncio.to_thread(store.add, [image], scratch)
                    return added[0]
    raise ImageError(f'failed to pull and unpack image "{reference}": {"; ".join(faults)}')


class _Pull:
    """One attempt, at one registry or mirror, to get all of an image's blobs into a scratch folder."""

    def __init__(
        self, store: ImageStore, scratch: Path, repository: Repository, progress: Progress, clock: Clock
    ) -> None:
        self._store = store
        self._scratch = scratch
        self._repository = repository
        self._progress = progress
        self._clock = clock
        self._downloads = asyncio.Semaphore(PARALLEL_DOWNLOADS)

    async def fetch(self, reference: Reference) -> Image:
        image, digest = await self._unchanged(reference) or await self._fetch_image(reference)
        return replace(image, names=(str(reference),), digests=(f"{reference.repository}@{digest}",), loaded=())

    async def _unchanged(self, reference: Reference) -> tuple[Image, str] | None:
        """The image that the store has under this name, if the registry still has the same."""
        known = self._store.find(str(reference))
        if known is None or not known.digests:
            return None
        digest = await self._repository.current_digest(reference.digest or reference.tag)
        is_same = f"{reference.repository}@{digest}" in known.digests and reference.digest in ("", digest)
        return (known, digest) if is_same and all(map(self._take, known.blobs)) else None

    async def _fetch_image(self, reference: Reference) -> tuple[Image, str]:
        top, digest = await self._repository.manifest(reference.digest or reference.tag)
        config_blob, blobs = documents.parts_of(await self._for_this_machine(top))
        known = self._store.find(config_blob.digest)
        if known is not None and all(map(self._take, known.blobs)):
            return known, digest
        if config_blob.size > documents.MAX_DOCUMENT_BYTES:
            raise ImageError(f"the image's config is larger than {documents.MAX_DOCUMENT_BYTES >> 20} MiB")
        config_file = await self._fetch_blob(config_blob)
        config = documents.decode_config(config_file.read_bytes(), len(blobs))
        if config.os not in ("", "linux"):
            raise documents.no_match([config])
        layers = [Layer(blob.digest, blob.size, diff_id) for blob, diff_id in zip(blobs, config.diff_ids, strict=True)]
        await self._fetch_layers(layers)
        return Image(config_blob.digest, tuple(layers)), digest

    async def _for_this_machine(self, manifest: Manifest) -> Manifest:
        for _ in range(documents.MAX_INDEX_DEPTH):
            if manifest.manifests is None:
                return manifest
            manifest, _ = await self._repository.manifest(documents.choose_platform(manifest.manifests).digest)
        raise ImageError("the image's indexes are nested too deeply")

    async def _fetch_layers(self, layers: Sequence[Layer]) -> None:
        checked = {layer for image in self._store.catalog().images for layer in image.layers}
        wanted = [layer for layer in dict.fromkeys(layers) if not (self._take(layer.digest) and layer in checked)]
        missing = {layer.digest: layer.size for layer in wanted if not self._file(layer.digest).exists()}
        free = shutil.disk_usage(self._scratch).free
        if sum(missing.values()) > free:
            need = f"it needs {human_size(sum(missing.values()))}, and {human_size(free)} are free"
            raise ImageError(f"no space left on the disk of {self._store.folder}: {need}")
        self._progress.expect(missing)
        try:
            async with asyncio.TaskGroup() as group:
                for layer in wanted:
                    group.create_task(self._fetch_layer(layer))
        except* OSError as errors:
            raise errors.exceptions[0] from None

    async def _fetch_layer(self, layer: Layer) -> None:
        async with self._downloads:
            file = await self._fetch_blob(Descriptor(layer.digest, layer.size))
        self._progress.reach(layer.digest, layer.size)
        await asyncio.to_thread(check_layer, file, layer.diff_id)

    async def _fetch_blob(self, blob: Descriptor) -> Path:
        """A whole blob goes into the store at once, for whoever waits for it, and for the next try if this fails."""
        file = self._file(blob.digest)
        async with self._turn(blob.digest):
            if not self._take(blob.digest):
                draft = file.with_suffix(".part")
                await self._repository.download(blob, draft, partial(self._progress.reach, blob.digest))
                draft.rename(file)
                await asyncio.to_thread(self._store.keep_blob, file)
        if file.stat().st_size != blob.size:
            raise ImageError(f"the blob {blob.digest} does not have the {blob.size} bytes of its manifest")
        return file

    def _take(self, digest: str) -> bool:
        """Link a blob of the store into the scratch folder, where no `prune` can reach it."""
        try:
            os.link(self._store.blob(digest), self._file(digest))
        except (FileNotFoundError, FileExistsError):
            return self._file(digest).exists()
        return True

    def _file(self, digest: str) -> Path:
        return self._scratch / blob_name(digest)

    @asynccontextmanager
    async def _turn(self, digest: str) -> AsyncIterator[None]:
        """It asks again and again, since a thread that waits for a lock cannot be cancelled."""
        with ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(locked_file(self._store.turn_for("fetch", digest), wait=False))
                    break
                except BlockingIOError:
                    await self._clock.sleep(TURN_POLL_SECONDS)
            yield
