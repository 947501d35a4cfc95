"""An undisturbed run, which waits after each step until nothing has happened for a good while."""

from __future__ import annotations

import threading
import time

from hushkube.testing.errors import ExplorationError
from hushkube.testing.explorer import scenario as s
from hushkube.testing.explorer.normal import Record, StepRecord
from hushkube.testing.explorer.stage import Shared, Stage, open_stage

HURRY_SECONDS = 0.5
"""After so much silence, the cluster's clock is advanced for pods that wait."""
RESTLESS_REPEATS = 20
LONGEST_STEP_SECONDS = 600


def record_run(shared: Shared, connected: threading.Event) -> Record:
    """Sets `connected` once the operator has. Raises ExplorationError."""
    with open_stage(shared, None) as stage:
        return _Learner(shared.scenario, stage).record(connected)


class _Learner:
    def __init__(self, scenario: s.Scenario, stage: Stage) -> None:
        self._scenario = scenario
        self._stage = stage
        self._step = 0
        stage.on_tick = self._require_life

    def record(self, connected: threading.Event) -> Record:
        self._start()
        connected.set()
        records = [self._rest(0)]
        for step in self._scenario.steps:
            self._step += 1
            self._stage.begin_step()
            began = time.monotonic()
            failure = self._stage.perform(step.action, step.namespace, lambda: False)
            if failure is not None:
                raise self._error(f"{step.place}: {self._title} failed, undisturbed: {failure}")
            records.append(self._rest(time.monotonic() - began))
        return records

    def _start(self) -> None:
        stage = self._stage
        stage.start_operator()
        while not (stage.observer.has_connected and stage.is_serving()):
            stage.tick()
            if stage.silence > self._scenario.patience:
                lack = "listen for its webhooks" if stage.observer.has_connected else "connect to the cluster"
                advice = "it must use the kubeconfig that KUBECONFIG names"
                if stage.observer.has_connected:
                    advice = "it must use the port in HUSHKUBE_WEBHOOK_PORT"
                raise self._error(f"the operator did not {lack} in {self._scenario.patience:g} s: {advice}")
        stage.begin_step()

    def _rest(self, action_seconds: float) -> StepRecord:
        stage = self._stage
        observer = stage.observer
        quiet = self._scenario.quiet
        began = time.monotonic()
        horizon = time.time() + self._scenario.patience
        polled_at: float | None = None
        stage.silence = 0
        while not self._is_at_rest(polled_at, horizon) or stage.catch_up():
            reads = observer.reads
            if stage.tick():
                self._require_progress(time.monotonic() - began)
            if stage.silence < quiet / 4:
                polled_at = None
            elif polled_at is None and observer.reads > reads:
                polled_at = stage.silence
            if stage.silence < quiet / 2:
                observer.late_writes.clear()
            if stage.silence >= min(HURRY_SECONDS, quiet):
                stage.hurry_workloads()
        state = observer.state()
        requests = [*observer.requests]
        idle_writes = frozenset(observer.late_writes)
        longest_pause = stage.longest_pause
        failed_check = self._run_checks()
        observer.note_rest()
        return StepRecord(state, requests, idle_writes, longest_pause, action_seconds, failed_check)

    def _is_at_rest(self, polled_at: float | None, horizon: float) -> bool:
        """`polled_at` is how far into this silence the operator has read something. Retries count until `horizon`."""
        silence = self._stage.silence
        observer = self._stage.observer
        quiet = self._scenario.quiet
        if silence < quiet or time.time() < observer.announced_retry(horizon) + quiet / 2:
            return False
        if observer.watched or not self._step or silence >= self._scenario.patience:
            return True
        return polled_at is not None and silence >= polled_at + 0.75 * quiet  # without a watch, it must have looked

    def _run_checks(self) -> str | None:
        if not self._step:
            return None
        step = self._scenario.steps[self._step - 1]
        failure = step.check and self._stage.perform(step.check, step.namespace, lambda: False)
        if failure:
            raise self._error(f"{step.place}: the check of {self._title} fails, undisturbed: {failure}")
        return self._scenario.check and self._stage.perform(self._scenario.check, step.namespace, lambda: False)

    def _require_progress(self, seconds: float) -> None:
        for what, count in self._stage.observer.activity.most_common(1):
            if seconds > LONGEST_STEP_SECONDS or (seconds > self._scenario.patience and count >= RESTLESS_REPEATS):
                raise self._error(
                    f"the operator never comes to rest after {self._title}, undisturbed: in {seconds:.0f} s there was "
                    f"{self._stage.observer.describe(what)}. If a field is meant to change all the time, list it under "
                    "`ignore`"
                )

    def _require_life(self) -> None:
        operator = self._stage.operator
        if operator is not None and operator.exit_code is not None:
            self._stage.catch_up()
            raise self._error(f"the operator died during {self._title}, undisturbed")

    @property
    def _title(self) -> str:
        return self._scenario.title_of(self._step)

    def _error(self, message: str) -> ExplorationError:
        writes = [entry.text for entry in self._stage.observer.timeline if entry.who == "operator"][-5:]
        lines = [message, *(["The operator's last requests:"] if writes else ()), *(f"  {each}" for each in writes)]
        return ExplorationError("\n".join((*lines, str(self._stage.operator))))
