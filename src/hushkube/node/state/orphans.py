"""Keeps the files of pods that the server does not have, and whose deletion the node did not see.

The server may hold another cluster, or an older backup.
"""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path

from hushkube.node.state.folder import STATE

ORPHANS = "orphans"
"""The folder, beside `pods`, for the folders of such pods."""
_FOREIGN = "foreign"
"""A pod's folder has this file while the pod is not known to belong to the present cluster."""

log = logging.getLogger(__name__)


class OrphanMarks:
    """Marks the pod folders that are to be set aside, and not removed, when their pods have stopped."""

    def __init__(self, data_dir: Path) -> None:
        self._pods = data_dir / STATE / "pods"

    def mark_all(self) -> None:
        for folder in self._pods.glob("*"):
            self.mark(folder.name)

    def mark(self, uid: str) -> None:
        try:
            (self._pods / uid / _FOREIGN).touch()
        except FileNotFoundError:
            pass  # the pod has no files
        except OSError as error:
            log.warning("cannot note that the files in %s are to be kept: %s", self._pods / uid, error.strerror)

    def unmark(self, uid: str) -> None:
        with suppress(OSError):
            (self._pods / uid / _FOREIGN).unlink()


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
