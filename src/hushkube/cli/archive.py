"""What `backup` and `restore` do to a data folder."""

from __future__ import annotations

import sqlite3
import time
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.auth.pki import SHARED_FILES, check_keys, install_keys
from hushkube.cli.places import SERVER_ID
from hushkube.errors import FatalError
from hushkube.folder import FolderInUse, locked_folder
from hushkube.metrics import Metrics
from hushkube.store import database
from hushkube.store.backup import Backup, lines_of, restored_revision, save
from hushkube.store.cache import open_store
from hushkube.store.sqlite import open_sqlite

if TYPE_CHECKING:
    from hushkube.store.etcd.settings import EtcdSettings


def is_stopped(folder: Path) -> bool:
    """Whether no server uses the folder. One that is not there counts as stopped, and is not made."""
    try:
        if (folder / "lock").exists():
            with locked_folder(folder):
                pass
    except FolderInUse:
        return False
    except FatalError:
        pass  # whatever opens it next says why
    return True


async def save_folder(folder: Path, file: Path) -> int:
    """Back up a cluster that is not running, and return the number of objects."""
    if not (path := folder / database.NAME).exists():
        raise FatalError(f"{folder} holds no {database.NAME}: a cluster in memory or on etcd must run to be backed up")
    if (folder / SERVER_ID).exists():
        raise FatalError(
            f"this server has been on etcd, and {path} has nothing that was written there: back it up while it runs, "
            f"or delete {folder / SERVER_ID} if that file is the cluster"
        )
    with locked_folder(folder):
        try:
            keys = {name: (folder / "pki" / name).read_bytes() for name in SHARED_FILES}
        except OSError as error:
            raise FatalError(f"cannot read {error.filename}: {error.strerror}") from None
        async with open_sqlite(path) as log, open_store(log, Metrics()) as store:
            return save(lines_of(store.revision, keys, store.everything()), file)


async def restore_into(folder: Path, etcd: EtcdSettings | None, file: Path) -> int:
    """Return the number of objects. Nothing is touched until the whole file has been read once."""
    backup, path = Backup(file), folder / database.NAME
    count, after = backup.count(), restored_revision(backup.heading, time.time())
    keys, source = {name: text.encode() for name, text in backup.heading.keys.items()}, f"the backup {file}"
    with locked_folder(folder):
        if etcd is None:
            _require_no_database(folder)
        try:
            check_keys(folder / "pki", keys, source)
            if etcd is not None:
                from hushkube.store.etcd.fill import fill_etcd

                await fill_etcd(etcd, backup.entries(), after, keys)
            install_keys(folder / "pki", keys, source)  # before a database, which a start would give new keys
            if etcd is None:
                database.create(path, backup.entries(), after)
        except (OSError, sqlite3.Error) as error:
            raise FatalError(f"cannot write to {folder}: {error}") from None
    return count


def _require_no_database(folder: Path) -> None:
    if found := sorted(folder.glob(files := f"{database.NAME}*")):
        raise FatalError(
            f"{folder} is not empty, it has {found[0].name}: choose another --data-dir, or move the files {files} away"
        )
