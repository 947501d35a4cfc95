"""Who may ask for a certificate, approve one and sign one."""

from hushkube.api.kinds import CERTIFICATE_SIGNING_REQUESTS, NODES
from hushkube.api.objects import Object
from hushkube.api.semantics import bootstrap_tokens as j
from hushkube.api.values import names as formats
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import MASTERS, Access, User
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

_VERBS = {"approval": "approve", "status": "sign"}


def restrict(store: Store, authorizer: Authorizer, attributes: Attributes, request: Object) -> None:
    call = attributes.call
    if call.kind != CERTIFICATE_SIGNING_REQUESTS:
        return
    signer = request["spec"]["signerName"]
    if attributes.old is None:
        fault = _subject_fault(store, call.user, request)
        if fault:
            raise attributes.forbidden(request, fault)
    elif (verb := _VERBS.get(call.subresource)) and request["status"] != attributes.old["status"]:
        names = signer, f"{signer.partition('/')[0]}/*"
        if not any(authorizer.allows(call.user, Access(verb, call.kind.group, "signers", name=name)) for name in names):
            raise attributes.forbidden(request, f'user not permitted to {verb} requests with signerName "{signer}"')


def _subject_fault(store: Store, user: User, request: Object) -> str:
    from hushkube.base.certificates import read_request

    signer = request["spec"]["signerName"]
    subject = read_request(j.request_pem(request))
    if signer == j.CLIENT_SIGNER and MASTERS in subject.groups:
        return f"use of {signer} signer with {MASTERS} group is not allowed"
    if user.node and signer in (j.NODE_SIGNER, j.SERVING_SIGNER) and subject.name != user.name:
        return f'node "{user.node}" can only ask for a certificate for itself'
    if j.JOINERS not in user.groups:
        return ""
    if signer != j.NODE_SIGNER:
        return "a join token is good only for a node's client certificate"
    return _name_fault(store, user, subject.name.removeprefix(j.NODE_PREFIX))


def _name_fault(store: Store, joiner: User, node: str) -> str:
    if formats.dns_subdomain(node):
        return f'"{node}" cannot be the name of a node'
    if any(group.startswith(j.TIED_PREFIX) for group in joiner.groups):
        return "" if j.tied_group(node) in joiner.groups else f'this token is for another node than "{node}"'
    if store[NODES].get("", node) is None:
        return ""
    return (
        f'a node named "{node}" exists already: choose another --name, delete that Node, '
        f"or get a token for it with `hushkube join-token --name {node}`"
    )
