"""kube-apiserver's flags as the settings and keys of a server."""

from __future__ import annotations

import json
import ssl
from collections.abc import Mapping
from ipaddress import IPv4Network, ip_address
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.auth.authorizer import MODES
from hushkube.auth.pki import new_server_context
from hushkube.base.errors import FatalError
from hushkube.client.credentials import load_own_certificate
from hushkube.envtest.flags import REQUEST_HEADER_LISTS
from hushkube.envtest.program import Flags
from hushkube.registry.settings import ApiSettings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

_SERVICE_PREFIXES = range(12, 30)


def api_settings(flags: Flags, address: tuple[str, int]) -> ApiSettings:
    """A flag that is left out means what it means to upstream. Raises FatalError."""
    modes = flags.items("authorization-mode") or ("AlwaysAllow",)
    for mode in modes:
        if mode not in MODES:
            raise FatalError(f"hushkube cannot honour --authorization-mode={mode}, but only {', '.join(MODES)}")
    issuers = flags.items("service-account-issuer")
    if not issuers:
        raise FatalError("--service-account-issuer is required")
    return ApiSettings(
        address=(_advertised(flags, address[0]), address[1]),
        service_range=_service_range(flags.text("service-cluster-ip-range", "10.0.0.0/24")),
        node_ports=_port_range(flags.text("service-node-port-range", "30000-32767")),
        enable_admission_plugins=flags.items("enable-admission-plugins"),
        disable_admission_plugins=flags.items("disable-admission-plugins"),
        authorization_modes=modes,
        client_ca=_read(flags, "client-ca-file") if flags.text("client-ca-file") else "",
        proxy_client_pem=_proxy_client(flags),
        request_headers=_request_headers(flags),
        issuers=issuers,
        audiences=flags.items("api-audiences") or issuers,
        allow_privileged=flags.is_on("allow-privileged"),
    )


class FlagPki:
    """The certificates and keys that the flags name. It has no CA of its own, since envtest keeps that in memory."""

    authority = None

    def __init__(self, flags: Flags) -> None:
        folder = Path(flags.text("cert-dir", "."))
        self._flags = flags
        self._certificate = flags.text("tls-cert-file", str(folder / "apiserver.crt"))
        self._key = flags.text("tls-private-key-file", str(folder / "apiserver.key"))
        self._token_key = _read(flags, "service-account-signing-key-file")
        self.ca_pem = _certificates(self._certificate)
        """The server's own certificate, which Go's clients can trust in place of its CA."""
        token_keys = (flags.text("service-account-signing-key-file"), *flags.items("service-account-key-file"))
        if token_keys != (str(folder / "sa-signer.key"), str(folder / "sa-signer.crt")):
            self._check_token_keys()  # envtest's own pair is sound, and the check loads a slow library

    def server_context(self, client_ca: str) -> ssl.SSLContext:
        try:
            context = new_server_context(client_ca)
        except (ssl.SSLError, TypeError) as error:
            raise FatalError(f"--client-ca-file holds no certificate: {error}") from None
        try:
            context.load_cert_chain(self._certificate, self._key, password="")
        except OSError as error:
            raise FatalError(f"cannot serve {self._certificate} with the key {self._key}: {error}") from None
        return context

    def signing_key(self) -> EllipticCurvePrivateKey:
        from hushkube.base import certificates

        return certificates.load_key(self._token_key.encode())

    def files(self) -> Mapping[str, bytes]:
        return {}

    def _check_token_keys(self) -> None:
        from cryptography import x509
        from cryptography.hazmat.primitives.serialization import load_pem_public_key

        from hushkube.base import certificates

        def public_key(pem: bytes) -> object:
            if b"CERTIFICATE-" in pem:
                return x509.load_pem_x509_certificate(pem).public_key()
            return load_pem_public_key(pem) if b"PUBLIC KEY-" in pem else certificates.load_key(pem).public_key()

        try:
            key = self.signing_key()
            given = [public_key(Path(path).read_bytes()) for path in self._flags.items("service-account-key-file")]
            if key.curve.name != "secp256r1" or given != [key.public_key()]:
                raise ValueError("they are not that")
        except (OSError, ValueError, TypeError) as error:
            raise FatalError(
                "hushkube can honour --service-account-signing-key-file and --service-account-key-file "
                f"only as the two halves of one P-256 key: {error}"
            ) from None


def _proxy_client(flags: Flags) -> str:
    if not flags.text("proxy-client-cert-file") and not flags.text("proxy-client-key-file"):
        return ""
    pem = f"{_read(flags, 'proxy-client-cert-file')}\n{_read(flags, 'proxy-client-key-file')}"
    try:
        load_own_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), pem)
    except ssl.SSLError as error:
        raise FatalError(f"--proxy-client-cert-file and --proxy-client-key-file are not a pair: {error}") from None
    return pem


def _request_headers(flags: Flags) -> dict[str, str]:
    """As the ConfigMap for extension servers has them."""
    authority = "requestheader-client-ca-file"
    if not flags.text(authority):
        return {}
    lists = {name: json.dumps(flags.items(name)) for name in REQUEST_HEADER_LISTS if flags.items(name)}
    return {authority: _read(flags, authority), **lists}


def _read(flags: Flags, name: str) -> str:
    if not flags.text(name):
        raise FatalError(f"--{name} is required")
    try:
        return Path(flags.text(name)).read_text()
    except (OSError, UnicodeError) as error:
        raise FatalError(f"cannot read --{name}: {error}") from None


def _certificates(path: str) -> str:
    """Without the key that the file may have as well."""
    try:
        text = Path(path).read_text()
    except (OSError, UnicodeError) as error:
        raise FatalError(f"cannot read the server's certificate: {error}") from None
    blocks = (part.partition(ssl.PEM_FOOTER)[0] for part in text.split(ssl.PEM_HEADER)[1:])
    return "".join(f"{ssl.PEM_HEADER}{block}{ssl.PEM_FOOTER}\n" for block in blocks)


def _advertised(flags: Flags, bound: str) -> str:
    given = flags.text("advertise-address", bound)
    try:
        return "127.0.0.1" if ip_address(given).is_unspecified else given
    except ValueError:
        raise FatalError(f"--advertise-address={given} is not an IP address") from None


def _service_range(text: str) -> str:
    try:
        network = IPv4Network(text, strict=False)
    except ValueError:
        network = None
    if network is None or network.prefixlen not in _SERVICE_PREFIXES:
        raise FatalError(
            f"hushkube cannot honour --service-cluster-ip-range={text}, "
            f"but only one IPv4 range of /{_SERVICE_PREFIXES[0]} to /{_SERVICE_PREFIXES[-1]}"
        )
    return str(network)


def _port_range(text: str) -> range:
    first, _, last = text.partition("-")
    if not (first.isdecimal() and last.isdecimal() and 0 < int(first) <= int(last) <= 65535):
        raise FatalError(f"--service-node-port-range={text} is not a range such as 30000-32767")
    return range(int(first), int(last) + 1)
