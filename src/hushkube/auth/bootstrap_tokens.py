"""Who holds a bootstrap token."""

import hmac

from hushkube.api.kinds import SECRETS
from hushkube.api.semantics.bootstrap_tokens import BOOTSTRAPPERS, TOKEN_PREFIX, token_in
from hushkube.api.status import Unauthorized
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.auth.identity import AUTHENTICATED, User
from hushkube.store.cache import Store


def bootstrap_user(store: Store, token_id: str, secret: str, now: float) -> User:
    stored = store[SECRETS].get(SYSTEM_NAMESPACE, TOKEN_PREFIX + token_id)
    token = token_in(stored) if stored else None
    if not token or not token.usable or not hmac.compare_digest(token.secret.encode(), secret.encode()):
        raise Unauthorized("invalid bearer token")
    if token.expires <= now:
        raise Unauthorized("the bootstrap token has expired")
    return User(f"system:bootstrap:{token_id}", (*sorted({BOOTSTRAPPERS, *token.groups}), AUTHENTICATED))
