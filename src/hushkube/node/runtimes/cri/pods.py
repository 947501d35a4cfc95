"""One pod as containerd has it: finding, making and removing its sandbox and its containers, which labels name."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from hushkube.node.runtimes.cri.client import Containerd, CriNotFound, CriRefused
from hushkube.node.runtimes.cri.configs import CONTAINER, OWNER, UID
from hushkube.node.runtimes.cri.messages import SANDBOX_READY, CriContainerState, Fields, Message
from hushkube.node.sandbox.protocol import Run, StartFailed

if TYPE_CHECKING:
    from hushkube.node.runtimes.cri.runtime import CriRuntime

T = TypeVar("T")

SCHEME = "containerd://"


class CriPod:
    """Makes the CRI calls that change one pod, one at a time."""

    def __init__(self, runtime: CriRuntime, uid: str) -> None:
        self._runtime = runtime
        self._containerd = runtime.containerd
        self._labels = {OWNER: runtime.identity, UID: uid}
        self._changing = asyncio.Lock()

    def change(self, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """Changes are made in turn, and each to its end: containerd is untidy about calls that are given up."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def carry_out() -> None:
            async with self._changing:
                if outcome.cancelled():
                    return
                try:
                    result = await work()
                except Exception as error:
                    if not outcome.cancelled():
                        outcome.set_exception(error)
                else:
                    if not outcome.cancelled():
                        outcome.set_result(result)

        self._runtime.changes.spawn(carry_out())
        return outcome

    async def open_sandbox(
        self, config: Fields, handler: Callable[[], Awaitable[str]], vacate: Callable[[], Awaitable[None]]
    ) -> Message:
        """The status of the one that runs, or else of a new one. Raises OSError."""
        found = await self._sandboxes()
        ready = next((each.id for each in found if each.state == SANDBOX_READY), None)
        if ready is None:
            await vacate()
            for stale in found:
                await remove_sandbox(self._containerd, stale.id)
            request = {"config": config, "runtime_handler": await handler()}
            async with self._runtime.starting:
                ready = (await self._containerd.call("RunPodSandbox", **request)).pod_sandbox_id
        return (await self._containerd.call_when_up("PodSandboxStatus", pod_sandbox_id=ready)).status

    async def remove(self) -> None:
        for sandbox in await self._sandboxes():
            await self._runtime.remove(sandbox.id)

    async def find(self, run: Run) -> str:
        """The ID of a container that has been started, if there is one."""
        for container in await self._containers(run.container):
            if container.metadata.attempt == run.attempt and container.state != CriContainerState.CREATED:
                return str(container.id)
        return ""

    async def tidy(self, run: Run) -> str:
        """As `find`, and remove what is left of the container's other runs."""
        started = ""
        for container in await self._containers(run.container):
            if container.metadata.attempt == run.attempt and await self._has_begun(container):
                started = container.id
            elif container.state != CriContainerState.RUNNING:
                await self._containerd.call_when_up("RemoveContainer", container_id=container.id)
        return started

    async def start(self, sandbox_id: str, sandbox_config: Fields, config: Fields) -> str:
        """The container's ID. Raises StartFailed or OSError."""
        call = self._containerd.call
        async with self._runtime.starting:
            made = await call(
                "CreateContainer", pod_sandbox_id=sandbox_id, sandbox_config=sandbox_config, config=config
            )
            try:
                await call("StartContainer", container_id=made.container_id)
            except CriRefused as error:
                status = (await self._containerd.call_when_up("ContainerStatus", container_id=made.container_id)).status
                if status.state == CriContainerState.EXITED and "no space left" not in status.message:
                    raise StartFailed(SCHEME + made.container_id, status.message or str(error)) from None
                await self._containerd.call_when_up("RemoveContainer", container_id=made.container_id)
                raise
        return str(made.container_id)

    async def discard(self, run: Run) -> None:
        """Kill and forget a run, if it has come to be."""
        with suppress(CriRefused):
            container_id = await self.find(run)
            if container_id:
                await self._containerd.call_when_up("RemoveContainer", container_id=container_id)

    async def _has_begun(self, container: Message) -> bool:
        """When an agent is killed, containerd fails the starts that are under way, and that is no fault of theirs."""
        if container.state != CriContainerState.EXITED:
            return bool(container.state != CriContainerState.CREATED)
        status = (await self._containerd.call_when_up("ContainerStatus", container_id=container.id)).status
        return not (status.reason == "StartError" and status.message.startswith("failed to create containerd task"))

    async def _sandboxes(self) -> list[Message]:
        return list(
            (await self._containerd.call_when_up("ListPodSandbox", filter={"label_selector": self._labels})).items
        )

    async def _containers(self, name: str) -> list[Message]:
        selector = {"label_selector": self._labels | {CONTAINER: name}}
        return list((await self._containerd.call_when_up("ListContainers", filter=selector)).containers)


async def remove_sandbox(containerd: Containerd, sandbox_id: str) -> None:
    """With its containers. Raises CriRefused."""
    with suppress(CriNotFound):
        await containerd.call_when_up("StopPodSandbox", pod_sandbox_id=sandbox_id)
        await containerd.call_when_up("RemovePodSandbox", pod_sandbox_id=sandbox_id)
