"""Kubeconfigs with the rights of a ServiceAccount."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from hushkube.api.kinds import CLUSTER_ROLE_BINDINGS, SERVICE_ACCOUNTS
from hushkube.api.status import BadRequest, NotFound
from hushkube.api.values.names import dns_label
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.base.files import write_file
from hushkube.client.blocking import BlockingClient
from hushkube.testing import objects, writes

TOKEN_SECONDS = 30 * 86400


class Account(NamedTuple):
    """A ServiceAccount."""

    namespace: str
    name: str

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.name}"


def default_account(number: int) -> Account:
    """That of a cluster's nth operator, counted from 0, if it is given none."""
    return Account(SYSTEM_NAMESPACE, f"hushkube-operator-{number}")


def administrator(client: BlockingClient, number: int) -> Account:
    """An account that may do anything. By its name, the server can tell an operator's requests from others'."""
    account = default_account(number)
    group = CLUSTER_ROLE_BINDINGS.group
    binding = {
        "apiVersion": CLUSTER_ROLE_BINDINGS.api_version,
        "kind": CLUSTER_ROLE_BINDINGS.name,
        "metadata": {"name": account.name},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": SERVICE_ACCOUNTS.name, **account._asdict()}],
    }
    service_account = {"apiVersion": "v1", "kind": SERVICE_ACCOUNTS.name, "metadata": account._asdict()}
    writes.apply(client, [service_account, binding], SYSTEM_NAMESPACE)
    return account


def write_kubeconfig(client: BlockingClient, account: Account, namespace: str, folder: Path) -> Path:
    """`namespace` is that of the context."""
    from hushkube.client.kubeconfig_writer import admin_kubeconfig

    for fault in dns_label(namespace) if namespace else ():
        raise BadRequest(f"{namespace!r} cannot be a namespace: {fault}")
    reference = objects.Reference(SERVICE_ACCOUNTS, *account)
    request = {"spec": {"expirationSeconds": TOKEN_SECONDS}}
    try:
        token = client.request("POST", reference.path(named=True) + "/token", request)["status"]["token"]
    except NotFound:
        raise NotFound(objects.absence(client, reference)) from None
    path = folder / f"{account.namespace}.{account.name}.{namespace}.kubeconfig"
    write_file(path, admin_kubeconfig(client.credentials._replace(token=token, namespace=namespace)))
    return path
