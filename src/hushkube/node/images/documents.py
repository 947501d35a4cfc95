"""The JSON documents of an image, in OCI's form and in Docker's: indexes, manifests and configs. No I/O."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Struct

from hushkube.node.images.errors import ImageError

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 4 << 20
MAX_LAYERS = 256
MAX_INDEX_DEPTH = 4

Digest = Annotated[str, msgspec.Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]
"""Digests become file names, so nothing else is let in."""

# For each of the kernel's names for a processor: OCI's name, and the variants that it runs, the best first.
_PROCESSORS = {
    "x86_64": ("amd64", ("", "v1")),
    "aarch64": ("arm64", ("", "v8")),
    "arm64": ("arm64", ("", "v8")),
    "armv7l": ("arm", ("v7", "", "v6", "v5")),
    "armv6l": ("arm", ("v6", "v5")),
    "i686": ("386", ("",)),
    "loongarch64": ("loong64", ("",)),
}


class Platform(Struct, frozen=True):
    """The system and the processor that an image is built for."""

    os: str = ""
    architecture: str = ""
    variant: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.os, self.architecture, self.variant)))


class Descriptor(Struct, frozen=True, rename="camel"):
    """Points to a document or a layer."""

    digest: Digest
    size: Annotated[int, msgspec.Meta(ge=0)]
    media_type: str = ""
    platform: Platform | None = None
    annotations: dict[str, str] | None = None


class Manifest(Struct, frozen=True, rename="camel"):
    """An image's manifest, which has a config, or an index, which has manifests."""

    schema_version: int = 2
    manifests: tuple[Descriptor, ...] | None = None
    config: Descriptor | None = None
    layers: tuple[Descriptor, ...] | None = None


class RunConfig(Struct, frozen=True, rename="pascal"):
    """What an image says about running it. Builders write `null` for what is not set."""

    user: str | None = None
    env: tuple[str, ...] | None = None
    entrypoint: tuple[str, ...] | None = None
    cmd: tuple[str, ...] | None = None
    working_dir: str | None = None
    volumes: dict[str, object] | None = None
    stop_signal: str | None = None


class _RootFs(Struct, frozen=True):
    diff_ids: tuple[Digest, ...] | None = None


class ImageConfig(Platform, frozen=True, kw_only=True):
    """The document whose digest is an image's ID."""

    rootfs: _RootFs
    config: RunConfig | None = None

    @property
    def diff_ids(self) -> tuple[str, ...]:
        """The digests of the layers without compression, bottom first."""
        return self.rootfs.diff_ids or ()


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def decode(data: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ImageError(f"{what} cannot be read: {error}") from None


def decode_config(data: bytes, layer_count: int) -> ImageConfig:
    config = decode(data, ImageConfig, "the image's config")
    if len(config.diff_ids) != layer_count:
        raise ImageError(f"the image has {layer_count} layers, but its config lists {len(config.diff_ids)}")
    if layer_count > MAX_LAYERS:
        raise ImageError(f"the image has {layer_count} layers, and the limit is {MAX_LAYERS}")
    return config


def parts_of(manifest: Manifest) -> tuple[Descriptor, tuple[Descriptor, ...]]:
    """The config and the layers of a manifest, if it is that of a container image."""
    if manifest.schema_version == 1:
        raise ImageError("the image has Docker's manifest schema 1, which is obsolete: push it again with a newer tool")
    if manifest.config is None:
        raise ImageError("the image's manifest names no config")
    kind = manifest.config.media_type
    if kind and not kind.endswith((".image.config.v1+json", ".container.image.v1+json", "/octet-stream")):
        raise ImageError(f"it is not a container image: its config is of the type {kind}")
    return manifest.config, manifest.layers or ()


def own_platforms() -> list[Platform]:
    """Those that this machine runs, the best first."""
    machine = os.uname().machine
    architecture, variants = _PROCESSORS.get(machine, (machine, ("",)))
    return [Platform("linux", architecture, variant) for variant in variants]


def runs_here(platform: Platform) -> bool:
    """An image that does not say is given the benefit of the doubt."""
    own = own_platforms()[0]
    return platform.os in ("", own.os) and platform.architecture in ("", own.architecture)


def choose_platform(manifests: Sequence[Descriptor]) -> Descriptor:
    """The entry of an index that suits this machine best. One that names no platform comes last."""
    for platform in (*own_platforms(), None):
        for manifest in manifests:
            if manifest.platform == platform:
                return manifest
    raise no_match([manifest.platform for manifest in manifests if manifest.platform])


def no_match(offered: Sequence[Platform]) -> ImageError:
    names = sorted({str(platform) for platform in offered if platform.os != "unknown"})
    there_is = ", ".join(names[:20]) or "nothing"
    return ImageError(f"no match for platform in manifest: this machine is {own_platforms()[0]}, and it has {there_is}")


def name_in(annotations: Mapping[str, str]) -> str:
    """The name that an archive's index gives to an image, if any. The standard annotation may hold only a tag."""
    standard = annotations.get("org.opencontainers.image.ref.name", "")
    is_whole_name = "/" in standard or ":" in standard
    return annotations.get("io.containerd.image.name") or (standard if is_whole_name else "")
