"""The PodRules that the hollow nodes of one process know. The code that reads them is loaded with the first."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from hushkube.api.objects import Object

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.runtimes.hollow.behaviour import Behaviour, PodRule

REMEMBERED_CONTAINERS = 4096
"""Past this many different containers, all are matched afresh."""


class RuleBook:
    """Finds how a container behaves by the rules. A transport keeps it current."""

    def __init__(self) -> None:
        self.rules: dict[str, PodRule] = {}
        """By UID."""
        self.speak_of_room = False
        """Whether any rule has pods use memory or disk."""
        self.on_change: Callable[[Callable[[Object], bool]], object] = lambda is_affected: None
        self._behaviours: dict[object, Behaviour | None] = {}

    def changed(self, obj: Object) -> None:
        from hushkube.node.runtimes.hollow.behaviour import PodRule

        uid = obj["metadata"]["uid"]
        old = self.rules.get(uid)
        if old is None or old.spec != obj["spec"]:
            new = self.rules[uid] = PodRule(obj)
            self._announce(new, old or new)

    def removed(self, uid: str) -> None:
        if uid in self.rules:
            self._announce(self.rules.pop(uid))

    def keep_only(self, uids: Collection[str]) -> None:
        for uid in self.rules.keys() - uids:
            self.removed(uid)

    def behaviour(self, pod: Pod, container: str) -> Behaviour | None:
        """None if no rule matches."""
        if not self.rules:
            return None
        metadata = pod["metadata"]
        spec, is_init = _container_of(pod, container)
        key = (metadata.get("namespace"), container, spec.get("image"), is_init, *metadata.get("labels", {}).items())
        if key not in self._behaviours:
            from hushkube.node.runtimes.hollow.behaviour import behaviour_of

            if len(self._behaviours) >= REMEMBERED_CONTAINERS:
                self._behaviours.clear()
            self._behaviours[key] = behaviour_of(self.rules.values(), pod, spec, is_init=is_init)
        return self._behaviours[key]

    def behaviours(self, pod: Pod) -> list[Behaviour]:
        """Of all the pod's containers."""
        if not self.rules:
            return []
        containers = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
        return [*filter(None, (self.behaviour(pod, each["name"]) for each in containers))]

    def _announce(self, *rules: PodRule) -> None:
        self._behaviours.clear()
        self.speak_of_room = any(rule.usage is not None and rule.usage.takes_room for rule in self.rules.values())
        self.on_change(lambda pod: any(rule.match.takes(pod) for rule in rules))


def _container_of(pod: Pod, name: str) -> tuple[Object, bool]:
    """Its spec, and whether it is an init container."""
    spec: Object = pod["spec"]
    for field in ("containers", "initContainers", "ephemeralContainers"):
        for container in spec.get(field, ()):
            if container["name"] == name:
                return container, field == "initContainers"
    return {"name": name}, False
