"""CertificateSigningRequests."""

import base64
from collections.abc import Sequence

from hushkube.api.objects import EMPTY, Object, with_fields
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import forbidden, invalid
from hushkube.api.values import names

book = Rulebook("certificates.v1")

_DECISIONS = ("Approved", "Denied")
_FINAL = (*_DECISIONS, "Failed")


def _request(encoded: str) -> Faults:
    from hushkube.base.certificates import read_request

    try:
        read_request(base64.b64decode(encoded))
    except ValueError:
        yield invalid("", encoded, "must be a PEM block of type CERTIFICATE REQUEST")


def _prepare(request: Object, old: Object | None, subresource: str) -> Object:
    """The spec is fixed. Only `approval` approves or denies, and only `status` a certificate."""
    if old is None:
        return request
    status = request["status"]
    before = old["status"]
    if subresource == "approval":
        status = with_fields(before, conditions=status.get("conditions"))
    elif subresource == "status" and _of_types(status, _DECISIONS) != _of_types(before, _DECISIONS):
        others = (found for found in status.get("conditions", ()) if found["type"] not in _DECISIONS)
        status = with_fields(status, conditions=[*_of_types(before, _DECISIONS), *others] or None)
    return {**request, "spec": old["spec"], "status": status}


def _of_types(status: Object, types: Sequence[str]) -> list[Object]:
    return [condition for condition in status.get("conditions", ()) if condition["type"] in types]


def _status_update(request: Object, old: Object | None, subresource: str) -> Faults:
    status = request["status"]
    before = old["status"] if old else EMPTY
    for kind in _FINAL:
        if _of_types(before, [kind]) and not _of_types(status, [kind]):
            yield forbidden("status.conditions", f'updates may not remove a condition of type "{kind}"')
    if all(_of_types(status, [kind]) for kind in _DECISIONS):
        yield invalid("status.conditions", "Denied", "Approved and Denied conditions are mutually exclusive")
    if before.get("certificate") not in (None, status.get("certificate")):
        yield forbidden("status.certificate", "updates may not modify existing certificate content")


book.needed("CertificateSigningRequestSpec", "usages")
book.fields(
    "CertificateSigningRequestSpec",
    request=_request,
    signerName=c.text(names.domain_path),
    expirationSeconds=c.at_least(600),
)
book.kind(
    "CertificateSigningRequest",
    KindRules(
        name=names.path_segment,
        prepare=_prepare,
        check=_status_update,
        fields={"spec.signerName": field_reader("spec.signerName")},
    ),
)
