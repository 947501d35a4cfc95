"""What the store knows of its images, and how names move between them. No I/O."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hushkube.node.images.documents import Digest
from hushkube.node.images.references import Reference, parse_reference

FORMAT = 1


class Layer(Struct, frozen=True, rename="camel"):
    """One layer as it came. `digest` and `size` are of those bytes, and `diff_id` of the tar file in them."""

    digest: Digest
    size: int
    diff_id: Digest


class Image(Struct, frozen=True):
    """An image in the store. Its `id` is the digest of its config."""

    id: Digest
    layers: tuple[Layer, ...]
    """Bottom first."""
    names: tuple[str, ...] = ()
    """In full, as it was loaded or pulled. No two images share one."""
    digests: tuple[str, ...] = ()
    """Each `REPOSITORY@DIGEST` that is known to lead to it."""
    loaded: tuple[str, ...] = ()
    """Those of its names that last came from an archive, and not from a registry."""

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def blobs(self) -> list[str]:
        return [self.id, *(layer.digest for layer in self.layers)]

    def status_id(self, reference: Reference) -> str:
        """For `imageID` in the status of a container that has asked for it by this name."""
        if str(reference) in self.digests:
            return str(reference)
        return next((each for each in self.digests if each.startswith(f"{reference.repository}@")), self.id)

    def chain_ids(self) -> list[str]:
        """For each layer, a name for it together with all below it, as the OCI image specification defines it."""
        chain: list[str] = []
        for layer in self.layers:
            if chain:
                chain.append(hashlib.sha256(f"sha256:{chain[-1]} {layer.diff_id}".encode()).hexdigest())
            else:
                chain.append(layer.diff_id.removeprefix("sha256:"))
        return chain


class Catalog(Struct, frozen=True):
    """The content of `catalog.json`."""

    format: int = FORMAT
    images: tuple[Image, ...] = ()

    def find(self, name: str) -> Image | None:
        """By a name as a pod has it, or by a whole ID. Raises ValueError."""
        if re.fullmatch(r"sha256:[0-9a-f]{64}", name):
            return next((image for image in self.images if image.id == name), None)
        full = str(parse_reference(name))
        return next((image for image in self.images if full in image.names or full in image.digests), None)

    def with_image(self, new: Image) -> Catalog:
        """It takes its names from the images that had them. If it was there, it keeps its names and layers."""
        old = self.find(new.id)
        if old is not None:
            new = replace(
                old,
                names=_union(old.names, new.names),
                digests=_union(old.digests, new.digests),
                loaded=_union(_without(old.loaded, new.names), new.loaded),
            )
        others = self.without_names({*new.names, *new.digests}).images
        return Catalog(images=tuple(sorted((new, *(each for each in others if each.id != new.id)), key=_id_of)))

    def without_names(self, names: Collection[str]) -> Catalog:
        images = (
            replace(
                image,
                names=_without(image.names, names),
                digests=_without(image.digests, names),
                loaded=_without(image.loaded, names),
            )
            for image in self.images
        )
        return Catalog(images=tuple(images))

    def without_images(self, ids: Collection[str]) -> Catalog:
        return Catalog(images=tuple(image for image in self.images if image.id not in ids))


def _id_of(image: Image) -> str:
    return image.id


def _union(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))


def _without(names: Iterable[str], unwanted: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in unwanted)
