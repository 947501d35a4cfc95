"""Removing names and images from the store, and the files that no image needs. What a container holds stays."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hushkube.base.errors import no_such
from hushkube.node.images.catalog import Catalog, Image
from hushkube.node.images.errors import ImageError
from hushkube.node.images.layers import folder_names
from hushkube.node.images.references import parse_reference
from hushkube.node.images.store import ImageStore, blob_name


class Removal(NamedTuple):
    """What a removal does."""

    names: Sequence[str]
    """Those that no longer lead to an image."""
    deleted: Sequence[Image]
    in_use: Sequence[Image]
    """These would have been deleted, but containers hold them."""


def remove(store: ImageStore, wanted: Sequence[str]) -> Removal:
    """Each is a name, or an ID or its beginning. If one is unknown, nothing is removed. Raises OSError."""
    return _carry_out(store, lambda catalog, held: plan_removal(catalog, held, wanted))


def prune(store: ImageStore, *, everything: bool) -> Removal:
    """Remove the images without a name, or all, and what failed pulls have left. Raises OSError."""
    return _carry_out(store, lambda catalog, held: plan_pruning(catalog, held, everything=everything))


def plan_removal(catalog: Catalog, held: Collection[str], wanted: Sequence[str]) -> Removal:
    """An image goes with its last name."""
    meant = [_meant_by(catalog, text) for text in wanted]
    names = list(dict.fromkeys(name for _, its_names in meant for name in its_names))
    nameless = list(dict.fromkeys(image for image, _ in meant if set(image.names) <= set(names)))
    return Removal(
        names,
        deleted=[image for image in nameless if image.id not in held],
        in_use=[image for image in nameless if image.id in held],
    )


def plan_pruning(catalog: Catalog, held: Collection[str], *, everything: bool) -> Removal:
    unwanted = [image for image in catalog.images if everything or not image.names]
    deleted = [image for image in unwanted if image.id not in held]
    in_use = [image for image in unwanted if image.id in held]
    return Removal([name for image in deleted for name in image.names], deleted, in_use)


def _meant_by(catalog: Catalog, text: str) -> tuple[Image, Sequence[str]]:
    """The image, and those of its names that are meant."""
    try:
        name = str(parse_reference(text))
    except ValueError as error:
        raise ImageError(f"{text!r} is not the name of an image: {error}") from None
    image = catalog.find(text)
    if image is not None:
        return image, [name] if name in image.names else image.names
    if re.fullmatch(r"[0-9a-f]{4,64}", blob_name(text)):
        found = [image for image in catalog.images if blob_name(image.id).startswith(blob_name(text))]
        if len(found) > 1:
            raise ImageError(f"{len(found)} images have an ID that begins with {text}")
        if found:
            return found[0], found[0].names
    known = [parse_reference(name).short for image in catalog.images for name in image.names]
    raise ImageError(no_such("image", text, known))


def _carry_out(store: ImageStore, plan: Callable[[Catalog, Collection[str]], Removal]) -> Removal:
    """Files are only moved while the store is locked. Removing them, which is slow, comes after."""
    with store.using_reserve(), store.scratch() as trash, store.changing() as before:
        store.drop_ended_holds()
        removal = plan(before, set(store.holds().values()))
        after = before.without_names(removal.names).without_images({image.id for image in removal.deleted})
        if after != before:
            store.write_catalog(after)
        for number, path in enumerate(list(_garbage(store, after))):
            path.rename(trash / str(number))
    return removal


def _garbage(store: ImageStore, catalog: Catalog) -> Iterator[Path]:
    blobs = {blob_name(digest) for image in catalog.images for digest in image.blobs}
    folders = {name for image in catalog.images for name in folder_names(image)}
    yield from (path for path in store.blobs.iterdir() if path.name not in blobs)
    yield from (path for path in store.layers.glob("*/*") if path.name not in folders)
