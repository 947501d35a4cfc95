"""containerd's images."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hushkube.node.images.credentials import Credentials
from hushkube.node.runtimes.cri.client import Containerd, CriRefused
from hushkube.node.runtimes.cri.messages import Message

PULL_SECONDS = 3600.0


class ContainerdImages:
    """The `ImageSource` of a containerd node. An image is CRI's Image, and CRI tells no progress."""

    def __init__(self, containerd: Containerd) -> None:
        self._containerd = containerd

    async def find(self, name: str) -> Message | None:
        status = await self._containerd.call_when_up("ImageStatus", image={"image": name})
        return status.image if status.HasField("image") else None

    async def pull(self, name: str, logins: Sequence[Credentials], tell: Callable[[str], None]) -> Message:
        faults = []
        for auth in [{"username": each.username, "password": each.password} for each in logins] or [{}]:
            try:
                pulled = await self._containerd.call(
                    "PullImage", PULL_SECONDS, image={"image": name}, auth=auth or None
                )
            except OSError as error:
                faults.append(str(error))
                continue
            image = await self.find(pulled.image_ref)
            if image is None:
                raise CriRefused(f'the image "{name}" was removed as soon as it was pulled')
            return image
        raise CriRefused("; ".join(dict.fromkeys(faults)))
