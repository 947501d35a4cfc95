"""Where a PersistentVolumeClaim's files are."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from hushkube.api.objects import Object, dig
from hushkube.node.settings import Uplink
from hushkube.node.volumes.contents import not_mounted
from hushkube.node.volumes.provisioned import ProvisionedFolders

if TYPE_CHECKING:
    from hushkube.api.generated.types import Volume

PROVISIONED = "/var/lib/hushkube/volumes/"
"""A hostPath under this stands for a folder in the node's own data folder."""


class ClaimPaths:
    """Turns a pod's claim into a path on this node."""

    def __init__(self, data_dir: Path, uplink: Uplink) -> None:
        self._client = uplink.client
        self._provisioned = ProvisionedFolders(data_dir, uplink)

    async def host_path(self, namespace: str, volume: Volume) -> Object:
        """The hostPath that a pod's `persistentVolumeClaim` volume comes to. Raises Blocked or ApiError."""
        name = volume["persistentVolumeClaim"]["claimName"]
        claim = await self._client.get(PERSISTENT_VOLUME_CLAIMS, namespace, name)
        if dig(claim, "status", "phase") != "Bound":
            raise not_mounted(volume, f'the claim "{name}" is not bound', retry=True)
        bound = await self._client.get(PERSISTENT_VOLUMES, "", claim["spec"]["volumeName"])
        spec = bound["spec"]
        name = bound["metadata"]["name"]
        if "local" in spec:
            return {"path": spec["local"]["path"], "type": "Directory", "managed": True}
        if "hostPath" not in spec:
            raise not_mounted(volume, f'the volume "{name}" is neither hostPath nor local, which is all this node has')
        if not spec["hostPath"]["path"].startswith(PROVISIONED):
            return dict(spec["hostPath"])
        return {"path": str(self._provisioned.folder_of(bound)), "managed": True}

    async def run(self) -> None:
        """Remove each provisioned folder when its PersistentVolume is deleted."""
        await self._provisioned.run()
