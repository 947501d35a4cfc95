"""Runs a command as an ordinary user, with or without subordinate ids, and changes nothing on this machine.

As a program it needs root. In a mount namespace of its own it covers /etc/subuid and /etc/subgid, and lets the user
reach this Python and this source even if they lie in a closed folder such as root's home.
"""

import os
import sys
import tempfile
from pathlib import Path

import hushkube
from hushkube.node.keeper import syscalls

NOBODY = 65534
FIRST_SUBORDINATE = 3_000_000


def as_user(*, subordinate):
    """Goes before a command."""
    return [sys.executable, "-P", __file__, "subordinate" if subordinate else "single"]


def _cover(path, text):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        os.chmod(file.name, 0o644)
        syscalls.attach(syscalls.clone_tree(file.name), path)


def _open_way_to(folder):
    for parent in reversed(folder.parents):
        if not parent.stat().st_mode & 0o001:
            entries = {entry: syscalls.clone_tree(str(entry)) for entry in parent.iterdir() if entry.is_dir()}
            syscalls.mount("tmpfs", str(parent), "mode=755")
            for entry, tree in entries.items():
                if any(needed.is_relative_to(entry) for needed in _needed()):
                    entry.mkdir()
                    syscalls.attach(tree, str(entry))


def _needed():
    return [Path(path) for path in (sys.base_prefix, sys.prefix, os.path.dirname(hushkube.__file__))]


def _main(mode, *argv):
    syscalls.unshare(syscalls.NEW_MOUNTS)
    syscalls.keep_mounts_private()
    for path in filter(os.path.exists, ("/etc/subuid", "/etc/subgid")):
        _cover(path, f"{NOBODY}:{FIRST_SUBORDINATE}:65536\n" if mode == "subordinate" else "")
    for folder in _needed():
        _open_way_to(folder)
    os.chdir("/")
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    _main(*sys.argv[1:])
