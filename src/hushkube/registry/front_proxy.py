"""How extension servers know that a request comes from this server, and for whom.

The front proxy has a CA of its own, so that no certificate which the cluster signs can speak for other users. Its key
is derived from the key of the cluster's CA. So it needs no file, and all servers and all backups have it.
"""

from __future__ import annotations

import json
import logging
import time
from functools import lru_cache

from hushkube.api.kinds import CONFIG_MAPS
from hushkube.api.objects import EMPTY, Object, with_fields
from hushkube.api.status import ApiError
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.client.protocol import Client
from hushkube.registry.settings import ApiSettings
from hushkube.store.cache import Store

CONFIG_MAP = "extension-apiserver-authentication"
USER_HEADER = "X-Remote-User"
UID_HEADER = "X-Remote-Uid"
GROUP_HEADER = "X-Remote-Group"
EXTRA_PREFIX = "X-Remote-Extra-"

_CA_NAME = "front-proxy-ca"
_CLIENT_NAME = "front-proxy-client"
_CLIENT_CA = "client-ca-file"
_PROXY_CA = "requestheader-client-ca-file"
_DAY = 86400

log = logging.getLogger(__name__)


async def publish_authentication(store: Store, client: Client, settings: ApiSettings) -> None:
    """Put the ConfigMap right. A failure is only logged, since a user's webhook must not keep the server down."""
    if settings.authority is None and not settings.request_headers:
        return
    existing = store[CONFIG_MAPS].get(SYSTEM_NAMESPACE, CONFIG_MAP)
    data: Object = existing.get("data", EMPTY) if existing else EMPTY
    wanted = {**data, **_authentication(settings, data)}
    try:
        if existing is None:
            metadata = {"namespace": SYSTEM_NAMESPACE, "name": CONFIG_MAP}
            await client.create(CONFIG_MAPS, {"metadata": metadata, "data": wanted})
        elif wanted != data:
            await client.update(CONFIG_MAPS, with_fields(existing, data=wanted))
    except ApiError as error:
        log.info("cannot write the ConfigMap %s: %s", CONFIG_MAP, error)


def client_pem(settings: ApiSettings) -> str:
    """The certificate and key that this server shows to extension servers. It is empty if there are none."""
    if settings.authority is None:
        return settings.proxy_client_pem
    return _client_pem(settings.authority[1], int(time.time() // _DAY))  # TLS knows no test clock


def _authentication(settings: ApiSettings, published: Object) -> Object:
    client_ca = settings.client_ca or settings.root_ca
    if settings.authority is None:
        return {_CLIENT_CA: client_ca, **settings.request_headers}
    # What was published for this CA stays, so that a start loads no cryptography and writes nothing.
    proxy_ca = published.get(_PROXY_CA) if published.get(_CLIENT_CA) == client_ca else None
    return {
        _CLIENT_CA: client_ca,
        _PROXY_CA: proxy_ca or _authority(settings.authority[1])[0].decode(),
        "requestheader-allowed-names": json.dumps([_CLIENT_NAME]),
        "requestheader-username-headers": json.dumps([USER_HEADER]),
        "requestheader-uid-headers": json.dumps([UID_HEADER]),
        "requestheader-group-headers": json.dumps([GROUP_HEADER]),
        "requestheader-extra-headers-prefix": json.dumps([EXTRA_PREFIX]),
    }


def _authority(cluster_key: bytes) -> tuple[bytes, bytes]:
    """Its certificate differs each time, but has the same name and key, and so vouches for the same clients."""
    from hushkube.base import certificates

    key = certificates.derived_key(cluster_key, _CA_NAME)
    return certificates.new_authority(key, time.time(), _CA_NAME), key


@lru_cache(4)
def _client_pem(cluster_key: bytes, day: int) -> str:
    from hushkube.base import certificates

    key = certificates.new_key()
    return (certificates.issue(_authority(cluster_key), key, _CLIENT_NAME, now=day * _DAY, days=7) + key).decode()
