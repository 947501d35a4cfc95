"""A whole exploration: learning, and then the disturbances, several at a time."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase

from hushkube.base.errors import no_such
from hushkube.testing.cluster import Cluster
from hushkube.testing.errors import ExplorationError
from hushkube.testing.explorer import scenario as s
from hushkube.testing.explorer.casebook import Casebook
from hushkube.testing.explorer.learning import record_run
from hushkube.testing.explorer.normal import Normal, Record, disagreements, learn
from hushkube.testing.explorer.plan import Disturbance, is_work, plan
from hushkube.testing.explorer.results import Exploration
from hushkube.testing.explorer.stage import Shared, set_up
from hushkube.testing.explorer.trial import Control, Result, run_trial

NORMAL_RUNS = 4
CONTROL_RUNS = 3
"""Further undisturbed runs, which are made only once something seems wrong. One more lingers after each such step."""
JOBS_PER_CORE = 6
"""A run mostly waits."""
MAX_JOBS = 32
SHOWN_DISAGREEMENTS = 10


class Explorer:
    """Explores one scenario, once. `say` is told the progress."""

    def __init__(self, scenario: s.Scenario, jobs: int | None, say: Callable[[str], object]) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        usual = min(JOBS_PER_CORE * cores, MAX_JOBS) if scenario.runtime == "hollow" else cores
        self._scenario = scenario
        self._jobs = 1 if scenario.webhook_port else jobs or usual
        self._say = say
        self._shared = Shared(scenario, threading.Semaphore(cores))
        self._began = time.monotonic()

    def explore(self, budget: float | None, only: Sequence[str]) -> Exploration:
        """`only` has patterns for the IDs to try, if not all are."""
        normal = self._learn()
        disturbances = plan(normal)
        for pattern in only:
            if not any(fnmatchcase(each.id, pattern) for each in disturbances):
                ids = [each.id for each in disturbances]
                raise ExplorationError(f"in this scenario, {no_such('disturbance', pattern, ids)}")
        if only:
            disturbances = [each for each in disturbances if any(fnmatchcase(each.id, pattern) for pattern in only)]
        book = Casebook(self._scenario, disturbances)
        self._search(normal, disturbances, book, self._began + (budget or float("inf")))
        return self._exploration(normal, book)

    @contextmanager
    def replay(self, wanted: str) -> Iterator[tuple[Exploration, Cluster]]:
        """During the block, the run's cluster and operator are still there."""
        normal = self._learn()
        known = {disturbance.id: disturbance for disturbance in plan(normal, generous=True)}
        if wanted not in known:
            raise ExplorationError(f"in this scenario, {no_such('disturbance', wanted, known)}")
        self._say(f"Replaying {wanted}")
        book = Casebook(self._scenario, [known[wanted]], confirms=False)
        with ExitStack() as stack:
            result, stage = run_trial(self._shared, normal, known[wanted], is_patient=True, stack=stack)
            if result.impossible:
                raise ExplorationError(f"{wanted} could not be replayed: {result.impossible}")
            book.add(known[wanted], result)
            yield self._exploration(normal, book), stage.cluster

    def _learn(self) -> Normal:
        scenario = self._scenario
        self._say(f"Learning the normal outcome from {NORMAL_RUNS} undisturbed runs")
        if scenario.runtime == "hollow" and all(isinstance(step.action, s.Apply) for step in scenario.setup):
            with set_up(self._shared) as (cluster, _):
                self._shared.snapshot = cluster.snapshot()
        records = self._record_together() if self._jobs > 1 else []
        while len(records) < NORMAL_RUNS:
            records.append(record_run(self._shared, threading.Event()))
        normal = learn(records, scenario.ignored)
        _require_usable(scenario, normal)
        return normal

    def _record_together(self) -> list[Record]:
        """If the first run works and another does not, the operator cannot run twice at once, as with a fixed port."""
        has_connected = threading.Event()
        with self._pool() as pool:
            first = pool.submit(record_run, self._shared, has_connected)
            first.add_done_callback(lambda _: has_connected.set())
            has_connected.wait()
            count = 0 if first.done() else NORMAL_RUNS - 1
            others = [pool.submit(record_run, self._shared, threading.Event()) for _ in range(count)]
            records = [first.result()]
            try:
                return records + [other.result() for other in others]
            except ExplorationError:
                self._say("The operator fails beside a copy of itself, so runs take turns. Does it use a fixed port?")
                self._jobs = 1
                return records

    def _search(self, normal: Normal, disturbances: Sequence[Disturbance], book: Casebook, deadline: float) -> None:
        waiting: deque[Disturbance | Control] = deque(disturbances)
        running: dict[Future[Result], Disturbance | Control] = {}
        controlled: set[int] = set()
        with self._pool() as pool:
            while (left := deadline - time.monotonic()) > 0:
                if book.suspects and not controlled:
                    waiting.extendleft([Control()] * CONTROL_RUNS)
                waiting.extendleft(map(Control, book.suspect_steps - controlled))
                controlled |= book.suspect_steps
                waiting.extendleft([each for each in book.to_repeat() if each not in (*waiting, *running.values())])
                while waiting and len(running) < self._jobs:
                    due = waiting.popleft()
                    is_patient = isinstance(due, Control) or book.runs_of(due) > 0
                    running[pool.submit(self._trial, normal, due, is_patient)] = due
                tried = sum(book.runs_of(each) > 0 for each in disturbances)
                self._say(f"Tried {tried} of {len(disturbances)} disturbances; {book.suspects} symptoms so far")
                if not running:
                    return
                for done in wait(running, min(left, threading.TIMEOUT_MAX), FIRST_COMPLETED).done:
                    book.add(running.pop(done), done.result())
                if book.unsteady_runs > 1:
                    raise _not_steady([problem.text for problem in book.unsteady.values()])

    def _trial(self, normal: Normal, run: Disturbance | Control, is_patient: bool) -> Result:
        with ExitStack() as stack:
            return run_trial(self._shared, normal, run, is_patient=is_patient, stack=stack)[0]

    @contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        """At the end of the block, the runs that are left are stopped."""
        pool = ThreadPoolExecutor(self._jobs)
        try:
            yield pool
        finally:
            self._shared.stop.set()
            pool.shutdown(cancel_futures=True)
            self._shared.stop.clear()

    def _exploration(self, normal: Normal, book: Casebook) -> Exploration:
        fields = sorted(normal.by_chance | book.unsteady.keys())
        return Exploration(
            self._scenario.name,
            book.findings(),
            book.attempts("the time budget ran out"),
            [f"{key}: {path}".removesuffix(": ") for key, path in fields],
            round(time.monotonic() - self._began, 1),
        )


