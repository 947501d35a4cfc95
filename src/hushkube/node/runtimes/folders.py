"""Each pod's folder in the node's state, with the file from which the next agent learns of the pod."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import msgspec

from hushkube.api.objects import is_finished
from hushkube.base.files import write_file
from hushkube.node.runtimes.logs import log_tail
from hushkube.node.sandbox.protocol import PodHandle, Run
from hushkube.node.state.orphans import bring_back, is_foreign, set_aside
from hushkube.node.volumes.files import remove_folder

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

MAX_MESSAGE_BYTES = 4096

log = logging.getLogger(__name__)


class PodFolder:
    """One pod's folder on disk: its saved copy, and a subfolder for each run."""

    def __init__(self, pods: Path, handle: PodHandle) -> None:
        self.path: Path = pods / handle.pod["metadata"]["uid"]
        bring_back(self.path)
        self._handle = handle
        self._saved = 0  # the hash of what `save` last wrote
        self._failing = False

    def save(self) -> None:
        pod = {**self._handle.pod, "status": self._handle.status()}
        if is_finished(pod) and is_foreign(self.path):  # another cluster has ended it, which its own must not learn
            return
        data = msgspec.json.encode(pod)
        if hash(data) != self._saved:
            try:
                self.path.mkdir(exist_ok=True)
                write_file(self.path / "pod.json", data)
                self._saved = hash(data)
                self._failing = False
            except OSError as error:
                if not self._failing:
                    log.warning("cannot keep the state of %s: %s", self._handle, error)
                self._failing = True

    def of(self, run: Run) -> Path:
        return run_folder(self.path, run)

    def make_room_for(self, run: Run) -> Path:
        """Make the run's folder, and remove that of the run before the last."""
        for stale in (run, Run(run.container, run.attempt - 2)):
            remove_folder(self.of(stale))
        self.of(run).mkdir(parents=True)
        return self.of(run)


def run_folder(pod_folder: Path, run: Run) -> Path:
    return pod_folder / "runs" / f"{run.container}.{run.attempt}"


def saved_pods(pods: Path, abandon: Callable[[Path], object]) -> Iterator[Pod]:
    """`abandon` is called with each folder that does not tell which pod it holds."""
    for folder in sorted(pods.iterdir()):
        try:
            pod = msgspec.json.decode((folder / "pod.json").read_bytes(), type=dict)
            if pod["metadata"]["uid"] != folder.name or "containers" not in pod["spec"]:
                raise ValueError("it is not this pod")
        except FileNotFoundError:
            abandon(folder)
            if (folder / "volumes").exists():  # so no removal had begun
                set_aside(folder)
            else:
                remove_pod_folder(folder)
        except (OSError, ValueError, LookupError, TypeError) as error:
            log.warning("%s is damaged (%s): its containers start afresh", folder / "pod.json", error)
            abandon(folder)
            (folder / "pod.json").unlink()
        else:
            yield cast("Pod", pod)


def remove_pod_folder(folder: Path) -> None:
    """Unless the pod may belong to another cluster, which has not deleted it."""
    if is_foreign(folder):
        set_aside(folder)
        return
    remove_folder(folder / "volumes")
    with suppress(OSError):
        (folder / "pod.json").unlink()  # before its runs, so that half a folder is never taken for a pod
    remove_folder(folder)


def termination_message(folder: Path, *, or_log: bool) -> str:
    message = b""
    with suppress(OSError), (folder / "message").open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - MAX_MESSAGE_BYTES, 0))
        message = file.read()
    return (message or (log_tail(folder) if or_log else b"")).decode(errors="replace")
