"""Static pods, which are files in a folder, and the mirror pods that show them in the API."""

from __future__ import annotations

import asyncio
import logging
from contextlib import aclosing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from hushkube.api.kinds import PODS
from hushkube.api.objects import (
    MIRROR,
    Key,
    Object,
    annotations_of,
    is_deleting,
    is_finished,
    is_static,
    key_of,
    with_fields,
)
from hushkube.api.status import AlreadyExists, ApiError, Conflict, NotFound
from hushkube.base.errors import FatalError
from hushkube.client.protocol import NAME_REUSE_SECONDS
from hushkube.client.workqueue import WorkQueue
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.linux.inotify import changes

if TYPE_CHECKING:
    from hushkube.api.generated.types import Node, Pod

MAX_FILE_BYTES = 3 << 20

log = logging.getLogger(__name__)


class StaticPods:
    """Runs the pods whose manifests are in a folder, and keeps a mirror pod for each."""

    def __init__(self, folder: Path, node: NodeAgent) -> None:
        self._folder = folder
        self._node = node
        self._contents: dict[str, bytes | str] = {}  # by file name: what was last read, or why it could not be
        self._pods: dict[str, list[Pod]] = {}  # by file name: from the last content that was good
        self._wanted: dict[Key, Pod] = {}
        self._unrecorded: dict[str, str] = {}  # faults that wait for a Node to be recorded on
        self._mirrors: WorkQueue[Key] = WorkQueue("mirror-pods", node.context.env)

    async def run(self) -> None:
        async with (
            asyncio.TaskGroup() as tasks,
            aclosing(changes(self._folder, self._node.context.clock.real)) as looks,
        ):
            tasks.create_task(self._mirrors.run(self._mirror, on_failure=self._not_mirrored))
            async for _ in looks:
                self._scan()
                self._node.mirrors_changed = self._check_mirrors
                self._check_mirrors()

    def _scan(self) -> None:
        try:
            files = sorted(path for path in self._folder.iterdir() if _is_manifest(path))
        except FileNotFoundError:
            files = []
        except OSError as error:
            log.warning("cannot read %s, so the static pods stay as they are: %s", self._folder, error.strerror)
            return
        contents = {path.name: _read(path) for path in files}
        self._pods = {name: pods for name, pods in self._pods.items() if name in contents}
        for path in files:
            if contents[path.name] != self._contents.get(path.name):
                self._load(path, contents[path.name])
        self._contents = contents
        self._wanted = {key_of(pod): pod for pods in reversed(self._pods.values()) for pod in pods}
        pod_workers = self._node.pod_workers
        uids = {pod["metadata"]["uid"]: pod for pod in self._wanted.values()}
        for pod in [*pod_workers.queued.values(), *(worker.pod for worker in pod_workers.workers.values())]:
            if is_static(pod) and uids.pop(pod["metadata"]["uid"], None) is None:
                pod_workers.remove(pod["metadata"]["uid"])
        pod_workers.queued |= uids
        pod_workers.admit_queued()

    def _load(self, path: Path, content: bytes | str) -> None:
        from hushkube.node.agent.static_pod_files import read_static_pods  # most nodes never need the schemas or YAML

        try:
            if isinstance(content, str):
                raise FatalError(f"{path}: {content}")
            pods = read_static_pods(content, str(path), self._node.name)
            taken = {key_of(pod): name for name, others in self._pods.items() if name != path.name for pod in others}
            clash = next((key_of(pod) for pod in pods if key_of(pod) in taken), None)
            if clash:
                self._report_fault(
                    path, f"{path}: the pod {'/'.join(clash)} is also in {taken[clash]}, which comes first"
                )
            self._pods[path.name] = pods
        except FatalError as error:
            self._report_fault(path, str(error))
        except Exception as error:  # one file must not end the agent, and with it every pod
            log.exception("reading %s crashed", path)
            self._report_fault(path, f"{path}: {error!r}")

    def _report_fault(self, path: Path, fault: str) -> None:
        log.warning("a static pod is not run: %s", fault)
        self._unrecorded[path.name] = fault

    def _check_mirrors(self) -> None:
        node = self._node
        if not node.synced or node.tracked_node is None:
            return
        while self._unrecorded:
            node.record(
                node.tracked_node.copy, node.tracked_node, "Warning", "InvalidStaticPod", self._unrecorded.popitem()[1]
            )
        mirrors = self._existing()
        for key in self._wanted.keys() | mirrors.keys():
            if not self._shows(mirrors.get(key), self._wanted.get(key)):
                self._mirrors.add(key)

    def _existing(self) -> dict[Key, Object]:
        copies = (tracked.copy for tracked in self._node.tracked.values())
        return {key_of(copy): copy for copy in copies if MIRROR in annotations_of(copy)}

    def _shows(self, mirror: Object | None, pod: Pod | None) -> bool:
        if mirror is None or pod is None:
            return mirror is pod
        worker = self._node.pod_workers.workers.get(pod["metadata"]["uid"])
        outlived = is_finished(mirror) and worker is not None and worker.restarts_containers  # a final phase is final
        return annotations_of(mirror)[MIRROR] == pod["metadata"]["uid"] and not is_deleting(mirror) and not outlived

    async def _mirror(self, key: Key) -> None:
        mirror = self._existing().get(key)
        pod = self._wanted.get(key)
        own = self._node.tracked_node
        client = self._node.context.uplink.client
        if self._shows(mirror, pod) or own is None or not self._node.synced:
            return
        if mirror is not None:  # its removal brings this key back
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": mirror["metadata"]["uid"]}}
            with suppress(NotFound, Conflict):
                await client.delete(PODS, *key, options)
            if is_deleting(mirror):
                await self._node.context.clock.sleep(NAME_REUSE_SECONDS)
        elif pod is not None:
            await client.create(PODS, _mirror_of(pod, cast("Node", own.copy)))

    def _not_mirrored(self, key: Key, error: Exception) -> None:
        own = self._node.tracked_node
        if isinstance(error, ApiError) and not isinstance(error, AlreadyExists) and own:
            self._node.record(own.copy, own, "Warning", "FailedMirrorPod", f"{'/'.join(key)}: {error}")


def _mirror_of(pod: Pod, node: Node) -> Object:
    owner = {"apiVersion": "v1", "kind": "Node", "controller": True}
    owner |= {name: node["metadata"][name] for name in ("name", "uid")}
    annotations = {**annotations_of(pod), MIRROR: pod["metadata"]["uid"]}
    return {**pod, "metadata": with_fields(pod["metadata"], uid=None, annotations=annotations, ownerReferences=[owner])}


def _is_manifest(path: Path) -> bool:
    return not path.name.startswith(".") and not path.name.endswith("~") and path.is_file()


def _read(path: Path) -> bytes | str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        return error.strerror or "unreadable"
    return data if len(data) <= MAX_FILE_BYTES else f"larger than {MAX_FILE_BYTES >> 20} MiB"
