"""Running the operator under test."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from hushkube.base.terminal import printable
from hushkube.testing.alarm import Alarm
from hushkube.testing.errors import ClusterError, OperatorExited, WaitTimeout
from hushkube.testing.processes import Command, Output, ProcessGroup, describe_exit

if TYPE_CHECKING:
    from hushkube.testing.recording import Recording
    from hushkube.testing.webhooks import LocalWebhooks

SHOWN_LINES = 40
GRACE_SECONDS = 10
_CHECK_SECONDS = 0.02
_PRELIMINARY = frozenset(("customresourcedefinitions", "namespaces", "leases", "clusterkopfpeerings", "kopfpeerings"))
"""Frameworks watch these before they watch what the operator is about."""
_PRELIMINARY_SECONDS = 2
_IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")


class Launch(NamedTuple):
    """How an operator is started, and when it counts as ready."""

    command: Command
    env: Mapping[str, str]
    cwd: str | os.PathLike[str] | None
    watches: Collection[str] | None
    webhooks: LocalWebhooks | None
    may_exit: bool
    timeout: float


def client_environment(kubeconfig: Path) -> dict[str, str]:
    """Ours, changed so that a client in it finds this cluster and no other, even if the tests run in a pod."""
    environment = {name: value for name, value in os.environ.items() if name not in _IN_CLUSTER}
    for name in ("NO_PROXY", "no_proxy"):
        others = os.environ.get(name) or os.environ.get(name.swapcase())
        environment[name] = f"{others},127.0.0.1" if others else "127.0.0.1"
    environment["KUBECONFIG"] = str(kubeconfig)
    environment["KUBECACHEDIR"] = str(kubeconfig.parent / "kube-cache")
    environment["PYTHONUNBUFFERED"] = "1"
    return environment


class Operator:
    """A command that `Cluster.run_operator` has started. It ends with its `with` block, or else with its cluster."""

    def __init__(
        self, launch: Launch, user: str, kubeconfig: Path, alarm: Alarm, record: Callable[[], Recording]
    ) -> None:
        self.user = user
        """The name under which the cluster knows it, as `fail_requests` takes it."""
        self.kubeconfig = kubeconfig
        self._launch = launch
        self._alarm = alarm
        self._record = record
        self._output = Output()
        self._process: ProcessGroup | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def output(self) -> str:
        """The last 256 KiB that it has printed, over all its starts."""
        return self._output.text()

    @property
    def exit_code(self) -> int | None:
        """None while it runs, and negative after a signal."""
        return None if self._process is None else self._process.exit_code

    @property
    def is_busy(self) -> bool:
        """Whether it is computing, or waiting for a CPU, at this moment. Always False on macOS."""
        return self._process is not None and self._process.is_busy()

    def start(self) -> None:
        """Start it again, and wait until it is ready. Raises OperatorExited or WaitTimeout."""
        __tracebackhide__ = True
        if self._process is not None and self._process.exit_code is None:
            raise ClusterError("the operator is still running: use `restart`")
        self._alarm.clear(self)
        if self._launch.watches is not None and not self._launch.watches:
            self._wait_until_ready(self._spawn(), None)
            return
        with self._record() as recording:
            self._wait_until_ready(self._spawn(), recording)

    def stop(self) -> None:
        """SIGTERM, and after 10 s SIGKILL."""
        if self._process is not None:
            self._process.stop(GRACE_SECONDS)

    def kill(self) -> None:
        """SIGKILL, as when its node loses power."""
        if self._process is not None:
            self._process.kill()

    def restart(self) -> None:
        """`kill`, and then `start`."""
        __tracebackhide__ = True
        self.kill()
        self.start()

    def __str__(self) -> str:
        """Its state, and its last lines of output."""
        return self._report("is running" if self.exit_code is None else describe_exit(self.exit_code))

    def _spawn(self) -> ProcessGroup:
        launch = self._launch
        environment = client_environment(self.kubeconfig)
        if launch.webhooks is not None:
            environment |= launch.webhooks.environment
        if self._process is not None:
            self._output.add(b"--- started again ---\n")
        try:
            self._process = ProcessGroup(
                launch.command, {**environment, **launch.env}, launch.cwd, self._output, self._exited
            )
        except OSError as error:
            raise ClusterError(f"cannot start the operator: {error}") from None
        return self._process

    def _exited(self, code: int) -> None:
        if not self._launch.may_exit:
            self._alarm.ring(self, self._report(describe_exit(code)))

    def _wait_until_ready(self, process: ProcessGroup, recording: Recording | None) -> None:
        __tracebackhide__ = True
        launch = self._launch
        deadline = time.monotonic() + launch.timeout
        watched: dict[str, float] = {}
        refusals: dict[str, None] = {}
        while lack := _lack(launch, watched):
            if process.wait(_CHECK_SECONDS) is not None:
                self._alarm.clear(self)
                raise OperatorExited(self._report(f"{describe_exit(process.exit_code or 0)} before it was ready"))
            if time.monotonic() > deadline:
                self.kill()
                notes = "".join(f"\n  {printable(refusal)}" for refusal in [*refusals][:5])
                raise WaitTimeout(self._report(f"{lack} after {launch.timeout:g} s{notes}"))
            for request in () if recording is None else recording.requests_of(self.user):
                if request.code >= 400:
                    refusals[str(request)] = None
                elif request.verb == "watch":
                    watched.setdefault(request.resource, time.monotonic())

    def _report(self, state: str) -> str:
        command = self._launch.command
        line = command if isinstance(command, str) else shlex.join(os.fspath(word) for word in command)
        lines = "".join(f"\n  {printable(each)}" for each in self._output.last_lines(SHOWN_LINES))
        return f"The operator `{printable(line)}` {state}.\n" + (
            f"Its output:{lines}" if lines else "It printed nothing."
        )


def _lack(launch: Launch, watched: Mapping[str, float]) -> str:
    """Why an operator is not ready yet. `watched` has the time at which each of its watches began."""
    if launch.watches is not None:
        missing = sorted(set(launch.watches) - watched.keys())
        if missing:
            others = f" (it watches {', '.join(sorted(watched))})" if watched else ""
            return f"does not watch {', '.join(missing)}{others}"
    elif not watched:
        return "watches nothing"
    elif watched.keys() <= _PRELIMINARY and time.monotonic() < max(watched.values()) + _PRELIMINARY_SECONDS:
        return f"watches only {', '.join(sorted(watched))}"
    if launch.webhooks is not None and not launch.webhooks.is_listening():
        return f"does not listen on port {launch.webhooks.port}"
    return ""
