"""The one question: may this user do this?"""

from collections.abc import Collection

from hushkube.api.objects import key_of
from hushkube.auth.identity import MASTERS, Access, User
from hushkube.auth.nodes import node_allows
from hushkube.auth.rbac import Rbac
from hushkube.store.cache import Store

DEFAULT_MODES = ("Node", "RBAC")
MODES = (*DEFAULT_MODES, "AlwaysAllow", "AlwaysDeny")
"""AlwaysDeny only adds no rights, so it takes none away that another mode gives."""


class Authorizer:
    """Allows what `system:masters` or one of the modes allows: the node authorizer, and then RBAC."""

    def __init__(self, store: Store, modes: Collection[str] = DEFAULT_MODES) -> None:
        self._store = store
        self._modes = frozenset(modes)
        self.rbac = Rbac(store)

    def allows_all(self, user: User) -> bool:
        return MASTERS in user.groups or "AlwaysAllow" in self._modes

    def reason(self, user: User, access: Access) -> str | None:
        """Why the access is allowed, which may be empty. None if it is not."""
        if self.allows_all(user):
            return ""
        node = user.node
        if node and "Node" in self._modes and node_allows(self._store, node, access):
            return ""
        binding = self.rbac.grant(user, access) if "RBAC" in self._modes else None
        if binding is None:
            return None
        name = "/".join(filter(None, key_of(binding)[::-1]))
        role = binding["roleRef"]
        return f'RBAC: allowed by {binding["kind"]} "{name}" of {role["kind"]} "{role["name"]}"'

    def allows(self, user: User, access: Access) -> bool:
        return self.reason(user, access) is not None

    def require(self, user: User, access: Access) -> None:
        if self.reason(user, access) is None:
            raise access.refusal(user)
