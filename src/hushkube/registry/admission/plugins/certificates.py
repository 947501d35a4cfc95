"""CertificateApproval, CertificateSigning and CertificateSubjectRestriction: who may do what with a request."""

from functools import partial

from hushkube.api import kinds as k
from hushkube.api.generated.types import CertificateSigningRequest
from hushkube.api.semantics.bootstrap_tokens import CLIENT_SIGNER, request_pem
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import MASTERS, Access, User
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes


def approval_steps(context: PluginContext) -> Steps:
    check = partial(_check_signer, context.authorizer, "approve")
    return [Step(Phase.VALIDATE, check, [k.CERTIFICATE_SIGNING_REQUESTS], ["UPDATE"], ["approval"])]


def signing_steps(context: PluginContext) -> Steps:
    check = partial(_check_signer, context.authorizer, "sign")
    return [Step(Phase.VALIDATE, check, [k.CERTIFICATE_SIGNING_REQUESTS], ["UPDATE"], ["status"])]


def subject_restriction_steps(context: PluginContext) -> Steps:
    return [Step(Phase.VALIDATE, _refuse_masters, [k.CERTIFICATE_SIGNING_REQUESTS])]


def subject_of(request: CertificateSigningRequest) -> User:
    """The user that the certificate would stand for."""
    from hushkube.base.certificates import read_request

    subject = read_request(request_pem(request))
    return User(subject.name, tuple(subject.groups))


def _check_signer(
    authorizer: Authorizer, verb: str, attributes: Attributes, request: CertificateSigningRequest
) -> None:
    call = attributes.call
    if request["status"] == (attributes.old or request)["status"]:
        return
    signer = request["spec"]["signerName"]
    names = (signer, f"{signer.partition('/')[0]}/*")
    if not any(authorizer.allows(call.user, Access(verb, call.kind.group, "signers", name=name)) for name in names):
        raise attributes.forbidden(request, f'user not permitted to {verb} requests with signerName "{signer}"')


def _refuse_masters(attributes: Attributes, request: CertificateSigningRequest) -> None:
    if request["spec"]["signerName"] == CLIENT_SIGNER and MASTERS in subject_of(request).groups:
        raise attributes.forbidden(request, f"use of {CLIENT_SIGNER} signer with {MASTERS} group is not allowed")
