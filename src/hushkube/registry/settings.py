"""What can be chosen about the API server."""

from collections.abc import Mapping
from typing import NamedTuple

from hushkube.api.objects import EMPTY
from hushkube.auth.authorizer import DEFAULT_MODES
from hushkube.auth.tokens import ISSUER


class ApiSettings(NamedTuple):
    """The counterpart of kube-apiserver's flags."""

    root_ca: str = ""
    address: tuple[str, int] = ("127.0.0.1", 6443)
    """Where the `kubernetes` Service leads."""
    service_range: str = "10.96.0.0/16"
    node_ports: range = range(30000, 32768)
    eviction_delay: int = 300
    """How long a pod with no toleration of its own stays on a node that is unreachable or not ready."""
    authority: tuple[bytes, bytes] | None = None
    """The CA's certificate and key."""
    enable_admission_plugins: tuple[str, ...] = ()
    """Besides the default ones. The order does not matter."""
    disable_admission_plugins: tuple[str, ...] = ()
    authorization_modes: tuple[str, ...] = DEFAULT_MODES
    client_ca: str = ""
    """The CA of clients' certificates, if it is not `root_ca`."""
    # A server that has `authority` is its own front proxy's CA, and so needs neither of the next two.
    proxy_client_pem: str = ""
    """The certificate and key that it shows to extension servers."""
    request_headers: Mapping[str, str] = EMPTY
    """The `requestheader-` keys of the ConfigMap that extension servers read."""
    issuers: tuple[str, ...] = (ISSUER,)
    """Of service-account tokens. New ones name the first."""
    audiences: tuple[str, ...] = (ISSUER,)
    """A token is good here if it is for one of these."""
    allow_privileged: bool = True
    runs_kwok_nodes: bool = False
    """Whether kwok's annotation declares a Node. If not, its author is warned."""
    # On upstream, the next three are the work of kube-controller-manager, and so do not happen without it.
    fills_token_secrets: bool = True
    fills_aggregated_roles: bool = True
    """Whether `admin`, `edit` and `view` are made with their rules."""
    quotas_by_status: bool = False
    """Whether a quota is held to its status, and not to a count of the stored objects."""
