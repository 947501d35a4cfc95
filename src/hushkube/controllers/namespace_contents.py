"""What every namespace is given: a default service account, and the cluster's root certificate."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS, Kind
from hushkube.api.objects import EMPTY, Object, is_deleting, key_of, with_fields
from hushkube.api.wellknown import ROOT_CA_CONFIG_MAP
from hushkube.controllers.framework.actions import Action, Create, Update
from hushkube.controllers.framework.controller import Controller

if TYPE_CHECKING:
    from hushkube.api.generated.types import Namespace


class _Provider(Controller["Namespace"]):
    """Keeps one object of a fixed name in each namespace."""

    kind = NAMESPACES
    provided: Kind[Any]
    name: str

    def content(self) -> Object:
        """The fields that the object must have."""
        return EMPTY

    async def start(self) -> None:
        await super().start()
        self._existing = await self.informer(self.provided)
        self.subscribe(self._existing, self._provided_changed)

    def plan(self, obj: Namespace) -> Iterator[Action]:
        if is_deleting(obj):
            return
        namespace = obj["metadata"]["name"]
        content = self.content()
        existing = self._existing.get(namespace, self.name)
        if existing is None:
            head = {"apiVersion": "v1", "kind": self.provided.name}
            yield Create(self.provided, {**head, "metadata": {"namespace": namespace, "name": self.name}, **content})
        elif any(existing.get(field) != value for field, value in content.items()):
            yield Update(self.provided, with_fields(existing, **content))

    def _provided_changed(self, old: Object | None, new: Object | None) -> None:
        namespace, name = key_of(new or old or EMPTY)
        if name == self.name:
            self.enqueue(("", namespace))


class DefaultServiceAccounts(_Provider):
    """Keeps the ServiceAccount `default` in every namespace."""

    component = "service-account-controller"
    provided = SERVICE_ACCOUNTS
    name = "default"


class RootCertificates(_Provider):
    """Keeps the ConfigMap `kube-root-ca.crt` in every namespace."""

    component = "root-ca-cert-publisher"
    provided = CONFIG_MAPS
    name = ROOT_CA_CONFIG_MAP

    def content(self) -> Object:
        return {"data": {"ca.crt": self.settings.root_ca}}
