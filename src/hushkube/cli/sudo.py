"""A kubeconfig for the user who started a cluster through sudo, and who cannot read root's data folder."""

from __future__ import annotations

import ctypes
import logging
import os
import pwd
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hushkube.api.codecs.yaml_reader
import hushkube.api.codecs.yaml_writer  # noqa: F401 (loaded now, since this Python's files may be closed to that user)
from hushkube.cli.options import default_data_dir
from hushkube.client.credentials import Credentials
from hushkube.client.kubeconfig_writer import update_kubeconfig

log = logging.getLogger(__name__)


def share_kubeconfig(uid: str, data_dir: Path, credentials: Credentials) -> Path | None:
    """Write it in that user's ~/.kube, and return its path. None, with a warning, if that cannot be done."""
    name = "hushkube-sudo"
    if data_dir != default_data_dir():
        name += f"-{zlib.crc32(bytes(data_dir)):08x}"
    try:
        user = pwd.getpwuid(int(uid))
        path = Path(user.pw_dir, ".kube", name)
        with _file_access_of(user):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            update_kubeconfig(path, credentials)
    except (OSError, KeyError, ValueError) as error:
        log.warning("cannot write a kubeconfig for the user who ran sudo, so kubectl needs sudo too: %s", error)
        return None
    return path


@contextmanager
def _file_access_of(user: pwd.struct_passwd) -> Iterator[None]:
    """For this thread only. Root must not follow links in a folder that another user controls."""
    libc = ctypes.CDLL(None)
    libc.setfsgid(user.pw_gid)
    libc.setfsuid(user.pw_uid)
    try:
        yield
    finally:
        libc.setfsuid(os.geteuid())
        libc.setfsgid(os.getegid())
