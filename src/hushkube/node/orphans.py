"""Keeps the files of pods that the server does not have because it holds another cluster than theirs.

A pod that its own cluster no longer has was deleted there. The Node's UID tells the two cases apart.
"""

from __future__ import annotations

import logging
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from hushkube.node.record import NodeRecord, save_record
from hushkube.node.state import STATE

ORPHANS = "orphans"
"""The folder, beside `pods`, for the folders of such pods."""
_FOREIGN = "foreign"
"""A pod's folder has this file while the pod is not known to belong to the present cluster."""

log = logging.getLogger(__name__)


class PodOrigins:
    """Marks the folders of the pods that the node had before its cluster changed."""

    def __init__(self, data_dir: Path, record: NodeRecord, *, in_memory: bool) -> None:
        self._data_dir = data_dir
        self._pods = data_dir / STATE / "pods"
        self._record = record
        self._in_memory = in_memory

    def node_seen(self, uid: str) -> None:
        """Called before any pod is stopped for being absent."""
        known = self._record.node_uid
        current = "" if self._in_memory else uid
        if known == current:
            return
        try:
            if known != "":  # the pods of a cluster in memory have ended with it
                for folder in self._pods.glob("*"):
                    with suppress(FileNotFoundError):  # it is just being removed
                        (folder / _FOREIGN).touch()
            self._record = replace(self._record, node_uid=current)
            save_record(self._data_dir, self._record)
        except OSError as error:
            log.warning("cannot note to which cluster the node's pods belong: %s", error)

    def confirm(self, uids: Container[str]) -> None:
        """These pods belong to the present cluster."""
        for mark in self._pods.glob(f"*/{_FOREIGN}"):
            if mark.parent.name in uids:
                with suppress(OSError):
                    mark.unlink()


def is_foreign(pod_folder: Path) -> bool:
    return (pod_folder / _FOREIGN).exists()


def set_aside(pod_folder: Path) -> None:
    place = _place_of(pod_folder)
    try:
        place.parent.mkdir(exist_ok=True)
        pod_folder.rename(place)
    except OSError as error:
        log.warning("cannot move %s to %s: %s", pod_folder, place, error.strerror)
    else:
        log.warning(
            "%s is kept: it has the volumes and logs of a pod whose deletion was not seen. It is used again if the "
            "pod comes back; remove it if you do not need its files",
            place,
        )


def bring_back(pod_folder: Path) -> None:
    """Undo `set_aside`, if the pod's files were set aside."""
    with suppress(OSError):
        _place_of(pod_folder).rename(pod_folder)
        (pod_folder / _FOREIGN).unlink()


def _place_of(pod_folder: Path) -> Path:
    return pod_folder.parent.with_name(ORPHANS) / pod_folder.name
