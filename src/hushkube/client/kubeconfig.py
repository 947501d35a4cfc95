"""Reading and writing kubeconfig files."""

from __future__ import annotations

import base64
import json
import ssl
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hushkube.api.decode import decode_yaml
from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.errors import FatalError


class Credentials(NamedTuple):
    server: str
    ca_pem: str = ""
    token: str = ""
    client_pem: str = ""
    """A certificate and its key."""
    server_name: str = ""
    verify: bool = True
    other_servers: tuple[str, ...] = ()
    """Of the same cluster, for when `server` fails."""

    def at(self, servers: Sequence[str]) -> Credentials:
        """With these servers in place of its own, if any are given."""
        return self._replace(server=servers[0], other_servers=tuple(servers[1:])) if servers else self

    def tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.ca_pem:
            context.load_verify_locations(cadata=self.ca_pem)
        else:
            context.load_default_certs()
        if self.client_pem:
            load_own_certificate(context, self.client_pem)
        return context


def load_own_certificate(context: ssl.SSLContext, pem: str) -> None:
    with tempfile.NamedTemporaryFile("w") as file:  # `ssl` takes a key only from a file
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)


def published_authorities(cluster_info: Object) -> str:
    """The CAs in the `cluster-info` ConfigMap, which may come from anyone. Nothing, if it cannot be read."""
    try:
        config: Any = decode_yaml(cluster_info["data"]["kubeconfig"].encode())
        return base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]).decode()
    except (ApiError, ValueError, LookupError, AttributeError, TypeError):
        return ""


def server_url(host: str, port: int) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def admin_kubeconfig(credentials: Credentials) -> bytes:
    return f"""\
apiVersion: v1
kind: Config
current-context: hushkube
clusters:
- name: hushkube
  cluster:
    server: {json.dumps(credentials.server)}
    certificate-authority-data: {base64.b64encode(credentials.ca_pem.encode()).decode()}
users:
- name: hushkube-admin
  user:
    token: {json.dumps(credentials.token)}
contexts:
- name: hushkube
  context:
    cluster: hushkube
    user: hushkube-admin
    namespace: default
""".encode()


def load_kubeconfig(path: Path) -> Credentials:
    """The cluster and user of the current context."""
    try:
        credentials = _credentials(decode_yaml(path.read_bytes()), path.parent)
        credentials.tls()
    except ssl.SSLError as error:
        raise FatalError(f"the kubeconfig {path} has a certificate or key that cannot be used: {error}") from None
    except OSError as error:
        advice = "; start a cluster with `hushkube up`, or give --kubeconfig" * (error.filename == str(path))
        raise FatalError(f"cannot read {error.filename}: {error.strerror}{advice}") from None
    except (ApiError, ValueError) as error:
        raise FatalError(f"the kubeconfig {path} cannot be used: {error}") from None
    except (AttributeError, TypeError):
        raise FatalError(f"{path} is not a kubeconfig: it must have lists of clusters, users and contexts") from None
    return credentials


def _credentials(config: Any, folder: Path) -> Credentials:
    def entry(what: str, name: object) -> Object:
        found = [item for item in config.get(f"{what}s") or () if name in (item.get("name"), None)]
        if len(found) != 1:
            raise ValueError(f"it has no {what} named {name!r}" if name else f"it does not say which {what} to use")
        return found[0].get(what) or {}

    def content(holder: Object, field: str) -> str:
        if inline := holder.get(f"{field}-data"):
            return base64.b64decode(inline).decode()
        return (folder / holder[field]).read_text() if holder.get(field) else ""

    context = entry("context", config.get("current-context") or None)
    cluster, user = entry("cluster", context.get("cluster")), entry("user", context.get("user"))
    if not cluster.get("server", "").startswith(("https://", "http://")):
        raise ValueError("its cluster has no `server` URL")
    if plugin := next((name for name in ("exec", "auth-provider") if user.get(name)), None):
        raise ValueError(f"its user logs in through `{plugin}`, which is not supported: use a token or a certificate")
    return Credentials(
        server=cluster["server"].rstrip("/"),
        ca_pem=content(cluster, "certificate-authority"),
        token=(user.get("token") or content(user, "tokenFile")).strip(),
        client_pem="\n".join(filter(None, (content(user, "client-certificate"), content(user, "client-key")))),
        server_name=cluster.get("tls-server-name", ""),
        verify=not cluster.get("insecure-skip-tls-verify"),
    )
