"""Locks between the processes that share a store. The kernel lets go for one that dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


def locked_file(path: Path, *, wait: bool = True) -> AbstractContextManager[None]:
    """It is made if need be. Without `wait`, this raises BlockingIOError if another has the lock."""
    return _locked(path, os.O_RDWR | os.O_CREAT, wait)


def locked_directory(path: Path, *, wait: bool = True) -> AbstractContextManager[None]:
    return _locked(path, os.O_RDONLY, wait)


@contextmanager
def _locked(path: Path, flags: int, wait: bool) -> Iterator[None]:
    descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may still have a copy of the descriptor
    finally:
        os.close(descriptor)
