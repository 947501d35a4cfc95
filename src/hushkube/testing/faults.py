"""A test's rules for failing requests, and noticing one that never fired."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Self

from hushkube.api.objects import Object
from hushkube.base.errors import no_such
from hushkube.testing.errors import ClusterError, FaultNeverFired

_CHOOSERS = ("verb", "resource", "client", "user", "namespace", "name")


class Fault:
    """A rule of `fail_requests`. As a `with` block, it ends with the block, and raises if it has never fired."""

    def __init__(
        self,
        number: int,
        rules: Callable[[], list[Object]],
        clients: Callable[[], Collection[str]],
        send: Callable[..., object],
    ) -> None:
        self._number = number
        self._rules = rules
        self._clients = clients
        self._send = send

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        self.end()
        if error is None and not self.fired:
            raise FaultNeverFired(never_fired(self._rule(), self._clients()))

    @property
    def fired(self) -> int:
        """On how many requests it has acted."""
        return int(self._rule()["fired"])

    def end(self) -> None:
        rule = self._rule()
        if rule["active"]:
            self._send(code=None, count=0, **{field: rule[field] for field in _CHOOSERS})

    def _rule(self) -> Object:
        for rule in self._rules():
            if rule["number"] == self._number:
                return rule
        raise ClusterError("the cluster has forgotten this rule, since there have been so many later ones")


def is_unused(rule: Object) -> bool:
    """One that the test has ended or replaced is not."""
    return bool(rule["active"] and not rule["fired"])


def never_fired(rule: Object, clients: Collection[str]) -> str:
    chosen = "".join(f", {field}={rule[field]!r}" for field in _CHOOSERS if rule[field])
    if rule["matched"]:
        why = f"it waits for {rule['after']} requests to pass first, and only {rule['matched']} matched"
    elif rule["client"] and rule["client"] not in clients:
        why = no_such("client", rule["client"], clients)
    else:
        why = "no request matched it"
    return f"the rule fail_requests({rule['code']!r}{chosen}) never fired: {why}"
