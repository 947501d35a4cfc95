"""Reading kubeconfig files as kubectl does."""

from __future__ import annotations

import base64
import os
import ssl
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from hushkube.api.codecs.yaml import decode_yaml
from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.base.errors import FatalError
from hushkube.base.trust import certificates_in
from hushkube.client.credentials import Credentials

_PROXY_SCHEMES = ("http", "socks5")


class _Entry(NamedTuple):
    """A cluster, a user or a context, and the folder in which its relative paths begin."""

    fields: Object
    folder: Path

    def content(self, field: str) -> bytes:
        """Of a field that is given either inline or as a file."""
        inline = self.fields.get(f"{field}-data")
        if inline:
            return base64.b64decode(inline)
        return (self.folder / self.fields[field]).read_bytes() if self.fields.get(field) else b""


class _MergedConfig:
    """Several kubeconfigs as one. The first to name a thing decides what it is."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.current_context = ""
        self._entries: dict[str, dict[str, _Entry]] = {"cluster": {}, "user": {}, "context": {}}
        for path in [path for path in paths if path.exists()] or paths[:1]:
            config = read_kubeconfig(path)
            self.current_context = self.current_context or config.get("current-context") or ""
            for what, entries in self._entries.items():
                for item in config.get(f"{what}s") or ():
                    entries.setdefault(item.get("name", ""), _Entry(item.get(what) or {}, path.parent))

    def entry(self, what: str, name: str | None) -> _Entry:
        """With no name, the only one that there is."""
        entries = self._entries[what]
        if name in entries:
            return entries[name]
        if name:
            raise ValueError(f"it has no {what} named {name!r}")
        if len(entries) > 1:
            raise ValueError(f"it does not say which {what} to use")
        if not entries and what != "user":
            raise ValueError(f"it has no {what}")
        return next(iter(entries.values()), _Entry({}, Path()))


def read_kubeconfig(path: Path) -> Object:
    """One file's content. An empty file is an empty kubeconfig. Raises OSError or ValueError."""
    try:
        config: Any = decode_yaml(path.read_bytes())
    except ApiError as error:
        raise ValueError(error.message.replace("the body", str(path), 1)) from None
    if config is None:
        return {}
    if not isinstance(config, dict) or not all(_is_list_of_entries(config, what) for what in _SECTIONS):
        raise ValueError(f"{path} is not a kubeconfig: it must have lists of clusters, users and contexts")
    return config


_SECTIONS = ("cluster", "user", "context")


def _is_list_of_entries(config: Object, what: str) -> bool:
    items = config.get(f"{what}s") or []
    if not isinstance(items, list):
        return False
    return all(isinstance(item, dict) and isinstance(item.get(what) or {}, dict) for item in items)


def load_kubeconfig(*paths: Path, context: str = "", runs_plugins: bool = False) -> Credentials:
    """The cluster and user of a context, by default the current one. Several files are merged, as in $KUBECONFIG.

    What a login plugin gives is never renewed, so only short commands run one.
    """
    name = os.pathsep.join(map(str, paths))
    try:
        credentials = _credentials(_MergedConfig(paths), context, runs_plugins)
        credentials.tls()
    except ssl.SSLError as error:
        raise FatalError(f"the kubeconfig {name} has a certificate or key that cannot be used: {error}") from None
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}"
        if Path(error.filename or "") in paths:
            problem += "; start a cluster with `hushkube up`, or give --kubeconfig"
        raise FatalError(problem) from None
    except ValueError as error:
        raise FatalError(f"the kubeconfig {name} cannot be used: {error}") from None
    except (AttributeError, TypeError):
        raise FatalError(f"the kubeconfig {name} cannot be used: a field has a value of the wrong type") from None
    return credentials


def published_authorities(cluster_info: Object) -> str:
    """The CAs in the `cluster-info` ConfigMap, which may come from anyone. Nothing, if it cannot be read."""
    try:
        config: Any = decode_yaml(cluster_info["data"]["kubeconfig"].encode())
        return certificates_in(base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]))
    except (ApiError, ValueError, LookupError, AttributeError, TypeError):
        return ""


def _credentials(config: _MergedConfig, context_name: str, runs_plugins: bool) -> Credentials:
    context = config.entry("context", context_name or config.current_context).fields
    cluster = config.entry("cluster", context.get("cluster"))
    user = config.entry("user", context.get("user"))
    if not cluster.fields.get("server", "").startswith(("https://", "http://")):
        raise ValueError("its cluster has no `server` URL")
    for method in ("exec", "auth-provider", "password"):
        if user.fields.get(method) and not (method == "exec" and runs_plugins):
            raise ValueError(
                f"its user logs in through `{method}`, which is not supported: use a token or a certificate"
            )
    certificate_and_key = b"\n".join(filter(None, (user.content("client-certificate"), user.content("client-key"))))
    credentials = Credentials(
        server=cluster.fields["server"].rstrip("/"),
        ca_pem=_authorities(cluster),
        token=_token(user),
        client_pem=certificate_and_key.decode("ascii", errors="ignore"),
        server_name=cluster.fields.get("tls-server-name", ""),
        verify=not cluster.fields.get("insecure-skip-tls-verify"),
        impersonation=tuple(_impersonation(user.fields)),
        proxy_url=_proxy_url(cluster.fields),
        namespace=str(context.get("namespace") or "default"),
    )
    if not user.fields.get("exec") or credentials.token or credentials.client_pem:
        return credentials
    from hushkube.client.exec_plugin import log_in

    login = log_in(user.fields["exec"], cluster.fields, user.folder)
    return credentials._replace(token=login.token, client_pem=login.client_pem)


def _authorities(cluster: _Entry) -> str:
    bundle = cluster.content("certificate-authority")
    try:
        return certificates_in(bundle) if bundle else ""
    except ValueError:
        raise ValueError("its certificate-authority has no certificate in PEM form") from None


def _token(user: _Entry) -> str:
    """A `tokenFile` that can be read wins over a `token`. No message may quote either."""
    token = str(user.fields.get("token") or "")
    source = "token"
    if user.fields.get("tokenFile"):
        try:
            token = user.content("tokenFile").decode("utf-8-sig", errors="replace")
            source = f"tokenFile, {user.folder / user.fields['tokenFile']},"
        except OSError:
            if not token:
                raise
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError(f"its {source} must hold one line of plain text, the token, and nothing else")
    return token


def _impersonation(user: Object) -> Iterator[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    for header, value in headers:
        if not value:
            continue
        if not user.get("as"):
            raise ValueError("its user has `as-uid`, `as-groups` or `as-user-extra`, and no `as`")
        if not str(value).isprintable():
            raise ValueError(f"its user is to act as {value!r}, which is not one line of text")
        yield header, str(value)


def _proxy_url(cluster: Object) -> str:
    """No message may quote it, since it may hold a password."""
    text = str(cluster.get("proxy-url") or "")
    if not text:
        return ""
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:
        raise ValueError("its proxy-url has a bad host or port, or a password that is not percent-encoded") from None
    if url.scheme not in _PROXY_SCHEMES or not url.hostname:
        raise ValueError("its proxy-url must begin with http:// or socks5:// and name a host")
    default_port = 80 if url.scheme == "http" else 1080
    netloc = url.netloc if port else f"{url.netloc}:{default_port}"
    return f"{url.scheme}://{netloc}"
