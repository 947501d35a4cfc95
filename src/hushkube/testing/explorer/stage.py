"""The cluster and the operator of one run, and waiting on them."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.testing.accounts import Account, default_account
from hushkube.testing.cluster import Cluster
from hushkube.testing.errors import ClusterError, ExplorationError
from hushkube.testing.explorer import scenario as s
from hushkube.testing.explorer.actions import Performance, added_variables
from hushkube.testing.explorer.locks import release
from hushkube.testing.explorer.normal import WriteKind
from hushkube.testing.explorer.observer import Observer
from hushkube.testing.operators import Operator
from hushkube.testing.recording import Recording
from hushkube.testing.snapshots import Snapshot
from hushkube.testing.webhooks import LocalWebhooks

TICK_SECONDS = 0.1
BUSY_SHARE = 0.1
"""While the operator computes or waits for a CPU, time counts as silence only by this share."""
ACTION_SECONDS = 300
ENDLESS = "it did not end"
START_TURN_SECONDS = 10
ADVANCE_SECONDS = 10
ADVANCES = 6
"""In each step, the clock is advanced at most so often for pods that are not ready."""


class Stopped(Exception):
    """The exploration has ended, so its runs must."""


@dataclass
class Shared:
    """What all runs of an exploration have in common."""

    scenario: s.Scenario
    starts: threading.Semaphore
    """Starting is what costs an operator the most CPU, so only a few do it at once."""
    stop: threading.Event = field(default_factory=threading.Event)
    snapshot: Snapshot | None = None
    numbers: Iterator[int] = field(default_factory=itertools.count)


def new_cluster(shared: Shared) -> Cluster:
    scenario = shared.scenario
    try:
        return Cluster(
            scenario.nodes,
            runtime=scenario.runtime,
            controllers=scenario.controllers,
            images=scenario.images,
            snapshot=shared.snapshot,
        )
    except ValueError as error:
        raise ExplorationError(f"{scenario.name}: {error}") from None


@contextmanager
def set_up(shared: Shared) -> Iterator[tuple[Cluster, LocalWebhooks | None]]:
    scenario = shared.scenario
    cluster = new_cluster(shared).__enter__()
    try:
        hooks = None if scenario.webhook_port is None else cluster.local_webhooks(scenario.webhook_port)
        for step in () if shared.snapshot else scenario.setup:
            performance = Performance(step.action, step.namespace, scenario, cluster)
            if not performance.wait(ACTION_SECONDS):
                performance.abandon()
                raise ExplorationError(f"{step.place}: the set-up did not end in {ACTION_SECONDS} s")
            if performance.failure is not None:
                raise ExplorationError(f"{step.place}: the set-up failed: {performance.failure}")
        _require_account(scenario, cluster)
        yield cluster, hooks
    finally:
        cluster.__exit__(None, GeneratorExit(), None)  # with no diagnosis, and no word of rules that never fired


def _require_account(scenario: s.Scenario, cluster: Cluster) -> None:
    try:
        if scenario.service_account:
            cluster.kubeconfig_for(scenario.service_account, namespace=scenario.namespace)
    except ClusterError as error:
        raise ExplorationError(f"{scenario.account_place}: serviceAccount: the set-up must make it: {error}") from None


@contextmanager
def open_stage(shared: Shared, idle_writes: Collection[WriteKind] | None) -> Iterator[Stage]:
    with ExitStack() as stack:
        cluster, hooks = stack.enter_context(set_up(shared))
        _shift_revisions(cluster, next(shared.numbers) % 4)
        recording = stack.enter_context(cluster.record())
        yield Stage(shared, cluster, hooks, recording, idle_writes)


def _shift_revisions(cluster: Cluster, count: int) -> None:
    """So that a resourceVersion which the operator copies into a field is seen to differ by chance."""
    for number in range(count):
        metadata = {"name": f"hushkube-explore-{number}", "namespace": SYSTEM_NAMESPACE}
        cluster.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})


class Stage:
    """Keeps the observer current, and measures for how long nothing has happened."""

    def __init__(
        self,
        shared: Shared,
        cluster: Cluster,
        hooks: LocalWebhooks | None,
        recording: Recording,
        idle_writes: Collection[WriteKind] | None,
    ) -> None:
        scenario = shared.scenario
        account = Account(scenario.namespace, scenario.service_account)
        self.user = (account if scenario.service_account else default_account(0)).user
        self.cluster = cluster
        self.recording = recording
        self.observer = Observer(self.user, scenario.ignored, idle_writes)
        self.operator: Operator | None = None
        self.silence = 0.0
        self.all_silence = 0.0
        """The sum of all silences so far."""
        self.longest_pause = 0.0
        self.on_tick: Callable[[], object] = lambda: None
        self._shared = shared
        self._hooks = hooks
        self._advances = 0
        self.observer.begin(recording.catch_up())

    def begin_step(self) -> None:
        self.silence = 0
        self.longest_pause = 0
        self._advances = 0

    def start_operator(self) -> None:
        """Returns once it has made a request, has ended, or has had its turn."""
        with self._shared.starts:
            if self.operator is None:
                self.operator = self._run_operator()
            else:
                self.operator.start()
            deadline = time.monotonic() + START_TURN_SECONDS
            self.silence = 0
            while not self.observer.has_connected and self.operator.exit_code is None:
                if time.monotonic() > deadline or self.silence > 1:
                    break
                self._listen(TICK_SECONDS)
        self.silence = 0

    def kill_operator(self) -> None:
        """Its locks are released, as if they had run out."""
        assert self.operator is not None
        self.operator.kill()
        self.catch_up()
        self.observer.note_disconnection()
        while self.observer.locks:
            lock, is_own = self.observer.locks.popitem()
            release(self.cluster, lock, is_own=is_own)

    def is_serving(self) -> bool:
        return self._hooks is None or self._hooks.is_listening()

    def tick(self, *, is_busy: bool = False) -> bool:
        """Follow the cluster for a moment. Returns whether there was activity."""
        is_active = self._listen(TICK_SECONDS, is_busy=is_busy)
        self.on_tick()
        return is_active

    def catch_up(self) -> bool:
        """Returns whether there was activity that had not arrived yet."""
        return self._note(self.observer.feed(self.recording.catch_up()))

    def hurry_workloads(self) -> None:
        """Let the cluster's time pass until something happens, if pods wait for that."""
        if self._shared.scenario.runtime != "hollow":
            return
        while self._advances < ADVANCES and self.observer.has_unready_workloads():
            self._advances += 1
            self.cluster.advance(seconds=ADVANCE_SECONDS)
            if self.observer.feed(self.recording.catch_up()):
                self.silence = 0
                return

    def perform(self, action: s.Action, namespace: str, is_over: Callable[[], bool]) -> str | None:
        """Returns why it failed, if it did. It is given up once `is_over`."""
        performance = Performance(action, namespace, self._shared.scenario, self.cluster)
        deadline = time.monotonic() + ACTION_SECONDS
        try:
            while not performance.wait(0.02):
                self.tick(is_busy=performance.is_busy)
                if is_over() or time.monotonic() > deadline:
                    return ENDLESS
            return performance.failure
        finally:
            performance.abandon()

    def _listen(self, seconds: float, *, is_busy: bool = False) -> bool:
        if self._shared.stop.is_set():
            raise Stopped
        began = time.monotonic()
        is_active = self.observer.feed(self.recording.take(seconds))
        if not is_active:
            is_busy = is_busy or (self.operator is not None and self.operator.is_busy) or self._has_starting_pods()
            passed = min(time.monotonic() - began, seconds) * (BUSY_SHARE if is_busy else 1)
            self.silence += passed
            self.all_silence += passed
        return self._note(is_active)

    def _note(self, is_active: bool) -> bool:
        if is_active:
            self.longest_pause = max(self.longest_pause, self.silence)
            self.silence = 0
        return is_active

    def _has_starting_pods(self) -> bool:
        return self._shared.scenario.runtime != "hollow" and self.observer.has_unready_workloads()

    def _run_operator(self) -> Operator:
        scenario = self._shared.scenario
        hooks = self._hooks.environment if self._hooks else {}
        return self.cluster.run_operator(
            scenario.operator,
            service_account=scenario.service_account,
            namespace=scenario.namespace,
            env=hooks | added_variables(scenario, self.cluster),
            cwd=scenario.folder,
            watches=(),
            may_exit=True,
        )
