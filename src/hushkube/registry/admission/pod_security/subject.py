"""A pod as the standards look at it, and the words in which they name its parts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.semantics.pod_templates import CONTAINER_GROUPS
from hushkube.registry.admission.pod_security.labels import Standard


class Violation(NamedTuple):
    """One rule that a pod breaks. Tools and tests match on these words, which are upstream's."""

    reason: str
    detail: str

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})"


class Offenders(NamedTuple):
    """Who has a forbidden value in one field of the security contexts."""

    who: list[str]
    """Such as `pod` and `containers "a", "b"`. It is empty if nobody has."""
    values: list[Any]

    @property
    def named(self) -> str:
        return " and ".join(self.who)


class Subject:
    """A pod or a template, and the standard that it is held to."""

    def __init__(self, pod: Object, standard: Standard) -> None:
        self.standard = standard
        self.spec: Object = pod.get("spec", EMPTY)
        self.annotations: Object = dig(pod, "metadata", "annotations") or EMPTY
        self.containers: list[Object] = [each for group in CONTAINER_GROUPS for each in self.spec.get(group, ())]
        self.context: Object = self.spec.get("securityContext", EMPTY)
        self._contexts = [(each["name"], each.get("securityContext", EMPTY)) for each in self.containers]

    @property
    def is_spared_linux_rules(self) -> bool:
        return dig(self.spec, "os", "name") == "windows" and self.standard.has_rules_of(25)

    def containers_where(self, path: str, test: Callable[[Any], object]) -> list[str]:
        """The names of those whose value at a dotted path of the security context passes a test. It may be None."""
        steps = path.split(".")
        return [name for name, context in self._contexts if test(dig(context, *steps))]

    def offenders(self, path: str, is_forbidden: Callable[[Any], object]) -> Offenders:
        """Among the pod and its containers. One that leaves the field out is none."""
        steps = path.split(".")
        own = dig(self.context, *steps)
        found = Offenders([], [])
        if own is not None and is_forbidden(own):
            found.who.append("pod")
            found.values.append(own)
        names = []
        for name, context in self._contexts:
            value = dig(context, *steps) if steps[0] in context else None
            if value is not None and is_forbidden(value):
                names.append(name)
                found.values.append(value)
        if names:
            found.who.append(listed("container", names))
        return found


def counted(noun: str, things: Collection[object]) -> str:
    return noun if len(things) == 1 else f"{noun}s"


def quoted(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)


def listed(noun: str, names: Sequence[str]) -> str:
    """Such as `volumes "a", "b"`."""
    return f"{counted(noun, names)} {quoted(names)}"


def who_uses(noun: str, names: Sequence[str]) -> str:
    return f"{listed(noun, names)} {'uses' if len(names) == 1 else 'use'}"
