"""The compressions of layers and archives. A file's first bytes tell which it has, since media types are often wrong.

A Python that was built by hand may lack some of these modules, and must still read the others. All are imported now,
because nothing can be imported while a layer is unpacked.
"""

import io
import re
import sys
import zlib
from gzip import BadGzipFile
from importlib import import_module
from tarfile import TarError
from types import ModuleType
from typing import IO

from hushkube.node.images.errors import ImageError

ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"

_FIRST_BYTES = {
    "gzip": rb"\x1f\x8b",
    ZSTD: rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # a frame, or one that is to be skipped
    "lzma": rb"\xfd7zXZ\x00",
    "bz2": rb"BZh[1-9]1AY&SY",
}


def _installed(name: str) -> ModuleType | None:
    try:
        return import_module(name)
    except ImportError:
        return None


_MODULES = {name: _installed(name) for name in _FIRST_BYTES}

DAMAGE: tuple[type[Exception], ...] = (
    EOFError,
    TarError,
    BadGzipFile,
    zlib.error,
    getattr(_MODULES[ZSTD], "ZstdError", EOFError),
    getattr(_MODULES["lzma"], "LZMAError", EOFError),
)
"""What reading a damaged tar file raises."""


def decompressed(file: io.BufferedReader) -> IO[bytes]:
    start = file.peek(10)
    for name, module in _MODULES.items():
        if re.match(_FIRST_BYTES[name], start):
            if module is None:
                raise ImageError(f"it is compressed in a way that needs the module {name}, which this Python lacks")
            opened: IO[bytes] = module.open(file)
            return opened
    return file
