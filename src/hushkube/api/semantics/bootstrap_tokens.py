"""Bootstrap tokens, and the certificate requests that nodes make with them."""

from __future__ import annotations

import base64
import math
import re
from typing import NamedTuple

from hushkube.api.objects import EMPTY, Object, is_deleting, key_of, parse_time, timestamp
from hushkube.api.wellknown import PUBLIC_NAMESPACE, SYSTEM_NAMESPACE

TOKEN = re.compile(r"([a-z0-9]{6})\.([a-z0-9]{16})")
"""An id, which is public, and a secret."""
TOKEN_PREFIX = "bootstrap-token-"
TOKEN_TYPE = "bootstrap.kubernetes.io/token"
CLUSTER_INFO = PUBLIC_NAMESPACE, "cluster-info"
"""The ConfigMap in which anyone may read the CA's certificate."""

NODES_GROUP = "system:nodes"
NODE_PREFIX = "system:node:"
BOOTSTRAPPERS = "system:bootstrappers"
JOINERS = f"{BOOTSTRAPPERS}:hushkube"
"""The holders of a token from `hushkube join-token`."""
TIED_PREFIX = f"{JOINERS}:node:"

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
NODE_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
SERVING_SIGNER = "kubernetes.io/kubelet-serving"

_EXTRA_GROUP = re.compile(rf"{BOOTSTRAPPERS}:[a-z0-9:-]{{0,255}}[a-z0-9]|{TIED_PREFIX}[a-z0-9:-]{{1,253}}")


class BootstrapToken(NamedTuple):
    """A token with which a new node may ask for its certificate. It is stored as a Secret."""

    id: str
    secret: str
    expires: float
    groups: tuple[str, ...]
    usable: bool = True

    def as_secret(self) -> Object:
        fields = {
            "token-id": self.id,
            "token-secret": self.secret,
            "expiration": timestamp(self.expires),
            "auth-extra-groups": ",".join(self.groups),
            "usage-bootstrap-authentication": str(self.usable).lower(),
        }
        metadata = {"namespace": SYSTEM_NAMESPACE, "name": TOKEN_PREFIX + self.id}
        return {"metadata": metadata, "type": TOKEN_TYPE, "stringData": fields}


def token_in(secret: Object) -> BootstrapToken | None:
    """A token whose expiration cannot be read counts as expired."""
    if secret.get("type") != TOKEN_TYPE:
        return None
    fields = {
        name: base64.b64decode(value).decode(errors="replace") for name, value in secret.get("data", EMPTY).items()
    }
    try:
        expires = parse_time(fields["expiration"]) if fields.get("expiration") else math.inf
    except ValueError:
        expires = 0
    token_id = fields.get("token-id", "")
    groups = tuple(filter(None, fields.get("auth-extra-groups", "").split(",")))
    usable = (
        fields.get("usage-bootstrap-authentication") == "true"
        and key_of(secret) == (SYSTEM_NAMESPACE, TOKEN_PREFIX + token_id)
        and all(map(_EXTRA_GROUP.fullmatch, groups))
        and not is_deleting(secret)
    )
    return BootstrapToken(token_id, fields.get("token-secret", ""), expires, groups, usable)


def tied_group(node: str) -> str:
    """The group of a token that is good for one name only. A group has no dots, and a node's name no colons."""
    return TIED_PREFIX + node.replace(".", ":")


def request_pem(request: Object) -> bytes:
    return base64.b64decode(request["spec"]["request"])


def named_in(certificate: Object | None) -> tuple[str, tuple[str, ...]]:
    """The user and the groups of a peer's certificate, as `ssl` gives it once it has been verified."""
    subject = [pair for name in (certificate or EMPTY).get("subject", ()) for pair in name]
    return dict(subject).get("commonName", ""), tuple(value for field, value in subject if field == "organizationName")
