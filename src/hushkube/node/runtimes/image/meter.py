"""Measures the containers of images: their processes as on the process runtime, and what they have written."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.node.runtimes.image.runs import SCRATCH
from hushkube.node.runtimes.meter import Footprint, footprint_of
from hushkube.node.runtimes.process.meter import ProcessMeter

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class ImageMeter(ProcessMeter):
    """The `Meter` of the image runtime."""

    def _reclaimable(self, folder: Path, pod: Pod) -> list[Path]:
        return [*super()._reclaimable(folder, pod), *folder.glob(f"runs/*/{SCRATCH}")]

    def _written_in(self, run_folder: Path) -> Footprint:
        scratch = run_folder / SCRATCH
        if any(scratch.glob("work.*")):
            return footprint_of(scratch / "files")
        with suppress(OSError):  # without overlayfs it has a copy of the image too, whose files keep their times
            return footprint_of(scratch / "files", changed_since=(scratch / "root").stat().st_mtime)
        return Footprint()
