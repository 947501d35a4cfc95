"""Secrets of type `kubernetes.io/service-account-token`: filled with a lasting token, and gone with their account."""

from __future__ import annotations

import base64
from collections.abc import Iterator

from hushkube.api.generated.types import Secret
from hushkube.api.kinds import SECRETS, SERVICE_ACCOUNTS
from hushkube.api.objects import Key, Object, annotations_of, key_of
from hushkube.client.protocol import Client
from hushkube.client.workqueue import WorkQueue
from hushkube.registry.registry import Registry

_TYPE = "kubernetes.io/service-account-token"
_NAME = "kubernetes.io/service-account.name"
_UID = "kubernetes.io/service-account.uid"


def _account_of(secret: Secret) -> Iterator[Key]:
    if secret.get("type") == _TYPE:
        yield key_of(secret)[0], annotations_of(secret).get(_NAME, "")


async def keep_token_secrets(registry: Registry, client: Client) -> None:
    """Runs beside the registry, which alone has the signing key."""
    secrets = await client.informer(SECRETS)
    accounts = await client.informer(SERVICE_ACCOUNTS)
    by_account = secrets.index(_account_of)
    queue = WorkQueue[Key]("token-secrets", registry.env)

    def on_secret(old: Secret | None, new: Secret | None) -> None:
        if new is not None and new.get("type") == _TYPE:
            queue.add(key_of(new))

    def on_account(old: Object | None, new: Object | None) -> None:
        for secret in by_account[key_of(new or old or {})]:
            queue.add(key_of(secret))

    async def reconcile(key: Key) -> None:
        secret = secrets.get(*key)
        owner = next(_account_of(secret), None) if secret else None
        if secret is None or owner is None:
            return
        account = accounts.get(*owner)
        uid = secret["metadata"]["uid"]
        if account is None or annotations_of(secret).get(_UID) not in (None, account["metadata"]["uid"]):
            await client.delete(SECRETS, *key, {"preconditions": {"uid": uid}})
        elif not all(secret.get("data", {}).get(name) for name in ("token", "namespace")):
            token = registry.authenticator.tokens.issue(account, registry.settings.audiences, None, secret)
            files = {"token": token, "namespace": key[0], "ca.crt": registry.settings.root_ca}
            data = {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}
            metadata = {"uid": uid, "annotations": {_UID: account["metadata"]["uid"]}}
            await client.patch(SECRETS, *key, {"metadata": metadata, "data": data})

    secrets.subscribe(on_secret)
    accounts.subscribe(on_account)
    await queue.run(reconcile)
