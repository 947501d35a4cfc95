"""What `backup` and `restore` do to a data folder."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.auth.pki import SHARED_FILES, check_keys, install_keys
from hushkube.base.errors import FatalError
from hushkube.base.files import FolderInUse, reading_folder
from hushkube.base.metrics import Metrics
from hushkube.cli.restoring import check_not_half_restored, restoring
from hushkube.cli.server_identity import SERVER_ID
from hushkube.node.state.folder import VOLUMES
from hushkube.node.volumes.files import remove_folder
from hushkube.store import database
from hushkube.store.backup import Backup, Contents, lines_of, restored_revision, save
from hushkube.store.cache import open_store
from hushkube.store.sqlite import open_sqlite

if TYPE_CHECKING:
    from hushkube.store.etcd.settings import EtcdSettings


def is_stopped(folder: Path) -> bool:
    """Whether no server uses the folder. One that is not there counts as stopped, and is not made."""
    try:
        with reading_folder(folder):
            return True
    except FolderInUse:
        return False


async def save_folder(folder: Path, file: Path, volumes: Path | None) -> Contents:
    """Back up a cluster that is not running."""
    check_not_half_restored(folder)
    path = folder / database.NAME
    if not path.exists():
        raise FatalError(f"{folder} holds no {database.NAME}: a cluster in memory or on etcd must run to be backed up")
    if (folder / SERVER_ID).exists():
        raise FatalError(
            f"this server has been on etcd, and {path} has nothing that was written there: back it up while it runs, "
            f"or delete {folder / SERVER_ID} if that file is the cluster"
        )
    with reading_folder(folder):
        try:
            keys = {name: (folder / "pki" / name).read_bytes() for name in SHARED_FILES}
        except OSError as error:
            raise FatalError(f"cannot read {error.filename}: {error.strerror}") from None
        with _openable(path, file.parent) as source:
            async with open_sqlite(source) as log, open_store(log, Metrics()) as store:
                return save(lines_of(store.revision, keys, store.everything()), file, volumes)


@contextmanager
def _openable(path: Path, scratch: Path) -> Iterator[Path]:
    """SQLite writes beside a database even to read it, so one that cannot be written is read from a copy."""
    files = list(path.parent.glob(f"{path.name}*"))
    if all(os.access(each, os.W_OK) for each in (path.parent, *files)):
        yield path
        return
    try:
        with tempfile.TemporaryDirectory(prefix=".hushkube-", dir=scratch.absolute()) as aside:
            for each in files:
                shutil.copyfile(each, Path(aside, each.name))
            try:
                yield Path(aside, path.name)
            except FatalError as error:
                raise FatalError(str(error).replace(aside, str(path.parent))) from None
    except OSError as error:
        raise FatalError(f"{path} is read-only, and cannot be copied to {scratch} for reading: {error}") from None


async def restore_into(folder: Path, etcd: EtcdSettings | None, file: Path) -> tuple[Contents, list[str]]:
    """Returns what the backup held, and the volumes that the folder had already. A refusal changes nothing."""
    backup = Backup(file)
    after = restored_revision(backup.heading, time.time())
    keys = {name: text.encode() for name, text in backup.heading.keys.items()}
    source = f"the backup {file}"
    try:
        with restoring(folder):
            contents = backup.check()
            if etcd is None:
                _require_no_database(folder)
            check_keys(folder / "pki", keys, source)
            with _unpacked_volumes(backup, folder) as unpacked:
                if etcd is not None:
                    from hushkube.store.etcd.restore import restore_into_etcd

                    await restore_into_etcd(etcd, backup.entries(), after, keys)
                present = _place_volumes(unpacked, folder / VOLUMES)
            install_keys(folder / "pki", keys, source)
            if etcd is None:
                database.create(folder / database.NAME, backup.entries(), after)
    except (OSError, sqlite3.Error) as error:
        raise FatalError(f"cannot write to {folder}: {error}") from None
    return contents, present


@contextmanager
def _unpacked_volumes(backup: Backup, folder: Path) -> Iterator[list[Path]]:
    """They are unpacked aside, so that a volume appears whole or not at all."""
    aside = folder / f".{VOLUMES}.new"
    remove_folder(aside)
    if not backup.heading.volumes:
        yield []
        return
    try:
        aside.mkdir(mode=0o700)
        backup.unpack_volumes(aside)
        yield sorted(aside.iterdir())
    finally:
        remove_folder(aside)


def _place_volumes(unpacked: list[Path], volumes: Path) -> list[str]:
    """Returns the names of those that were there already. Their files may be newer, so they stay."""
    present = []
    for volume in unpacked:
        volumes.mkdir(mode=0o700, exist_ok=True)
        if os.path.lexists(volumes / volume.name):
            present.append(volume.name)
        else:
            volume.rename(volumes / volume.name)
    return present


def _require_no_database(folder: Path) -> None:
    files = f"{database.NAME}*"
    found = sorted(folder.glob(files))
    if found:
        raise FatalError(
            f"{folder} is not empty, it has {found[0].name}: choose another --data-dir, or move the files {files} away"
        )
