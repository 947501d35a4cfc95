"""CertificateSigningRequests."""

import base64

from hushkube.api import formats
from hushkube.api.metadata import field_reader
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, Rulebook, Strategy
from hushkube.api.status import invalid

book = Rulebook("certificates.v1")


def _request(encoded: str) -> Faults:
    from cryptography import x509

    try:
        x509.load_pem_x509_csr(base64.b64decode(encoded))
    except (ValueError, x509.InvalidVersion):
        yield invalid("", encoded, "must be a PEM block of type CERTIFICATE REQUEST")


def _fixed_spec(request: Object, old: Object | None, subresource: str) -> Object:
    return request if old is None else {**request, "spec": old["spec"]}


book.needed("CertificateSigningRequestSpec", "usages")
book.fields(
    "CertificateSigningRequestSpec",
    request=_request,
    signerName=c.text(formats.domain_path),
    expirationSeconds=c.at_least(600),
)
book.kind(
    "CertificateSigningRequest",
    Strategy(
        name=formats.path_segment, prepare=_fixed_spec, fields={"spec.signerName": field_reader("spec.signerName")}
    ),
)
