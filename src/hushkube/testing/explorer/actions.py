"""Taking a scenario's steps, beside the thread that follows the cluster."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from contextlib import suppress

from hushkube.testing.cluster import Cluster
from hushkube.testing.errors import ClusterError
from hushkube.testing.explorer import scenario as s
from hushkube.testing.operators import client_environment
from hushkube.testing.processes import Output, ProcessGroup, describe_exit

SHOWN_LINES = 10
RUN_DIR_VARIABLE = "HUSHKUBE_RUN_DIR"
"""Names a directory that is empty when a run begins, and goes with its cluster."""


def added_variables(scenario: s.Scenario, cluster: Cluster) -> dict[str, str]:
    """`python` and `hushkube` are found even if their virtual environment has not been activated."""
    path = os.pathsep.join((os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)))
    folder = cluster.kubeconfig.parent / "run"
    folder.mkdir(exist_ok=True)
    return {"PATH": path, RUN_DIR_VARIABLE: str(folder), **scenario.env}


class Performance:
    """One action, from its start to its end."""

    def __init__(self, action: s.Action, namespace: str, scenario: s.Scenario, cluster: Cluster) -> None:
        self.failure: str | None = None
        self._output = Output()
        self._process = None
        if isinstance(action, s.Execute):
            environment = client_environment(cluster.kubeconfig) | added_variables(scenario, cluster)
            self._process = ProcessGroup(action.command, environment, scenario.folder, self._output)
        self._thread = threading.Thread(target=self._perform, args=(action, namespace, cluster), daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        """Returns whether it has ended."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    @property
    def is_busy(self) -> bool:
        return self._process is not None and self._process.is_busy()

    def abandon(self) -> None:
        """A function cannot be stopped. Its calls fail once its cluster has gone."""
        if self._process is not None:
            self._process.kill()

    def _perform(self, action: s.Action, namespace: str, cluster: Cluster) -> None:
        try:
            self._act(action, namespace, cluster)
        except ClusterError as error:
            self.failure = str(error)
        except BaseException as error:  # pytest's own failures are no Exceptions
            self.failure = "".join(traceback.format_exception_only(error)).strip()
            with suppress(IndexError):
                frame = traceback.extract_tb(error.__traceback__)[2]
                self.failure += f"\nat {frame.filename}:{frame.lineno}"

    def _act(self, action: s.Action, namespace: str, cluster: Cluster) -> None:
        match action:
            case s.Apply():
                cluster.apply(*action.sources, namespace=namespace, status=True)
            case s.Delete():
                for target, own_namespace in action.targets:
                    cluster.delete(target, namespace=own_namespace or namespace)
            case s.Patch():
                rest = {name: part for name, part in action.fields.items() if name != "status"}
                cluster.patch(action.target, rest, namespace=namespace)
                if "status" in action.fields:
                    cluster.patch_status(action.target, action.fields["status"], namespace=namespace)
            case s.Advance():
                cluster.advance(seconds=action.seconds)
            case s.Call():
                if action.function(cluster) is False:
                    self.failure = "it returned False"
            case s.Execute():
                assert self._process is not None
                code = self._process.wait()
                if code:
                    self.failure = "\n".join((f"it {describe_exit(code)}", *self._output.last_lines(SHOWN_LINES)))
