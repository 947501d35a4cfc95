"""What `docker login` has stored, in Docker's config or with a credential helper, and Docker's CAs."""

from __future__ import annotations

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hushkube.base.clock import Clock
from hushkube.node.images.credentials import Credentials, matching, scope_of
from hushkube.node.images.errors import ImageError, reason_of
from hushkube.node.images.references import DEFAULT_REGISTRY, Reference

HELPER_SECONDS = 60.0

_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_TOKEN_USER = "<token>"


class _Config(msgspec.Struct, rename="camel"):
    auths: dict[str, Any] | None = None
    creds_store: str | None = None
    cred_helpers: dict[str, str] | None = None


class _HelperAnswer(msgspec.Struct, rename="pascal"):
    username: str = ""
    secret: str = ""


async def docker_logins(reference: Reference, clock: Clock) -> list[Credentials]:
    """Raises ImageError if the config cannot be read, or its helper fails."""
    config = _read_config()
    helpers = {scope_of(place)[0]: name for place, name in (config.cred_helpers or {}).items()}
    helper = helpers.get(reference.registry, config.creds_store)
    if helper:
        server = _DOCKER_HUB_KEY if reference.registry == DEFAULT_REGISTRY else reference.registry
        login = await _ask_helper(f"docker-credential-{helper}", server, clock)
        if login is not None:
            return [login]
    return matching(reference, (config.auths or {}).items())


def docker_authorities(host: str) -> list[Path]:
    """The files of CAs that Docker is told to trust for a host."""
    folders = (_folder() / "certs.d" / host, Path("/etc/docker/certs.d", host))
    return [file for folder in folders if os.access(folder, os.R_OK) for file in sorted(folder.glob("*.crt"))]


def _folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))


def _read_config() -> _Config:
    path = _folder() / "config.json"
    try:
        return msgspec.convert(json.loads(path.read_bytes().strip() or b"{}"), _Config)
    except FileNotFoundError:
        return _Config()
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise ImageError(f"{path} cannot be read: {error}") from None


async def _ask_helper(program: str, server: str, clock: Clock) -> Credentials | None:
    pipe = asyncio.subprocess.PIPE
    question, write_end = os.pipe()  # filled first, since uvloop fails a write to a program that has already ended
    os.write(write_end, server.encode())
    os.close(write_end)
    try:
        helper = await asyncio.create_subprocess_exec(program, "get", stdin=question, stdout=pipe, stderr=pipe)
    except OSError as error:
        raise ImageError(f"{program}, which Docker's config names, cannot be run: {reason_of(error)}") from None
    finally:
        os.close(question)
    try:
        async with clock.timeout(HELPER_SECONDS):
            output, errors = await helper.communicate()
    except TimeoutError:
        raise ImageError(f"{program} gave no answer in {HELPER_SECONDS:g} s") from None
    finally:
        with suppress(ProcessLookupError):
            helper.kill()
    if helper.returncode:
        said = (errors or output).decode(errors="replace").strip()
        if b"credentials not found" in output + errors:
            return None
        raise ImageError(f"{program} failed: {said[:200]}")
    try:
        answer = msgspec.json.decode(output, type=_HelperAnswer)
    except (ValueError, msgspec.DecodeError):
        raise ImageError(f"{program} did not answer with a login") from None
    if answer.username == _TOKEN_USER:
        return Credentials(identity_token=answer.secret)
    return Credentials(answer.username, answer.secret) if answer.secret else None
