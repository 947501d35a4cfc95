"""Leading an operator's shipped webhooks to a port of this machine."""

from __future__ import annotations

import base64
import socket
import time
from collections.abc import Collection
from pathlib import Path

from hushkube.api.kinds import (
    CUSTOM_RESOURCE_DEFINITIONS,
    MUTATING_WEBHOOK_CONFIGURATIONS,
    VALIDATING_WEBHOOK_CONFIGURATIONS,
)
from hushkube.api.objects import Object, with_fields, with_spec
from hushkube.base.files import write_file

LOOPBACK = "127.0.0.1"
KINDS = (MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS, CUSTOM_RESOURCE_DEFINITIONS)
CERTIFICATE_DAYS = 30


class LocalWebhooks:
    """Where the webhook server under test must listen, and the certificate that it must show."""

    def __init__(self, folder: Path, port: int) -> None:
        from hushkube.base import certificates

        self.host = LOOPBACK
        self.port = port or _reserved_port()
        self._temporary_dir = folder / "webhooks"
        self.cert_dir = self._temporary_dir / "k8s-webhook-server" / "serving-certs"
        self.cert_file = self.cert_dir / "tls.crt"
        self.key_file = self.cert_dir / "tls.key"
        now = time.time()
        authority_key = certificates.new_key()
        self._ca = certificates.new_authority(authority_key, now)
        key = certificates.new_key()
        hosts = [LOOPBACK, "localhost"]
        certificate = certificates.issue(
            (self._ca, authority_key), key, "webhooks", now=now, days=CERTIFICATE_DAYS, hosts=hosts
        )
        self.cert_dir.mkdir(parents=True, exist_ok=True)
        write_file(self.cert_file, certificate)
        write_file(self.key_file, key)
        write_file(self.cert_dir / "ca.crt", self._ca)

    @property
    def url(self) -> str:
        return f"https://{self.host}:{self.port}"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that tell a server all this. With TMPDIR, controller-runtime finds the certificate itself."""
        return {
            "HUSHKUBE_WEBHOOK_PORT": str(self.port),
            "HUSHKUBE_WEBHOOK_CERT_DIR": str(self.cert_dir),
            "TMPDIR": str(self._temporary_dir),
        }

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


class WebhookRouter:
    """Rewrites the `clientConfig`s that name a Service, or a local server that is gone."""

    def __init__(self, webhooks: LocalWebhooks, earlier_urls: Collection[str]) -> None:
        self.webhooks = webhooks
        self._earlier_urls = earlier_urls
        self._bundle = base64.b64encode((webhooks.cert_dir / "ca.crt").read_bytes()).decode()

    def routed(self, obj: Object) -> Object:
        """Any other object, or one that is malformed, is returned as it is."""
        match obj:
            case {"kind": "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration", "webhooks": [*hooks]}:
                return with_fields(obj, webhooks=[*map(self._routed_hook, hooks)])
            case {"kind": "CustomResourceDefinition", "spec": {"conversion": {"webhook": hook} as conversion}}:
                return with_spec(obj, conversion={**conversion, "webhook": self._routed_hook(hook)})
        return obj

    def _routed_hook(self, hook: Object) -> Object:
        match hook:
            case {"clientConfig": {"service": {**service}}}:
                return self._at(hook, str(service.get("path") or ""))
            case {"clientConfig": {"url": str(url)}}:
                for earlier in self._earlier_urls:
                    if f"{url}/".startswith(f"{earlier}/"):
                        return self._at(hook, url.removeprefix(earlier))
        return hook

    def _at(self, hook: Object, path: str) -> Object:
        return {**hook, "clientConfig": {"url": self.webhooks.url + path, "caBundle": self._bundle}}


def _reserved_port() -> int:
    """A port that is left in TIME_WAIT: for a minute the kernel hands it to nobody, yet a server can bind it."""
    with socket.create_server((LOOPBACK, 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        port: int = listener.getsockname()[1]
        return port
