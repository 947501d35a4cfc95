"""The part of the kubelet's `/stats/summary` that hushkube's nodes write and its server reads."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

Amount = Annotated[int, Meta(ge=0)]

KUBELET_WINDOW = 10.0
"""About how long a kubelet measures for one `usageNanoCores`. It does not say."""


class _Stats(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    pass


class CpuStats(_Stats, frozen=True):
    """The use of processors: lately, and since the start."""

    time: datetime | None = None
    usage_nano_cores: Amount | None = None
    usage_core_nano_seconds: Amount | None = None
    window_seconds: Annotated[float, Meta(ge=0, le=86400)] = KUBELET_WINDOW
    """The time over which `usage_nano_cores` is the mean. This field is hushkube's own."""


class MemoryStats(_Stats, frozen=True):
    """The memory that is in use at one moment."""

    time: datetime | None = None
    available_bytes: Amount | None = None
    usage_bytes: Amount | None = None
    working_set_bytes: Amount | None = None


class FsStats(_Stats, frozen=True):
    """The use of a disk, or the room that some files take on it."""

    time: datetime | None = None
    available_bytes: Amount | None = None
    capacity_bytes: Amount | None = None
    used_bytes: Amount | None = None
    name: str = ""
    """Of a volume."""


class ContainerStats(_Stats, frozen=True):
    """What one running container uses."""

    name: str
    start_time: datetime | None = None
    cpu: CpuStats | None = None
    memory: MemoryStats | None = None
    rootfs: FsStats | None = None
    logs: FsStats | None = None


class PodReference(_Stats, frozen=True):
    """Names a pod."""

    name: str
    namespace: str
    uid: str


class PodStats(_Stats, frozen=True):
    """What one pod uses, container by container and in all."""

    pod_ref: PodReference
    start_time: datetime | None = None
    containers: list[ContainerStats] | None = None
    cpu: CpuStats | None = None
    memory: MemoryStats | None = None
    volume: list[FsStats] | None = None
    ephemeral_storage: FsStats | None = field(default=None, name="ephemeral-storage")


class NodeStats(_Stats, frozen=True):
    """What is in use on a node as a whole."""

    node_name: str
    cpu: CpuStats | None = None
    memory: MemoryStats | None = None
    fs: FsStats | None = None


class Summary(_Stats, frozen=True):
    """What a node and its pods use."""

    node: NodeStats
    pods: list[PodStats] | None
