"""The image of the process that holds a pod's namespaces. It is made here, so that a node needs no registry.

The program ignores SIGCHLD, which has the kernel reap the orphans of a pod that shares its processes, and sleeps.
"""

import hashlib
import io
import json
import platform
import struct
import tarfile
from collections.abc import Mapping
from typing import NamedTuple

IMAGE = "hushkube.invalid/pause:1"

_BASE = 0x400000
_HEADER = struct.Struct("<4s4B8xHHIQQQI6H")
_SEGMENT = struct.Struct("<II6Q")
_EXECUTABLE = 2
_LOAD = 1
_STACK = 0x6474E551
_READ_RUN = 5
_READ_WRITE = 6
_PAGE = 0x10000

_AMD64 = bytes.fromhex(
    "6a00 6a00 6a00 6a01"  # push a sigaction whose handler is SIG_IGN
    "bf11000000 4889e6 31d2 41ba08000000"  # edi = SIGCHLD, rsi = rsp, edx = 0, r10d = 8
    "b80d000000 0f05"  # rt_sigaction
    "b822000000 0f05 ebf7"  # pause, and again
)
_ARM64 = struct.pack(
    "<16I",
    *(0xD2800029, 0xA9BF7FFF, 0xA9BF7FE9),  # push a sigaction whose handler is SIG_IGN
    *(0xD2800220, 0x910003E1, 0xD2800002, 0xD2800103),  # x0 = SIGCHLD, x1 = sp, x2 = 0, x3 = 8
    *(0xD28010C8, 0xD4000001),  # rt_sigaction
    *(0xD2800000, 0xD2800001, 0xD2800002, 0xD2800003),  # x0 to x3 = 0
    *(0xD2800928, 0xD4000001, 0x17FFFFFA),  # ppoll, and again
)


class Processor(NamedTuple):
    """A processor architecture, and the pause program's machine code for it."""

    name: str
    """As images call it."""
    elf_machine: int
    code: bytes


PROCESSORS = {"x86_64": Processor("amd64", 62, _AMD64), "aarch64": Processor("arm64", 183, _ARM64)}


def program(processor: Processor) -> bytes:
    """A static ELF file, loaded whole."""
    start = _HEADER.size + 2 * _SEGMENT.size
    size = start + len(processor.code)
    identity = b"\x7fELF", 2, 1, 1, 0, _EXECUTABLE, processor.elf_machine, 1  # 64 bits, little end first
    header = _HEADER.pack(*identity, _BASE + start, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, 2, 0, 0, 0)
    loaded = _SEGMENT.pack(_LOAD, _READ_RUN, 0, _BASE, _BASE, size, size, _PAGE)
    return header + loaded + _SEGMENT.pack(_STACK, _READ_WRITE, *[0] * 6) + processor.code


def archive() -> bytes:
    """As `docker save` would write it."""
    processor = PROCESSORS[platform.machine()]
    layer = _tar({"pause": program(processor)})
    config = {
        "architecture": processor.name,
        "os": "linux",
        "config": {"Entrypoint": ["/pause"], "User": "65535:65535"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    described = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode()}
    return _tar({**described, "layer.tar": layer})


def _tar(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = 0o755
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
