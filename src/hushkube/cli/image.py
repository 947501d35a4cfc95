"""`hushkube image`: the user's image store. No cluster needs to run."""

from __future__ import annotations

import io
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

import click

from hushkube.base.errors import FatalError
from hushkube.base.terminal import say

if TYPE_CHECKING:
    from hushkube.node.images.catalog import Image
    from hushkube.node.images.progress import Progress
    from hushkube.node.images.references import Reference
    from hushkube.node.images.removal import Removal
    from hushkube.node.images.store import ImageStore

REDRAW_SECONDS = 0.1

_LATEST_ADVICE = (
    "Note: a pod pulls an image with the tag latest, or with none, instead of using the loaded one.",
    "Set imagePullPolicy: IfNotPresent in the pod, or give the image another tag, such as :dev.",
)


@click.group(short_help="Load, pull, list and remove images.")
def command() -> None:
    """Manage your image store, which all your clusters and nodes share. No cluster needs to run."""


@command.command(short_help="Load an archive from `docker save`, or an OCI archive.")
@click.argument("file", type=click.Path(allow_dash=True))
@click.option("--name", metavar="IMAGE", help="Give the image this name, in place of those in the archive.")
def load(file: str, name: str | None) -> None:
    """Load the images in FILE, which may be compressed. With - as FILE, read the standard input:

    \b
    docker save shop:dev | hushkube image load -
    """
    from hushkube.node.images.archives import load_archive
    from hushkube.node.images.references import DEFAULT_TAG, parse_reference

    given_name = None if name is None else _reference(name)
    with _store(f"cannot load {'the standard input' if file == '-' else file}") as store:
        if file == "-" and sys.stdin.isatty():
            raise OSError("it is a terminal: pipe an archive into it")
        with click.open_file(file, "rb") as archive:
            images = load_archive(store, cast("io.BufferedReader", archive), given_name)
    loaded = [(parse_reference(each), image) for image in images for each in image.names]
    for reference, image in loaded:
        say(f"Loaded {reference.short} ({_summary(image)})")
    if any(reference.tag == DEFAULT_TAG for reference, _ in loaded):
        for line in _LATEST_ADVICE:
            say(line, file=sys.stderr)


@command.command(short_help="Pull images from their registries.")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
def pull(images: tuple[str, ...]) -> None:
    """Pull each IMAGE, with the logins of `docker login`. Layers that the store has are not fetched again."""
    import asyncio

    for reference in [_reference(name) for name in images]:
        with _store("") as store:
            image = asyncio.run(_pull(store, reference))
        say(f"Pulled {reference.short} ({_summary(image)})")


@command.command("list", short_help="List the images in the store.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with whole names, IDs and digests.")
def list_images(as_json: bool) -> None:
    """List the images in the store. SIZE is that of the layers as they came, before unpacking."""
    from hushkube.node.images.progress import human_size

    with _store("cannot list the images") as store:
        images = store.catalog().images
        containers = Counter(store.holds().values())
    if as_json:
        click.echo(json.dumps([_as_json(image, containers[image.id]) for image in images], indent=2))
        return
    rows = [
        (name, _short_id(image), human_size(image.size), source, str(containers[image.id]))
        for image in images
        for name, source in _names_and_sources(image)
    ]
    table = [("NAME", "ID", "SIZE", "SOURCE", "CONTAINERS"), *sorted(rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("   ".join(map(str.ljust, row, widths)).rstrip())


@command.command("rm", short_help="Remove images.")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True)
def remove_images(images: tuple[str, ...]) -> None:
    """Remove each IMAGE, given by its name or its ID. Its files go with its last name, unless a container uses them."""
    from hushkube.node.images.removal import remove

    with _store("cannot remove") as store:
        _tell(remove(store, images))


@command.command("prune", short_help="Remove the images that have no name.")
@click.option("-a", "--all", "everything", is_flag=True, help="Also those that have a name, even loaded ones.")
def prune_images(everything: bool) -> None:
    """Remove the images that have lost their name, and what failed pulls have left. Images in use stay."""
    from hushkube.node.images.removal import prune

    with _store("cannot prune") as store:
        removal = prune(store, everything=everything)
    _tell(removal)
    if not (removal.deleted or removal.in_use):
        say("No image to remove")


@contextmanager
def _store(cannot: str) -> Iterator[ImageStore]:
    from hushkube.node.images.errors import reason_of
    from hushkube.node.images.store import ImageStore

    try:
        yield ImageStore()
    except OSError as error:
        raise FatalError(f"{cannot}: {reason_of(error)}" if cannot else reason_of(error)) from None


def _reference(name: str) -> Reference:
    from hushkube.node.images.references import parse_reference

    try:
        return parse_reference(name)
    except ValueError as error:
        raise FatalError(f"{name!r} is not the name of an image: {error}") from None


async def _pull(store: ImageStore, reference: Reference) -> Image:
    from hushkube.base.clock import Clock
    from hushkube.base.tasks import background
    from hushkube.node.images import pulling
    from hushkube.node.images.progress import Progress

    progress = Progress()
    async with background(_draw(reference.short, progress)):
        return await pulling.pull(store, reference, (), progress, Clock())


async def _draw(name: str, progress: Progress) -> None:
    """On a terminal, until cancelled."""
    if not sys.stderr.isatty():
        return
    import asyncio

    from rich import progress as bars
    from rich.console import Console

    label = bars.TextColumn("{task.description}", markup=False)
    columns = (label, bars.BarColumn(), bars.DownloadColumn(), bars.TransferSpeedColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(name, total=None)
        while True:
            bar.update(task, total=progress.total or None, completed=progress.done, refresh=True)
            await asyncio.sleep(REDRAW_SECONDS)


def _tell(removal: Removal) -> None:
    from hushkube.node.images.references import parse_reference

    for name in removal.names:
        say(f"Removed the name {parse_reference(name).short}")
    for image in removal.deleted:
        say(f"Deleted {_summary(image)}")
    for image in removal.in_use:
        say(f"Kept {_short_id(image)}, which a container uses; `hushkube image prune` can delete it later")


def _as_json(image: Image, containers: int) -> dict[str, object]:
    return {
        "id": image.id,
        "names": image.names,
        "digests": image.digests,
        "size": image.size,
        "loaded": image.loaded,
        "containers": containers,
    }


def _summary(image: Image) -> str:
    from hushkube.node.images.progress import human_size

    return f"{_short_id(image)}, {human_size(image.size)}"


def _short_id(image: Image) -> str:
    return image.id.removeprefix("sha256:")[:12]


def _names_and_sources(image: Image) -> list[tuple[str, str]]:
    from hushkube.node.images.references import parse_reference

    named = [(parse_reference(name).short, "loaded" if name in image.loaded else "pulled") for name in image.names]
    return named or [("<none>", "-")]
