"""One request to the registry."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import Key, Object
from hushkube.api.status import Forbidden, Unavailable, Undecodable
from hushkube.auth.identity import User
from hushkube.store.cache import ABANDONED_SECONDS
from hushkube.store.log import Condition, Fence

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
Strictness = Literal["Ignore", "Warn", "Strict"]

MAX_WARNINGS = 50


@dataclass(slots=True)
class Call:
    """Who asks the registry for what, and with which options. The caller has already been authorized."""

    user: User
    kind: Kind[Any]
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    manager: str = "hushkube"
    dry_run: bool = False
    strictness: Strictness = "Ignore"
    warnings: list[str] | None = None
    """Collects what the client should be told. None when nobody would read it."""
    in_process: bool = False
    reviewed: bool = False
    """A step of a request that webhooks have already seen, such as the deletion that an Eviction asks for."""
    changed_nothing: bool = False
    """Set by a write that turns out to be a no-op."""
    term: Fence | None = None
    """For a write of the leading server, which must not happen once another leads."""
    options: Object | None = None
    """The `fieldManager` and `fieldValidation` that the request gave, which webhooks are told."""
    annotations: dict[str, str] | None = None
    """Collects what admission adds to the request's line in the audit log. None when there is no such line."""
    before_commit: Callable[[Kind[Any], Key, Object | None], Awaitable[None]] | None = None
    """On a test cluster, is given the stored object that is about to be changed, and may fail the write."""

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    def on(self, kind: Kind[Any], name: str, subresource: str = "") -> Call:
        """The same caller's request about another object."""
        return Call(
            self.user,
            kind,
            self.namespace if kind.namespaced else "",
            name,
            subresource,
            manager=self.manager,
            dry_run=self.dry_run,
            strictness=self.strictness,
            warnings=self.warnings,
            in_process=self.in_process,
            term=self.term,
            annotations=self.annotations,
            before_commit=self.before_commit,
        )

    def warn(self, *messages: str) -> None:
        for message in messages:
            if self.warnings is not None and len(self.warnings) < MAX_WARNINGS and message not in self.warnings:
                self.warnings.append(message)

    def annotate(self, key: str, value: str) -> None:
        """The first value of a key counts."""
        if self.annotations is not None:
            self.annotations.setdefault(key, value)

    def note_faults(self, *faults: str) -> None:
        """Deal with unknown or duplicate fields as `fieldValidation` asks."""
        if faults and self.strictness == "Strict":
            kind = self.kind
            listed = ", ".join(faults[:MAX_WARNINGS])
            raise Undecodable(
                f'{kind.name} in version "{kind.version}" cannot be handled as a {kind.name}: '
                f"strict decoding error: {listed}"
            )
        if self.strictness == "Warn":
            self.warn(*faults[:MAX_WARNINGS])


@dataclass(slots=True)
class Attributes:
    """One try at a write, as admission sees it. What is reserved for it is given back when its block ends."""

    call: Call
    operation: Operation
    old: Object | None
    options: Object | None = None
    releases: list[Callable[[], object]] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    """What admission has relied on and another server could change. The commit happens only if they hold."""
    reinvocations: list[Callable[[Object | None], Awaitable[Object | None]]] = field(default_factory=list)
    """A dynamic step that has changed the object adds its second pass. The built-in steps run again before that."""

    def __enter__(self) -> Attributes:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.releases and failure in (asyncio.CancelledError, Unavailable):  # it may still be committed
            asyncio.get_running_loop().call_later(ABANDONED_SECONDS, self._release)
        else:
            self._release()

    def _release(self) -> None:
        for release in self.releases:
            release()

    def forbidden(self, obj: Object | None, why: str) -> Forbidden:
        metadata = (obj or {}).get("metadata", {})
        name = self.call.name or metadata.get("name") or metadata.get("generateName", "")
        return Forbidden.of(self.call.kind, name, why)


class Written(NamedTuple):
    """The result of an update, a patch or an apply."""

    obj: Object
    created: bool = False
