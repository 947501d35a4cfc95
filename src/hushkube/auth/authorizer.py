"""The one question: may this user do this?"""

from hushkube.api.objects import key_of
from hushkube.auth.identity import MASTERS, Access, User
from hushkube.auth.nodes import node_allows
from hushkube.auth.rbac import Rbac
from hushkube.store.cache import Store


class Authorizer:
    """Allows what `system:masters`, the node authorizer or RBAC allows, in that order."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.rbac = Rbac(store)

    def reason(self, user: User, access: Access) -> str | None:
        """Why the access is allowed, which may be empty. None if it is not."""
        if MASTERS in user.groups:
            return ""
        node = user.node
        if node and node_allows(self._store, node, access):
            return ""
        binding = self.rbac.grant(user, access)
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
