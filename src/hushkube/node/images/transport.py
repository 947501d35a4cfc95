"""HTTP to registries: proxies, private CAs and redirects, and which failures are worth another try."""

from __future__ import annotations

import ipaddress
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from hushkube import __version__
from hushkube.base.http_errors import cause_of
from hushkube.base.trust import certificates_in, client_context
from hushkube.node.images.docker_config import docker_authorities
from hushkube.node.images.errors import ImageError
from hushkube.node.images.registries import Registries, host_of, is_loopback

CONNECT_SECONDS = 30.0
SILENCE_SECONDS = 60.0
MAX_REDIRECTS = 10

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_HEADER_BYTES = 64 << 10  # a signed URL to redirect to can be long


class PassingError(ImageError):
    """The same request may work a little later."""

    def __init__(self, message: str, pause: float = 0.0) -> None:
        super().__init__(message)
        self.pause = pause
        """What the server has asked for, in seconds."""


class Unreachable(ImageError):
    """No connection to the server could be made."""


class NoTls(Unreachable):
    """The server does not speak TLS."""


class Transport:
    """The connections of one pull."""

    def __init__(self, session: aiohttp.ClientSession, registries: Registries) -> None:
        self._session = session
        self._registries = registries
        self._contexts: dict[str, ssl.SSLContext] = {}

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], form: Mapping[str, str] | None = None
    ) -> aiohttp.ClientResponse:
        """Follows redirects, but takes no login to another host. Raises ImageError."""
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._send(method, url, headers, form)
            if response.status not in _REDIRECTS or "Location" not in response.headers or form:
                return response
            response.release()
            target = self.named_by(url, response.headers["Location"])
            if target.origin() != url.origin():
                headers = {name: value for name, value in headers.items() if name != "Authorization"}
            url = target
        raise ImageError(f"{host_of(url)} redirects more than {MAX_REDIRECTS} times")

    def named_by(self, source: URL, text: str) -> URL:
        """A URL that a server has sent us to. It stays as it is written, since it may be signed."""
        try:
            target = source.join(URL(text, encoded=True))
            is_usable = target.scheme in ("http", "https") and bool(host_of(target))
        except ValueError:
            is_usable = False
        if not is_usable:
            raise ImageError(f"{host_of(source)} points to a malformed URL")
        may_be_plain = self._registries.of(host_of(target)).plain_http or (is_loopback(source) and is_loopback(target))
        if source.scheme == "https" and target.scheme == "http" and not may_be_plain:
            raise ImageError(f"{host_of(source)} points to {host_of(target)} over plain HTTP, which is not allowed")
        return target

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], form: Mapping[str, str] | None
    ) -> aiohttp.ClientResponse:
        if self._registries.offline and not is_loopback(url):
            raise ImageError(f"{host_of(url)} is not on loopback, and {self._registries.path} says offline")
        proxy = proxy_for(url, getproxies_environment())
        tls = self._tls_for(host_of(url)) if url.scheme == "https" else True
        with self.reporting_failures(url, proxy):
            return await self._session.request(
                method, url, headers=headers, data=form, proxy=proxy, ssl=tls, allow_redirects=False
            )

    @contextmanager
    def reporting_failures(self, url: URL, proxy: URL | None = None) -> Iterator[None]:
        """Messages name the host only: a URL's query and a proxy's URL may hold secrets."""
        host = host_of(url)
        cannot = f"cannot reach {host}" + (f" through the proxy {host_of(proxy)}" if proxy else "")
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            cure = f"name its CA in {self._registries.path}"
            raise Unreachable(f"{cannot}: {cause_of(error.certificate_error)}; {cure}") from None
        except aiohttp.ClientConnectorError as error:
            if isinstance(error.os_error, ssl.SSLError | ConnectionResetError) and url.scheme == "https":
                cure = f"if it speaks plain HTTP, set plainHTTP for it in {self._registries.path}"
                raise NoTls(f"{cannot}: the TLS handshake failed ({cause_of(error)}); {cure}") from None
            raise Unreachable(f"{cannot}: {cause_of(error)}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise Unreachable(f"{cannot}: the proxy answered {error.status} {error.message}") from None
        except aiohttp.ConnectionTimeoutError:
            raise Unreachable(f"{cannot}: no connection in {CONNECT_SECONDS:g} s") from None
        except TimeoutError:
            raise PassingError(f"{host} was silent for {SILENCE_SECONDS:g} s") from None
        except (aiohttp.ClientResponseError, ValueError):
            raise Unreachable(f"{cannot}: the request or the answer is not valid HTTP") from None
        except aiohttp.ClientError:
            raise PassingError(f"the connection to {host} was cut") from None

    def _tls_for(self, host: str) -> ssl.SSLContext | bool:
        settings = self._registries.of(host)
        if settings.skip_verify:
            return False
        if host not in self._contexts:
            context = client_context()
            files = docker_authorities(host)
            if settings.ca:
                files.append(self._registries.path.parent / Path(settings.ca).expanduser())
            for file in files:
                try:
                    context.load_verify_locations(cadata=certificates_in(file.read_bytes()))
                except (OSError, ValueError) as error:
                    raise ImageError(f"the CA file {file} cannot be used: {cause_of(error)}") from None
            self._contexts[host] = context
        return self._contexts[host]


@asynccontextmanager
async def open_transport(registries: Registries) -> AsyncIterator[Transport]:
    async with aiohttp.ClientSession(
        headers={"Accept-Encoding": "identity", "User-Agent": f"hushkube/{__version__}"},
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
        auto_decompress=False,  # digests are of the bytes as they are stored
        cookie_jar=aiohttp.DummyCookieJar(),
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    ) as session:
        yield Transport(session, registries)


def proxy_for(url: URL, proxies: Mapping[str, str]) -> URL | None:
    """By `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, as Go reads them. `proxies` has them as `https`, `http`, `no`."""
    text = proxies.get(url.scheme)
    if not text or is_loopback(url) or proxy_bypass_environment(f"{url.host}:{url.port}", proxies):
        return None
    for entry in proxies.get("no", "").replace(" ", "").split(","):
        if entry.startswith("*.") and (url.host or "").endswith(entry[1:]):
            return None
        with suppress(ValueError):
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(entry, strict=False):
                return None
    with suppress(ValueError):
        proxy = URL(text if "://" in text else f"http://{text}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise ImageError(f"{url.scheme.upper()}_PROXY must begin with http:// or https:// and name a host")
