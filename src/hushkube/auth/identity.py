"""Users, and the questions that are asked about them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import EMPTY, Object
from hushkube.api.semantics.bootstrap_tokens import NODE_PREFIX, NODES_GROUP
from hushkube.api.status import Forbidden

MASTERS = "system:masters"
NODES = NODES_GROUP
AUTHENTICATED = "system:authenticated"
API_SERVER = "system:kube-apiserver"
"""Who the server is to a kubelet that it dials."""
ACCOUNT_PREFIX = "system:serviceaccount:"


class User(NamedTuple):
    """An authenticated identity, as Kubernetes' UserInfo."""

    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: Mapping[str, Sequence[str]] = EMPTY

    @property
    def node(self) -> str | None:
        """The node that this user is, if it is one."""
        is_node = NODES in self.groups and self.name.startswith(NODE_PREFIX)
        return self.name.removeprefix(NODE_PREFIX) if is_node else None

    def info(self) -> Object:
        """As the API's UserInfo."""
        extra = {key: list(values) for key, values in self.extra.items()}
        fields = {"username": self.name, "uid": self.uid, "groups": list(self.groups), "extra": extra}
        return {name: value for name, value in fields.items() if value}


ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))
ADMIN = User("admin", (MASTERS, AUTHENTICATED))


def account_name(namespace: str, name: str) -> str:
    return f"{ACCOUNT_PREFIX}{namespace}:{name}"


def account_groups(namespace: str) -> tuple[str, ...]:
    return "system:serviceaccounts", f"system:serviceaccounts:{namespace}", AUTHENTICATED


def split_account_name(username: str) -> tuple[str, str] | None:
    parts = username.removeprefix(ACCOUNT_PREFIX).split(":")
    return (parts[0], parts[1]) if username.startswith(ACCOUNT_PREFIX) and len(parts) == 2 and all(parts) else None


class Access(NamedTuple):
    """Something that a user wants to do: to a resource or, if `path` is set, to another URL."""

    verb: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    path: str = ""
    on_node: str = ""
    """The node to which a list or watch of pods is limited."""
    labels: str = ""
    """The label selector of the request."""

    @classmethod
    def to(cls, verb: str, kind: Kind[Any], namespace: str = "", name: str = "", subresource: str = "") -> Access:
        return cls(verb, kind.group, kind.plural, subresource, namespace, name)

    @property
    def full_resource(self) -> str:
        return f"{self.resource}/{self.subresource}" if self.subresource else self.resource

    def refusal(self, user: User) -> Forbidden:
        if self.path:
            return Forbidden(f'forbidden: User "{user.name}" cannot {self.verb} path "{self.path}"', {})
        where = f'in the namespace "{self.namespace}"' if self.namespace else "at the cluster scope"
        why = (
            f'User "{user.name}" cannot {self.verb} resource "{self.full_resource}" in API group "{self.group}" {where}'
        )
        return Forbidden.of(Kind(self.group, "", self.resource, ""), self.name, why)
