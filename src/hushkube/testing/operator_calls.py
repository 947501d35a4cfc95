"""The methods of `Cluster` for running and observing an operator."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY
from hushkube.testing import accounts, objects
from hushkube.testing.accounts import Account
from hushkube.testing.errors import ClusterError, as_cluster_error
from hushkube.testing.objects import Reference
from hushkube.testing.operators import Launch, Operator
from hushkube.testing.processes import Command
from hushkube.testing.recording import Recording
from hushkube.testing.running import ClusterPart
from hushkube.testing.webhooks import KINDS, LocalWebhooks, WebhookRouter

if TYPE_CHECKING:
    from hushkube.api.objects import Object


class OperatorCalls(ClusterPart):
    """What an operator has around it in a real cluster: a process, an account and a way to its webhooks."""

    def run_operator(
        self,
        command: str | os.PathLike[str] | Sequence[str | int | os.PathLike[str]],
        *,
        service_account: str = "",
        namespace: str = "default",
        env: Mapping[str, str | int | os.PathLike[str]] = EMPTY,
        cwd: str | os.PathLike[str] | None = None,
        watches: Collection[str] | None = None,
        webhooks: LocalWebhooks | None = None,
        may_exit: bool = False,
        timeout: float = 30,
    ) -> Operator:
        """Start a command with KUBECONFIG set, and return once it watches, and listens for any `webhooks`.

        It has the rights of `service_account` in `namespace`, or with none an administrator's. `watches` are the
        plurals to wait for; with `()` this does not wait. Unless it `may_exit`, its death ends any wait at once.
        """
        __tracebackhide__ = True
        running = self._now
        if not command:
            raise ValueError("the operator's command is empty")
        with as_cluster_error():
            account = Account(namespace, service_account)
            if not service_account:
                account = accounts.administrator(running.client, len(running.operators))
            kubeconfig = accounts.write_kubeconfig(running.client, account, namespace, running.folder)
        plurals = [watches] if isinstance(watches, str) else watches
        variables = {name: _word(value) for name, value in env.items()}
        launch = Launch(_spelled(command), variables, cwd, plurals, webhooks, may_exit, timeout)
        operator = Operator(launch, account.user, kubeconfig, running.alarm, partial(self.record, objects=False))
        running.operators.append(operator)
        operator.start()
        return operator

    def kubeconfig_for(self, service_account: str, *, namespace: str = "default") -> Path:
        """A file with the credentials of a ServiceAccount, which must exist. It has only the rights that RBAC gives."""
        running = self._now
        with as_cluster_error():
            account = Account(namespace, service_account)
            return accounts.write_kubeconfig(running.client, account, namespace, running.folder)

    def local_webhooks(self, port: int = 0) -> LocalWebhooks:
        """Lead the admission and conversion webhooks that name a Service to a port of loopback, by default a free one.

        This rewrites those that exist, and those that `apply` is given from now on.
        """
        running = self._now
        if running.router is not None:
            raise ClusterError(f"this cluster's webhooks already lead to {running.router.webhooks.url}")
        if type(port) is not int or not 0 <= port <= 65535:
            raise ValueError(f"port must be a number from 0 to 65535, not {port!r}")
        router = WebhookRouter(LocalWebhooks(running.folder, port), running.webhook_urls)
        running.router = router
        running.webhook_urls += (router.webhooks.url,)
        with as_cluster_error():
            for kind in KINDS:
                for obj in objects.listing(running.client, Reference(kind, "", ""), {})[0]:
                    self._replace(Reference(kind, "", obj["metadata"]["name"]), obj, router.routed(obj))
        return router.webhooks

    def record(self, *, objects: bool = True) -> Recording:
        """For a `with` block, in which it gives each client's requests and, with `objects`, all objects and changes."""
        return Recording(self._now.client, objects=objects)

    def _replace(self, reference: Reference, old: Object, new: Object) -> None:
        if new != old:
            self._now.client.request("PUT", reference.path(named=True), new, {"fieldManager": "hushkube"})


def _spelled(command: str | os.PathLike[str] | Sequence[str | int | os.PathLike[str]]) -> Command:
    if isinstance(command, str):
        return command
    return [os.fspath(command)] if isinstance(command, os.PathLike) else [*map(_word, command)]


def _word(value: str | int | os.PathLike[str]) -> str:
    return str(value) if isinstance(value, int) else os.fspath(value)
