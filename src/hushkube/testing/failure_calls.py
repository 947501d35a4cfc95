"""The methods of `Cluster` for time and failure."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from hushkube.api.objects import Object
from hushkube.testing.errors import as_cluster_error
from hushkube.testing.faults import Fault, is_unused, never_fired
from hushkube.testing.noise import request_counts
from hushkube.testing.running import ClusterPart


class FailureCalls(ClusterPart):
    """Each of these returns once the controllers and hollow nodes have reacted."""

    def now(self) -> datetime:
        """The time on the cluster's clock, which is ahead of the real one after `advance`."""
        return datetime.fromtimestamp(self._control("inspect")["now"], UTC)

    def advance(self, *, seconds: float = 0, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        """Let time pass at once for evictions, back-offs, probes, deadlines, TTLs and CronJobs."""
        self._control("advance", seconds=seconds + 60 * (minutes + 60 * (hours + 24 * days)))

    def kill_node(self, name: str) -> None:
        """The node is Ready=Unknown at once, and its pods become unready 8 s later."""
        self._control("kill-node", node=name)

    def freeze_node(self, name: str) -> None:
        """The node stops answering, which nobody notices for 8 s."""
        self._control("freeze-node", node=name)

    def revive_node(self, name: str) -> None:
        self._control("revive-node", node=name)

    def crash_container(self, pod: str, *, container: str = "", exit_code: int = 1, namespace: str = "default") -> None:
        """End a running container, by default the pod's first."""
        self._control("crash-container", pod=pod, container=container, exitCode=exit_code, namespace=namespace)

    def fail_probe(
        self,
        pod: str,
        probe: Literal["startup", "liveness", "readiness"],
        *,
        failing: bool = True,
        container: str = "",
        namespace: str = "default",
    ) -> None:
        """Fail each check of a probe, until this is called with `failing=False`. Its period and threshold apply."""
        self._control("fail-probe", pod=pod, probe=probe, failing=failing, container=container, namespace=namespace)

    def fail_requests(
        self,
        code: int | Literal["drop"] | None,
        *,
        verb: str = "",
        resource: str = "",
        client: str = "",
        count: int = 1,
        user: str = "",
        namespace: str = "",
        name: str = "",
        after: int = 0,
        delay: float = 0,
        when: Literal["arrival", "commit", "stored"] = "arrival",
    ) -> Fault:
        """Let `after` matching requests pass, and answer the next `count` with an error, `delay` seconds late.

        The code `"drop"` closes the connection instead, and None only delays. With `when="stored"` the write happens
        first. The same call with `count=0` ends the rule early.
        """
        send = partial(self._control, "fail-requests")
        answer = send(
            code=code,
            verb=verb,
            resource=resource,
            client=client,
            count=count,
            user=user,
            namespace=namespace,
            name=name,
            after=after,
            delay=delay,
            when=when,
        )
        return Fault(answer["rule"], self._rules, self._clients, send)

    def drop_watches(self) -> None:
        """End every open watch."""
        self._control("drop-watches")

    def compact(self) -> None:
        """Forget all past changes, so that a watch or a paged list that resumes from before now gets 410."""
        self._control("compact")

    @contextmanager
    def hold_watches(self, resource: str = "", *, user: str = "", from_write: bool = False) -> Iterator[None]:
        """Watches get their events only after the block. With `from_write`, it begins with the user's next write."""
        self._control("hold-watches", resource=resource, user=user, fromWrite=from_write)
        try:
            yield
        finally:
            self._control("hold-watches", resource=resource, user=user, holding=False)

    @contextmanager
    def stale_reads(self, resource_version: int | str, *, user: str = "") -> Iterator[None]:
        """During the block, a list or watch with `resourceVersion=0` shows the cluster as it was at that version."""
        self._control("stale-reads", revision=int(resource_version), user=user)
        try:
            yield
        finally:
            self._control("stale-reads", revision=0, user=user)

    def _unused_rules(self) -> list[str]:
        return [never_fired(rule, self._clients()) for rule in self._rules() if is_unused(rule)]

    def _rules(self) -> list[Object]:
        rules: list[Object] = self._control("inspect")["rules"]
        return rules

    def _clients(self) -> set[str]:
        with as_cluster_error():
            return {count.client for count in request_counts(self._now.client)}
