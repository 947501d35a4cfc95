"""Doing one disturbance to one run, at its moment."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any, Self

from hushkube.server.testing.actions import MAX_DELAY_SECONDS, Moment
from hushkube.testing.errors import ClusterError
from hushkube.testing.explorer.plan import Disturbance, Lag, Outage, StaleStart, WriteFault, last_step_of
from hushkube.testing.explorer.relevance import ObjectKey
from hushkube.testing.explorer.stage import Stage

_RULES: dict[str, dict[str, Any]] = {
    "kill": {"code": "drop", "when": "stored", "delay": MAX_DELAY_SECONDS},  # no answer can come before the kill
    "lost": {"code": "drop", "when": "stored"},
    "error": {"code": 500, "when": "commit"},
    "conflict": {"code": 409, "when": "commit"},
}


class NotPossible(Exception):
    """The disturbance could not be carried out, so the run says nothing about the operator."""


class Disturber:
    """The trial tells it how far the run has got. With no disturbance, it does nothing."""

    def __init__(
        self, disturbance: Disturbance | None, stage: Stage, pause: Callable[[], None], locks: Collection[ObjectKey]
    ) -> None:
        """Writes to the `locks` of leader election are never disturbed."""
        self.has_begun = False
        self.keeps_down = False
        self._disturbance = disturbance
        self._stage = stage
        self._pause = pause
        self._locks = locks
        self._is_holding = False
        self._holds = ExitStack()
        self._revisions: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._holds.close()

    def before(self, step: int) -> None:
        disturbance = self._disturbance
        if disturbance is None or disturbance.step != step:
            return
        try:
            self._prepare(disturbance)
        except ClusterError as error:
            raise NotPossible(f"before the step, {error}") from None

    def react(self) -> None:
        """To a rule that has fired."""
        disturbance = self._disturbance
        if isinstance(disturbance, WriteFault) and self._stage.observer.injections and not self.has_begun:
            self._begin()
            if disturbance.kind == "kill":
                self._stage.kill_operator()
                self._stage.start_operator()

    def between(self) -> None:
        """After the first of two steps that are disturbed together."""
        if isinstance(self._disturbance, Lag):
            self._pause()
        self._stage.catch_up()
        if not (self.keeps_down or self._is_holding):
            raise NotPossible("the first step waits for the operator, so the second cannot follow without it")
        for key in self._stage.observer.held_by_finalizers():
            raise NotPossible(f"a finalizer holds {key} until the operator acts, so the second step must wait for it")

    def after(self, step: int) -> None:
        if self._disturbance is None or last_step_of(self._disturbance) != step:
            return
        if isinstance(self._disturbance, Lag) and self._is_holding:
            self._pause()
        self.lift()

    def lift(self) -> None:
        """End an outage or a lag, if there is one."""
        if not (self.keeps_down or self._is_holding):
            return
        stage = self._stage
        stage.catch_up()
        stage.observer.say("fault", "The disturbance ends")
        if self.keeps_down:
            self.keeps_down = False
            stage.start_operator()
        elif isinstance(self._disturbance, Outage):
            stage.observer.watched.clear()
            stage.cluster.compact()
            stage.cluster.drop_watches()
        self._is_holding = False
        self._holds.close()
        stage.silence = 0

    def is_due_at_rest(self, step: int) -> bool:
        return isinstance(self._disturbance, StaleStart) and self._disturbance.step == step

    def at_rest(self, revision: int) -> None:
        assert isinstance(self._disturbance, StaleStart)
        stage = self._stage
        self._begin()
        stage.kill_operator()
        past = self._revisions.get(self._disturbance.shown, revision)
        with stage.cluster.stale_reads(past, user=stage.user):
            stage.start_operator()
            self._pause()
        stage.observer.say("fault", "The disturbance ends")
        stage.silence = 0

    def note_rest(self, step: int, revision: int) -> None:
        """`revision` is the cluster's just before the operator reacted to the step."""
        self._revisions[step] = revision

    def interferes_with(self, step: int) -> bool:
        """Whether the operator may have been away during a step."""
        disturbance = self._disturbance
        if disturbance is None or not disturbance.step <= step <= last_step_of(disturbance):
            return False
        return disturbance.kind in ("kill", "down", "deaf", "lag")

    def require_not_missed(self, step: int) -> None:
        if self._disturbance is not None and self._disturbance.step == step:
            raise NotPossible("this time the operator did not make that write")

    def _prepare(self, disturbance: Disturbance) -> None:
        stage = self._stage
        match disturbance:
            case WriteFault(kind, _, verb, resource, nth):
                self._spare_locks(resource, _RULES[kind]["when"])
                stage.cluster.fail_requests(
                    **_RULES[kind], verb=verb, resource=resource, user=stage.user, after=nth - 1
                )
            case Outage(kind="down"):
                self._begin()
                self.keeps_down = True
                stage.kill_operator()
            case Outage():
                self._hold("", from_write=False)
            case Lag():
                self._hold(disturbance.resource, from_write=True)

    def _spare_locks(self, resource: str, when: Moment) -> None:
        """Only the first rule that covers a request counts it, and these rules do no harm."""
        for lock in self._locks:
            if lock.plural == resource:
                self._stage.cluster.fail_requests(
                    None,
                    delay=0.001,
                    count=sys.maxsize,
                    when=when,
                    resource=resource,
                    namespace=lock.namespace,
                    name=lock.name,
                )

    def _hold(self, resource: str, *, from_write: bool) -> None:
        stage = self._stage
        self._holds.enter_context(stage.cluster.hold_watches(resource, user=stage.user, from_write=from_write))
        self._is_holding = True
        self._begin()

    def _begin(self) -> None:
        self.has_begun = True
        self._stage.observer.say("fault", str(self._disturbance))
