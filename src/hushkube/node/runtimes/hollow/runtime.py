"""The hollow runtime: a container is at most one timer on the shared clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from hushkube.api.objects import annotations_of, dig, is_finished
from hushkube.base.clock import Clock
from hushkube.node.runtimes.hollow.addresses import NodeAddresses
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.runtimes.hollow.sandbox import HollowSandbox
from hushkube.node.runtimes.hollow.script import PREFIX
from hushkube.node.sandbox.protocol import (
    Blocked,
    PodHandle,
)

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.sandbox.meter import Meter

_ROOM_ANNOTATIONS = (f"{PREFIX}memory-usage", f"{PREFIX}disk-usage")


class HollowRuntime:
    """Simulates one node's pods. It keeps no files: the server's copy of a pod tells the next agent what runs."""

    __slots__ = ("addresses", "clock", "rules")

    def __init__(self, addresses: NodeAddresses, clock: Clock, rules: RuleBook) -> None:
        self.addresses = addresses
        self.clock = clock
        self.rules = rules

    def saved(self) -> Iterable[Pod]:
        return ()

    def sandbox(self, handle: PodHandle) -> HollowSandbox:
        ip = "" if is_finished(handle.pod) else dig(handle.pod, "status", "podIP") or ""
        if ip:
            self.addresses.leased.add(ip)
        return HollowSandbox(self, handle, ip)

    def on_trouble(self, tell: Callable[[str], object]) -> None:
        pass

    def refusal(self, pod: Pod) -> None:
        return None

    def ignored(self, pod: Pod) -> Sequence[str]:
        return ()

    def takes_room(self, pod: Pod) -> bool:
        is_annotated = any(key.startswith(_ROOM_ANNOTATIONS) for key in annotations_of(pod))
        return is_annotated or (
            self.rules.speak_of_room and any(each.takes_room for each in self.rules.behaviours(pod))
        )

    def directs(self, pod: Pod) -> bool:
        """Whether somebody has said how the pod is to behave, and not only what it uses."""
        is_annotated = any(key.startswith(PREFIX) and "-usage" not in key for key in annotations_of(pod))
        return is_annotated or any(each.directs for each in self.rules.behaviours(pod))

    def meter(self) -> Meter:
        from hushkube.node.runtimes.hollow.meter import HollowMeter

        return HollowMeter(self.rules, self.clock)

    def lease(self, *, host_network: bool) -> str:
        ip = self.addresses.host if host_network else self.addresses.take()
        if ip is None:
            raise Blocked("FailedCreatePodSandBox", "the node has no free pod address", retry=True)
        return ip

    def release(self, ip: str) -> None:
        self.addresses.leased.discard(ip)
