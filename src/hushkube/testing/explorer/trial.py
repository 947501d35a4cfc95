"""One run with one disturbance, judged after each step."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from hushkube.server.testing.entries import WRITING_VERBS
from hushkube.testing.explorer.disturber import Disturber, NotPossible
from hushkube.testing.explorer.judge import Problem, in_order, judge, replaced_secrets
from hushkube.testing.explorer.learning import LONGEST_STEP_SECONDS, RESTLESS_REPEATS
from hushkube.testing.explorer.locks import is_lock
from hushkube.testing.explorer.normal import Normal
from hushkube.testing.explorer.outcome import Outcome, outcome_of
from hushkube.testing.explorer.plan import Disturbance, is_work, last_step_of
from hushkube.testing.explorer.relevance import ObjectKey
from hushkube.testing.explorer.results import TimelineEntry
from hushkube.testing.explorer.scenario import Scenario
from hushkube.testing.explorer.stage import ENDLESS, Shared, Stage, open_stage
from hushkube.testing.processes import describe_exit

BRIEF_SECONDS = 0.3
"""If the outcome is the normal one and the operator has never paused for longer, so much silence ends a step."""
ANNOUNCED_SECONDS = 100
"""For so long after a step, announced retries are waited for. That allows for one of kopf's, which take a minute."""
PATIENCES = 3
"""Retries that lead nowhere break each silence. So it is also enough if the silences add up to so many patiences."""
BACK_OFF_PATIENCES = 2
"""After a write has failed, a finding is confirmed only by so many patiences. Operators often retry after 30 s."""
MAX_CRASHES = 5
OUTPUT_LINES = 30


@dataclass(frozen=True)
class Control:
    """An undisturbed run, to see whether what seems wrong happens anyway."""

    lingers_after: int | None = None
    """It ends with this step, after which it gives the operator as much time as a disturbed run does."""


@dataclass
class Result:
    """How a run ended."""

    is_patient: bool
    step: int = 0
    problems: list[Problem] = field(default_factory=list)
    unsteady: list[Problem] = field(default_factory=list)
    """What differed from the normal outcome before anything was disturbed."""
    late: list[Problem] = field(default_factory=list)
    """What the operator did undisturbed, but later than the normal runs waited for."""
    impossible: str = ""
    """Why the disturbance could not be carried out."""
    timeline: Sequence[TimelineEntry] = ()
    output: Sequence[str] = ()


def run_trial(
    shared: Shared, normal: Normal, run: Disturbance | Control, *, is_patient: bool, stack: ExitStack
) -> tuple[Result, Stage]:
    """The cluster and the operator run on until `stack` is closed."""
    idle_writes = {kind for record in normal.records for step in record for kind in step.idle_writes}
    stage = stack.enter_context(open_stage(shared, idle_writes))
    result = Result(is_patient)
    try:
        if isinstance(run, Control):
            _Trial(shared.scenario, normal, None, stage, result).run(run.lingers_after)
        else:
            _Trial(shared.scenario, normal, run, stage, result).run()
    except NotPossible as why:
        result.impossible = str(why)
    result.timeline = [*stage.observer.timeline]
    result.output = stage.operator.output.splitlines()[-OUTPUT_LINES:] if stage.operator else ()
    return result, stage


