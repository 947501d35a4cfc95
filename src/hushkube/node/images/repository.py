"""The reading half of the OCI distribution protocol, for one repository at one registry or mirror."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

import aiohttp
from yarl import URL

from hushkube.base.clock import Clock
from hushkube.node.images.answers import Challenge, Refusal, body_of, challenge_in, error_of
from hushkube.node.images.authorization import ANONYMOUS, authorization_for
from hushkube.node.images.credentials import Credentials
from hushkube.node.images.docker_config import docker_logins
from hushkube.node.images.documents import MAX_DOCUMENT_BYTES, Descriptor, Manifest, decode, digest_of
from hushkube.node.images.errors import ImageError
from hushkube.node.images.references import Reference
from hushkube.node.images.registries import Endpoint, host_of
from hushkube.node.images.transport import NoTls, PassingError, Transport, Unreachable

T = TypeVar("T")

TRIES = 5
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
"""If a registry asks for more, the pull fails, and the pod's back-off does the waiting."""

# A registry answers 404 for a manifest of a type that is not listed.
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_ACCEPT = {"Accept": ", ".join(_MANIFEST_TYPES)}
_DIGEST_HEADER = "Docker-Content-Digest"


class Repository:
    """Fetches manifests and blobs, and checks their digests. Methods raise OSError."""

    def __init__(
        self, transport: Transport, endpoint: Endpoint, image: Reference, secrets: Sequence[Credentials], clock: Clock
    ) -> None:
        """`secrets` are for the image's own registry, so a mirror does not get them."""
        self._transport = transport
        self._endpoint = endpoint
        self._image = image
        self._secrets = () if endpoint.is_mirror else secrets
        self._clock = clock
        self._login: Credentials | None = None  # the one that has worked
        self._authorization: Mapping[str, str] = {}

    async def current_digest(self, tag: str) -> str:
        """Empty if the registry does not say. Docker Hub does not count this as a pull."""
        try:
            async with await self._request("HEAD", f"manifests/{tag}", _ACCEPT) as response:
                return response.headers.get(_DIGEST_HEADER, "")
        except Unreachable:
            raise
        except ImageError:
            return ""  # the answer to a GET has a body, which tells why

    async def manifest(self, tag_or_digest: str) -> tuple[Manifest, str]:
        """With its digest."""
        return await self._retrying(partial(self._manifest, tag_or_digest))

    async def download(self, blob: Descriptor, path: Path, report: Callable[[int], None]) -> None:
        """`report` hears how many of its bytes are there. A download that is cut goes on where it was."""
        with await asyncio.to_thread(path.open, "w+b") as file:
            await self._retrying(partial(self._download_rest, blob, file, report), file.tell)
            file.seek(0)
            found = await asyncio.to_thread(hashlib.file_digest, file, "sha256")
        _check_digest("a blob", f"sha256:{found.hexdigest()}", blob.digest)

    async def _manifest(self, tag_or_digest: str) -> tuple[Manifest, str]:
        response = await self._request("GET", f"manifests/{tag_or_digest}", _ACCEPT)
        with self._transport.reporting_failures(response.url):
            data = await body_of(response, MAX_DOCUMENT_BYTES)
        manifest = decode(data, Manifest, f"the manifest from {host_of(response.url)}")
        expected = tag_or_digest if ":" in tag_or_digest else response.headers.get(_DIGEST_HEADER, "")
        is_signed = manifest.schema_version == 1  # its digest leaves out the signature, and it is refused anyway
        if expected.startswith("sha256:") and not is_signed:
            _check_digest("the manifest", digest_of(data), expected)
        return manifest, digest_of(data)

    async def _download_rest(self, blob: Descriptor, file: BinaryIO, report: Callable[[int], None]) -> None:
        rest = {"Range": f"bytes={file.tell()}-"} if 0 < file.tell() < blob.size else {}
        async with await self._request("GET", f"blobs/{blob.digest}", rest) as response:
            if response.status != 206:
                file.seek(0)
                file.truncate()
            with self._transport.reporting_failures(response.url):
                async for chunk in response.content.iter_any():
                    if file.tell() + len(chunk) > blob.size:
                        raise ImageError(f"the blob {blob.digest} is longer than the {blob.size} bytes of its manifest")
                    file.write(chunk)
                    report(file.tell())
        if file.tell() < blob.size:
            raise PassingError(f"the blob {blob.digest} ends after {file.tell()} of its {blob.size} bytes")

    async def _retrying(self, attempt: Callable[[], Awaitable[T]], position: Callable[[], int] = int) -> T:
        """An attempt that takes `position` further than any before it does not count as a try."""
        failures = 0
        furthest = 0
        while True:
            try:
                return await attempt()
            except PassingError as error:
                failures = 1 if position() > furthest else failures + 1
                furthest = max(furthest, position())
                if error.pause > LONGEST_PAUSE:
                    raise ImageError(f"{error}; it asks for a pause of {error.pause:.0f} s") from None
                if failures >= TRIES:
                    raise ImageError(f"{error} (tried {TRIES} times)") from None
                await self._clock.sleep(max(error.pause, FIRST_PAUSE * 2 ** (failures - 1)))

    async def _request(self, method: str, path: str, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        """A success. It logs in when it is challenged, which happens again when a token has run out."""
        response = await self._send(method, path, {**headers, **self._authorization})
        challenge = challenge_in(response.headers.getall("WWW-Authenticate", ()))
        is_from_registry = response.url.origin() == self._endpoint.url.origin()
        if response.status == 401 and challenge is not None:
            if is_from_registry:
                response.release()
                return await self._log_in(challenge, partial(self._send, method, path), headers)
            if challenge.scheme == "bearer":
                response.release()
                response = await self._send_with_anonymous_token(method, response.url, headers, challenge)
        return await self._success(response)

    async def _send_with_anonymous_token(
        self, method: str, url: URL, headers: Mapping[str, str], challenge: Challenge
    ) -> aiohttp.ClientResponse:
        """A project's own host name may only redirect to another registry, which wants a token even from strangers."""
        token = await authorization_for(self._transport, url, self._remote_path(), challenge, ANONYMOUS, self._clock)
        return await self._transport.request(method, url, {**headers, **token})

    async def _log_in(
        self,
        challenge: Challenge,
        send: Callable[[Mapping[str, str]], Awaitable[aiohttp.ClientResponse]],
        headers: Mapping[str, str],
    ) -> aiohttp.ClientResponse:
        faults: list[str] = []
        for login in await self._logins(faults):
            try:
                authorization = await authorization_for(
                    self._transport, self._endpoint.url, self._remote_path(), challenge, login, self._clock
                )
                response = await self._success(await send({**headers, **authorization}))
            except Refusal as refusal:
                faults.append(str(refusal))
            else:
                self._login = login
                self._authorization = authorization
                return response
        raise Refusal("; ".join(dict.fromkeys(faults)))

    async def _logins(self, faults: list[str]) -> list[Credentials]:
        """A wrong pull secret fails the pull, as with the kubelet. A stale `docker login` spares public images."""
        if self._login is not None:
            return [self._login]
        image = self._image
        if self._endpoint.is_mirror:
            image = image._replace(registry=host_of(self._endpoint.url), path=self._remote_path())
        try:
            stored = await docker_logins(image, self._clock)
        except ImageError as error:
            faults.append(str(error))
            stored = []
        return [*self._secrets, *stored] if self._secrets else [*stored, ANONYMOUS]

    async def _send(self, method: str, path: str, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        try:
            return await self._transport.request(method, self._url(path), headers)
        except NoTls:
            if not self._endpoint.may_be_plain:
                raise
        self._endpoint = Endpoint(self._endpoint.url.with_scheme("http"))
        return await self._transport.request(method, self._url(path), headers)

    async def _success(self, response: aiohttp.ClientResponse) -> aiohttp.ClientResponse:
        if response.status not in (200, 206):
            raise await error_of(response, self._clock.now())
        return response

    def _url(self, path: str) -> URL:
        """`ns` tells a mirror of several registries which one is meant."""
        url = self._endpoint.url / self._image.path / path
        return url.with_query(ns=self._image.registry) if self._endpoint.is_mirror else url

    def _remote_path(self) -> str:
        return (self._endpoint.url / self._image.path).path.partition("/v2/")[2]


def _check_digest(what: str, found: str, expected: str) -> None:
    if found != expected:
        raise ImageError(f"{what} is damaged: its digest is {found}, and should be {expected}")
