"""Making keys and certificates. Imported only when one is needed, since the library is slow to load."""

from __future__ import annotations

import hashlib
import ipaddress
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CA_DAYS = 3650
DAY = 86400
REQUEST_SKEW = 300
"""A requested certificate is good from so many seconds before it was signed."""
_USAGES = (
    "digital_signature content_commitment key_encipherment data_encipherment key_agreement key_cert_sign crl_sign "
    "encipher_only decipher_only"
)


class Subject(NamedTuple):
    """Whom a request is for, and how many alternative names it has."""

    name: str
    groups: tuple[str, ...]
    hosts: int
    other_names: int


def new_key() -> bytes:
    return _pem_of(ec.generate_private_key(ec.SECP256R1()))


def derived_key(pem: bytes, purpose: str) -> bytes:
    """A key that is always the same for one key and purpose, and that tells nothing of the key that it comes from."""
    secret = str(load_key(pem).private_numbers().private_value).encode()
    digest = HKDF(hashes.SHA256(), 31, None, purpose.encode()).derive(secret)  # 32 bytes may be past the curve's order
    return _pem_of(ec.derive_private_key(int.from_bytes(digest) + 1, ec.SECP256R1()))


def _pem_of(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def load_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


def new_authority(key_pem: bytes, now: float, common_name: str = "hushkube-ca") -> bytes:
    key = load_key(key_pem)
    name = _name(common_name, ())
    life = (now - DAY, now + CA_DAYS * DAY)
    usages = ("digital_signature", "key_cert_sign", "crl_sign")
    builder = _start(name, key.public_key(), life, usages).issuer_name(name)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def issue(
    authority: tuple[bytes, bytes],
    key_pem: bytes,
    name: str,
    *,
    now: float,
    days: int,
    groups: Sequence[str] = (),
    hosts: Sequence[str] = (),
) -> bytes:
    """A server's certificate if it has `hosts`, or else a client's. `authority` is a certificate and its key."""
    life = now - DAY, now + days * DAY  # it begins early, for clients whose clocks are behind
    builder = _start(_name(name, groups), load_key(key_pem).public_key(), life, ["digital_signature"])
    return _sign(authority, builder, [*map(_host, hosts)], serving=bool(hosts))


def new_request(key_pem: bytes, name: str, groups: Sequence[str] = (), hosts: Sequence[str] = ()) -> bytes:
    builder = x509.CertificateSigningRequestBuilder().subject_name(_name(name, groups))
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
    return builder.sign(load_key(key_pem), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def read_request(pem: bytes) -> Subject:
    """Raises ValueError, also if the request is not signed by its own key."""
    try:
        request = x509.load_pem_x509_csr(pem)
        if not request.is_signature_valid:
            raise ValueError("its signature is not valid")
        names = _alternative_names(request)
    except (
        x509.InvalidVersion,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
        UnsupportedAlgorithm,
    ) as error:
        raise ValueError(str(error)) from None
    hosts = sum(isinstance(name, x509.DNSName | x509.IPAddress) for name in names)
    return Subject(*_user_of(request), hosts, len(names) - hosts)


def sign_request(authority: tuple[bytes, bytes], pem: bytes, usages: Sequence[str], now: float, seconds: int) -> bytes:
    """`usages` are spelled as in the API. Of what the request asks for, only its names and its key are taken."""
    request = x509.load_pem_x509_csr(pem)
    life = (now - REQUEST_SKEW, now + seconds)
    key_usages = ["digital_signature", *(usage.replace(" ", "_") for usage in usages)]
    builder = _start(_name(*_user_of(request)), request.public_key(), life, key_usages)
    return _sign(authority, builder, _alternative_names(request), serving="server auth" in usages)


def holder_and_life(pem: bytes) -> tuple[str, float, float]:
    found = x509.load_pem_x509_certificate(pem)
    return _user_of(found)[0], found.not_valid_before_utc.timestamp(), found.not_valid_after_utc.timestamp()


def subject_of(pem: bytes) -> bytes:
    """Raises ValueError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some old public CAs break rules that the library warns about
        return x509.load_pem_x509_certificate(pem).subject.public_bytes()


def pair_fault(certificate_pem: bytes, key_pem: bytes) -> str:
    """Why a server could not use them together. Empty if it could."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            public = x509.load_pem_x509_certificates(certificate_pem)[0].public_key()
    except (ValueError, x509.InvalidVersion, UnsupportedAlgorithm):
        return "there is no PEM certificate in tls.crt"
    try:
        key = serialization.load_pem_private_key(key_pem, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return "there is no unencrypted PEM key in tls.key"
    return "" if key.public_key() == public else "tls.key is not the key of tls.crt"


def by_pin(bundle: str) -> dict[str, str]:
    """Each certificate of a bundle under the hash of its public key, spelled as kubeadm does."""
    found = {}
    with suppress(ValueError, x509.InvalidVersion, UnsupportedAlgorithm):
        for certificate in x509.load_pem_x509_certificates(bundle.encode()):
            form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
            pin = f"sha256:{hashlib.sha256(certificate.public_key().public_bytes(*form)).hexdigest()}"
            found[pin] = certificate.public_bytes(serialization.Encoding.PEM).decode()
    return found


def _start(
    subject: x509.Name, key: CertificatePublicKeyTypes, life: tuple[float, float], usages: Sequence[str]
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(life[0], UTC))
        .not_valid_after(datetime.fromtimestamp(life[1], UTC))
        .add_extension(x509.KeyUsage(**{usage: usage in usages for usage in _USAGES.split()}), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _sign(
    authority: tuple[bytes, bytes], builder: x509.CertificateBuilder, names: list[x509.GeneralName], *, serving: bool
) -> bytes:
    ca = x509.load_pem_x509_certificate(authority[0])
    ca_key = load_key(authority[1])
    purpose = ExtendedKeyUsageOID.SERVER_AUTH if serving else ExtendedKeyUsageOID.CLIENT_AUTH
    builder = (
        builder.issuer_name(ca.subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
    )
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _alternative_names(request: x509.CertificateSigningRequest) -> list[x509.GeneralName]:
    extensions = (extension.value for extension in request.extensions)
    return [name for names in extensions if isinstance(names, x509.SubjectAlternativeName) for name in names]


@contextmanager
def _names_of_any_length() -> Iterator[None]:
    """X.509 allows a common name 64 bytes. Kubernetes does not keep to that, and a node's name may be longer."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Attribute's length")
        yield


@_names_of_any_length()
def _user_of(holder: x509.Certificate | x509.CertificateSigningRequest) -> tuple[str, tuple[str, ...]]:
    names, groups = (
        [str(part.value) for part in holder.subject.get_attributes_for_oid(oid)]
        for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
    )
    return names[-1] if names else "", tuple(groups)


@_names_of_any_length()
def _name(common_name: str, groups: Sequence[str]) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, common_name, _validate=False)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