class _Trial:
    def __init__(
        self, scenario: Scenario, normal: Normal, disturbance: Disturbance | None, stage: Stage, result: Result
    ) -> None:
        self._scenario = scenario
        self._normal = normal
        self._disturbance = disturbance
        self._stage = stage
        self._result = result
        locks = [key for key, obj in normal.records[0][-1].state.everything() if is_lock(key, obj)]
        self._disturber = Disturber(disturbance, stage, self._pause, locks)
        self._may_be_missing: Counter[ObjectKey] = Counter()
        self._crashes: list[int] = []
        self._rested: tuple[int, Outcome] | None = None
        self._horizon = 0.0
        self._beyond_pauses = 1.5 * max(step.longest_pause for record in normal.records for step in record)
        self._brief = min(max(BRIEF_SECONDS, self._beyond_pauses), scenario.quiet)
        self._thorough = max(scenario.quiet / 2, self._brief)
        patience = scenario.patience * (1 if result.is_patient else 0.3)
        self._patience = max(patience, 2 * self._thorough, 2 * self._beyond_pauses)
        has_failed_write = disturbance is not None and disturbance.kind in ("lost", "error", "conflict")
        self._may_back_off = result.is_patient and has_failed_write
        starts = [{each.resource for each in start.requests if each.verb == "watch"} for start in normal.steps(0)]
        self._first_watches = set.intersection(*starts)
        stage.on_tick = self._supervise

    def run(self, lingers_after: int | None = None) -> None:
        disturbance = self._disturbance
        with self._disturber:
            for step in range(len(self._scenario.steps) + 1):
                self._result.step = step
                self._stage.begin_step()
                self._disturber.before(step)
                failure = self._act(step)
                if disturbance is not None and disturbance.step <= step < last_step_of(disturbance):
                    self._disturber.between()
                    self._may_be_missing.update(self._normal.retained_from(step))
                    continue
                self._disturber.after(step)
                problems = self._rest(step, failure)
                if not problems and self._await_retry():
                    problems = self._rest(step, None)
                if self._disturber.is_due_at_rest(step) and not problems:
                    self._disturber.at_rest(self._revision_before_work())
                    problems = self._rest(step, None)
                if not self._disturber.has_begun:
                    self._result.unsteady += problems
                    if any(problem.kind != "different" for problem in problems):
                        raise NotPossible(f"before the disturbance, {problems[0].text}")
                    self._disturber.require_not_missed(step)
                    if step == lingers_after:
                        self._result.late = self._linger(step)
                        return
                elif problems:
                    self._result.problems = problems
                    return
                self._disturber.note_rest(step, self._revision_before_work())
                self._stage.observer.note_rest()

    def _act(self, step: int) -> str | None:
        stage = self._stage
        self._horizon = time.time() + ANNOUNCED_SECONDS
        stage.observer.say("step", self._scenario.title_of(step))
        if not step:
            stage.start_operator()
            return None
        planned = self._scenario.steps[step - 1]
        usual = max(record.action_seconds for record in self._normal.steps(step))
        began = time.monotonic()
        earlier_silence = stage.all_silence

        def is_over() -> bool:
            overtime = time.monotonic() - began - 2 * usual
            if stage.silence > self._thorough + usual or self._restlessness(step, overtime):
                self._disturber.lift()  # the step waits for the operator, as `kubectl delete` does for a finalizer
            if self._restlessness(step, overtime / PATIENCES):
                return True
            waited = stage.all_silence - earlier_silence
            return waited > self._patience + 2 * usual and self._has_had_its_time(waited)

        crashes = len(self._crashes)
        failure = stage.perform(planned.action, planned.namespace, is_over)
        was_away = self._disturber.interferes_with(step) or len(self._crashes) > crashes
        if failure is not None and failure != ENDLESS and was_away:
            raise NotPossible(f"{self._scenario.title_of(step)} needs the operator: {failure.splitlines()[-1]}")
        stage.silence = 0
        return failure

    def _rest(self, step: int, failure: str | None) -> list[Problem]:
        """Wait until the outcome is the normal one, or until the operator has been silent for too long."""
        stage = self._stage
        is_fresh = self._disturbance is not None and last_step_of(self._disturbance) == step
        enough = self._thorough if is_fresh else self._brief
        began = time.monotonic()
        earlier_silence = stage.all_silence
        self._horizon = time.time() + ANNOUNCED_SECONDS
        problems: list[Problem] | None = None
        while len(self._crashes) <= MAX_CRASHES:
            if stage.tick():
                problems = None
                restless = self._restlessness(step, time.monotonic() - began)
                if restless is not None:
                    return in_order([restless, *self._compare(step)])
            if stage.silence >= self._brief:
                stage.hurry_workloads()
            is_too_long = self._has_had_its_time(stage.all_silence - earlier_silence, problems or ())
            if stage.silence < enough:
                problems = None
            elif is_too_long or (problems is None and self._has_started()):
                if stage.catch_up():
                    continue
                problems = self._compare(step) or self._check(step)
                if not problems:
                    self._rested = (step, self._outcome())
                    return []
                if is_too_long:
                    title = self._scenario.title_of(step)
                    return [*problems, *([Problem("step", f"{title} failed: {failure}")] if failure else ())]
        how = describe_exit(self._crashes[-1])
        return [Problem("crashing", f"the operator ended {len(self._crashes)} times, and last {how}")]

    def _await_retry(self) -> bool:
        """All may seem well after a lost answer, until the operator tries again. Returns whether it has."""
        stage = self._stage
        if not stage.observer.is_backing_off:
            return False
        until = stage.all_silence - stage.silence + self._scenario.patience
        while stage.observer.is_backing_off and stage.all_silence < until:
            stage.tick()
        stage.silence = 0
        return not stage.observer.is_backing_off

    def _pause(self) -> None:
        """Give an operator that is being misled the time to act on it. To end is one way, and it need do that once."""
        stage = self._stage
        crashes = len(self._crashes)
        while not self._has_started() and stage.silence < self._patience and len(self._crashes) == crashes:
            if crashes > MAX_CRASHES:
                return
            stage.tick()
        stage.silence = 0
        enough = max(0.75 * self._scenario.quiet, self._beyond_pauses)
        deadline = time.monotonic() + 3 * enough
        while stage.silence < enough and time.monotonic() < deadline and len(self._crashes) == crashes:
            stage.tick()

    def _linger(self, step: int) -> list[Problem]:
        stage = self._stage
        until = stage.all_silence + self._patience
        deadline = time.monotonic() + PATIENCES * self._patience
        while stage.all_silence < until and time.monotonic() < deadline:
            stage.tick()
            stage.hurry_workloads()
        stage.catch_up()
        return self._compare(step)

    def _outcome(self) -> Outcome:
        return outcome_of(self._stage.observer.state(), self._normal.patterns, self._scenario.ignored)

    def _compare(self, step: int) -> list[Problem]:
        outcome = self._outcome()
        problems = judge(self._normal, step, outcome, self._may_be_missing)
        if not problems and self._rested is not None:
            problems = [*replaced_secrets(self._normal, *self._rested, step, outcome)]
        unsteady = {problem.field for problem in self._result.unsteady}
        return [each for each in problems if each.field not in unsteady]

    def _check(self, step: int) -> list[Problem]:
        """The scenario's own check counts only after the steps where it passes undisturbed."""
        if not step or not self._disturber.has_begun:
            return []
        planned = self._scenario.steps[step - 1]
        applies = all(record.failed_check is None for record in self._normal.steps(step))
        for check in filter(None, (planned.check, self._scenario.check if applies else None)):
            failure = self._stage.perform(check, planned.namespace, _never)
            if failure is not None:
                return [Problem("check", f"the check failed: {failure}")]
        return []

    def _restlessness(self, step: int, seconds: float) -> Problem | None:
        usual = max(sum(each.verb in WRITING_VERBS for each in record.requests) for record in self._normal.steps(step))
        for what, count in self._stage.observer.activity.most_common(1):
            if seconds > LONGEST_STEP_SECONDS or (seconds > self._patience and count >= RESTLESS_REPEATS + usual):
                return Problem(
                    "restless", f"the operator never comes to rest: there was {self._stage.observer.describe(what)}"
                )
        return None

    def _has_started(self) -> bool:
        observer = self._stage.observer
        return observer.has_connected and observer.watched >= self._first_watches and self._stage.is_serving()

    def _has_had_its_time(self, all_silence: float, problems: Sequence[Problem] = ()) -> bool:
        is_harm_done = any(problem.kind in ("doubled", "remade") for problem in problems)
        enough = self._patience * (BACK_OFF_PATIENCES if self._may_back_off and not is_harm_done else 1)
        silence = self._stage.silence
        retries_in_vain = all_silence >= PATIENCES * self._patience and silence > self._beyond_pauses
        return (silence >= enough or retries_in_vain) and not self._has_announced_retry()

    def _has_announced_retry(self) -> bool:
        return time.time() < self._stage.observer.announced_retry(self._horizon) + self._thorough

    def _revision_before_work(self) -> int:
        works = (request.changed_after for request in self._stage.observer.requests if is_work(request))
        return min(works, default=self._stage.recording.revision)

    def _supervise(self) -> None:
        """An operator that ends is started again, as its Deployment would do."""
        operator = self._stage.operator
        if operator is not None and operator.exit_code is not None and not self._disturber.has_begun:
            self._stage.catch_up()  # the fault that has ended it may not have been heard of yet
        self._disturber.react()
        if operator is None or operator.exit_code is None or self._disturber.keeps_down:
            return
        if not self._disturber.has_begun:
            raise NotPossible(f"before the disturbance, the operator {describe_exit(operator.exit_code)}")
        if len(self._crashes) <= MAX_CRASHES:
            self._crashes.append(operator.exit_code)
            self._stage.observer.say("operator", f"it {describe_exit(operator.exit_code)}, and is started again")
            self._stage.kill_operator()
            self._stage.start_operator()


def _never() -> bool:
    return False