def _require_usable(scenario: s.Scenario, normal: Normal) -> None:
    lines = [
        f"after {scenario.title_of(step)}, the runs had {', '.join(map(str, counts))} of {key}"
        for step, key, counts in disagreements(normal)
    ]
    if lines:
        raise _not_steady(lines)
    steps = [step for record in normal.records for step in record]
    if not any(is_work(request) for step in steps for request in step.requests):
        refusals = dict.fromkeys(f"\n  {each}" for step in steps for each in step.requests if each.code >= 400)
        raise ExplorationError(
            "the operator changed nothing in this scenario, so there is nothing to disturb. If it takes more than "
            f"{scenario.quiet:g} s to react, raise `quiet`" + "".join([*refusals][:SHOWN_DISAGREEMENTS])
        )
    checks = [[step.failed_check for step in normal.steps(number)] for number in range(1, len(normal.outcomes))]
    if all(any(each is not None for each in failures) for failures in checks):
        failure = next(filter(None, checks[-1]))
        raise ExplorationError(f"the scenario's check fails after every step, undisturbed: {failure}")


def _not_steady(lines: Sequence[str]) -> ExplorationError:
    listed = "".join(f"\n  {line}" for line in lines[:SHOWN_DISAGREEMENTS])
    advice = "List what may differ under `ignore`. If the operator was not done yet, raise `quiet`."
    return ExplorationError(f"the operator gives different outcomes undisturbed:{listed}\n{advice}")
