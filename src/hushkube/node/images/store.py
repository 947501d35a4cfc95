"""The user's images on disk, which any number of processes use at once. docs/reference/images.md has the layout.

Whatever is being made lies in a locked scratch folder until it is whole, and is then moved into place. The catalog is
replaced in one step and is read without a lock. Changing it, holding an image and removing files take the store's lock.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from hushkube.base.files import write_file
from hushkube.node.images.catalog import FORMAT, Catalog, Image
from hushkube.node.images.documents import RunConfig, decode, decode_config
from hushkube.node.images.errors import ImageError
from hushkube.node.images.locks import locked_directory, locked_file
from hushkube.node.keeper.id_maps import remove_tree

STORE_VARIABLE = "HUSHKUBE_IMAGE_STORE"
RESERVE_BYTES = 256 << 10
HOLDS_PER_SWEEP = 100
"""A hold whose holder was removed leaves its file behind, and those must not pile up."""


class _Versioned(msgspec.Struct):
    format: int


class ImageStore:
    """One store. Nothing is made on disk before the first write. Methods block, and raise OSError."""

    def __init__(self, folder: Path | None = None) -> None:
        """The default is the user's own."""
        self.folder = (folder or _default_folder()).absolute()
        self.blobs = self.folder / "blobs"
        self.layers = self.folder / "layers"
        self._holds = self.folder / "holds"
        self._locks = self.folder / "locks"
        self._scratch = self.folder / "scratch"
        self._reserve = self.folder / "reserve"
        self._catalog = self.folder / "catalog.json"
        self._holds_taken = -1  # so that the first one sweeps too

    def catalog(self) -> Catalog:
        try:
            data = self._catalog.read_bytes()
        except FileNotFoundError:
            return Catalog()
        found = decode(data, _Versioned, str(self._catalog)).format
        if found != FORMAT:
            why = f"has format {found}, and this version of hushkube reads format {FORMAT}: upgrade hushkube"
            raise ImageError(f"the image store {self.folder} {why}")
        return decode(data, Catalog, str(self._catalog))

    def find(self, name: str) -> Image | None:
        """By a name as a pod has it, or by a whole ID. Raises ValueError for a malformed name."""
        return self.catalog().find(name)

    def config(self, image: Image) -> RunConfig:
        return decode_config(self.blob(image.id).read_bytes(), len(image.layers)).config or RunConfig()

    def blob(self, digest: str) -> Path:
        return self.blobs / blob_name(digest)

    def turn_for(self, work: str, digest: str) -> Path:
        """The file to lock, so that only one process fetches or unpacks a layer. Layers share 256 such files."""
        return self._locks / f"{work}-{blob_name(digest)[:2]}"

    def add(self, images: list[Image], scratch: Path) -> list[Image]:
        """Take in images whose blobs are all in `scratch`, checked. Either all of them appear or none does."""
        for digest in {digest for image in images for digest in image.blobs}:
            _sync(scratch / blob_name(digest))  # this is slow, so it is done before others are kept waiting
        with self.changing() as before:
            after = before
            for image in images:
                after = after.with_image(image)
            added = [stored for image in images for stored in after.images if stored.id == image.id]
            for digest in {digest for image in added for digest in image.blobs}:
                if not self.blob(digest).exists():
                    self.keep_blob(scratch / blob_name(digest))
            if after != before:
                self.write_catalog(after)
        return added

    def keep_blob(self, checked: Path) -> None:
        """The scratch folder keeps its own link, so a `prune` cannot take the blob from a pull that is under way."""
        _sync(checked)
        with suppress(FileExistsError):
            os.link(checked, self.blobs / checked.name)

    def hold(self, image: Image, holder: Path) -> bool:
        """Keep an image for a container, in place of any that it held. False if the image has just been removed.

        `holder` is a file or folder of that container, and must exist. The hold is on disk, so it outlives this
        process. It ends with `release`, or when `holder` is removed.
        """
        with self.changing() as catalog:
            if catalog.find(image.id) is None:
                return False
            self._holds_taken += 1
            if self._holds_taken % HOLDS_PER_SWEEP == 0:
                self.drop_ended_holds()
            write_file(self._hold_file(holder), f"{image.id} ".encode() + bytes(holder.absolute()))
            return True

    def release(self, holder: Path) -> None:
        self._hold_file(holder).unlink(missing_ok=True)

    def holds(self) -> dict[Path, str]:
        """The ID of the image that each holder has."""
        recorded = self._recorded_holds()
        return {holder: image_id for holder, image_id in recorded.items() if not _is_gone(holder)}

    def drop_ended_holds(self) -> None:
        """Within `changing`."""
        for holder in filter(_is_gone, self._recorded_holds()):
            self.release(holder)

    @contextmanager
    def changing(self) -> Iterator[Catalog]:
        """Keep other writers out, briefly. Gives the catalog as it is now."""
        self.create()
        with locked_file(self._locks / "store"):
            yield self.catalog()

    def write_catalog(self, catalog: Catalog) -> None:
        """Within `changing`."""
        write_file(self._catalog, msgspec.json.encode(catalog), durable=True)

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        """Give up some room that is kept for this, so that images can be removed from a full disk."""
        self.create()
        self.catalog()  # a newer store is left as it is
        self._reserve.unlink(missing_ok=True)
        try:
            yield
        finally:
            self._keep_reserve()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder that is removed after the block. If this process dies, the next one to come here removes it."""
        with ExitStack() as stack:
            abandoned = []
            with self.changing():
                for other in self._scratch.iterdir():
                    with suppress(BlockingIOError, FileNotFoundError):
                        stack.enter_context(locked_directory(other, wait=False))
                        abandoned.append(other)
                folder = Path(tempfile.mkdtemp(dir=self._scratch))
                stack.enter_context(locked_directory(folder))
            stack.callback(remove_tree, folder)
            for other in abandoned:
                with suppress(OSError):  # it may have files of ids that this user no longer has
                    remove_tree(other)
            yield folder

    def create(self) -> None:
        """Make the store, or check that the one which is there may be written to."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.folder.stat().st_uid != os.geteuid():
            raise ImageError(f"the image store {self.folder} belongs to another user: set {STORE_VARIABLE} to your own")
        if self._catalog.exists():
            return
        parts = (self._locks, self.blobs, self.layers, self._holds, self._scratch)
        with locked_directory(self.folder):
            if self._catalog.exists():
                return
            if self._has_other_files(parts):
                raise ImageError(f"{self.folder} has files but no {self._catalog.name}, so it is not an image store")
            for part in parts:
                part.mkdir(mode=0o700, exist_ok=True)  # layers have set-user-ID programs
            self.write_catalog(Catalog())
            self._keep_reserve()

    def _keep_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.write_bytes(os.urandom(RESERVE_BYTES))  # a file system may compress zeros away

    def _has_other_files(self, parts: tuple[Path, ...]) -> bool:
        """More than a `create` that was cut short leaves. Without a catalog, all of it would look like garbage."""
        entries = [entry for entry in self.folder.iterdir() if not entry.name.startswith((".", "lost+found"))]
        return any(entry not in parts or any(entry.iterdir()) for entry in entries)

    def _recorded_holds(self) -> dict[Path, str]:
        holds = {}
        for file in self._holds.glob("[!.]*"):
            with suppress(FileNotFoundError):
                image_id, _, holder = os.fsdecode(file.read_bytes()).partition(" ")
                holds[Path(holder)] = image_id
        return holds

    def _hold_file(self, holder: Path) -> Path:
        return self._holds / hashlib.sha256(bytes(holder.absolute())).hexdigest()


def blob_name(digest: str) -> str:
    return digest.removeprefix("sha256:")


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _is_gone(holder: Path) -> bool:
    """One that cannot be looked at may still be there."""
    try:
        holder.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _default_folder() -> Path:
    chosen = os.environ.get(STORE_VARIABLE)
    if chosen:
        return Path(chosen)
    import platformdirs

    return platformdirs.user_data_path("hushkube") / "images"
