"""Which certificates the holder of a join token may ask for."""

from hushkube.api.generated.types import CertificateSigningRequest
from hushkube.api.kinds import NODES
from hushkube.api.semantics import bootstrap_tokens
from hushkube.api.values import names
from hushkube.auth.identity import User
from hushkube.registry.admission.plugins.certificates import subject_of
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store


def check_request(store: Store, attributes: Attributes, request: CertificateSigningRequest) -> None:
    user = attributes.call.user
    if bootstrap_tokens.JOINERS not in user.groups:
        return
    if request["spec"]["signerName"] != bootstrap_tokens.NODE_SIGNER:
        raise attributes.forbidden(request, "a join token is good only for a node's client certificate")
    fault = _name_fault(store, user, subject_of(request).name.removeprefix(bootstrap_tokens.NODE_PREFIX))
    if fault:
        raise attributes.forbidden(request, fault)


def _name_fault(store: Store, joiner: User, node: str) -> str:
    if names.dns_subdomain(node):
        return f'"{node}" cannot be the name of a node'
    if any(group.startswith(bootstrap_tokens.TIED_PREFIX) for group in joiner.groups):
        is_for_node = bootstrap_tokens.tied_group(node) in joiner.groups
        return "" if is_for_node else f'this token is for another node than "{node}"'
    if store[NODES].get("", node) is None:
        return ""
    return (
        f'a node named "{node}" exists already: choose another --name, delete that Node, '
        f"or get a token for it with `hushkube join-token --name {node}`"
    )
