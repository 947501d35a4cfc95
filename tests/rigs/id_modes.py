"""Running a command as root, as a user with subordinate ids, or as one with a single uid."""

import os

import pytest

from tests.rigs.process import NOBODY, UNPRIVILEGED
from tests.rigs.programs import program

FIRST_SUBORDINATE_ID = 1_500_000

_WITH_GRANTS = 'mount --bind "$0" /etc/subuid && mount --bind "$0" /etc/subgid && exec "$@"'


def as_user_with(mode, folder):
    """What goes before the command. Only the command sees the grants, in a mount namespace of its own."""
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("only root can become other users")
    if mode == "root":
        return ()
    if mode == "subordinate":
        program("newuidmap")
    grants = folder / f"{mode}-ids"
    grants.write_text(f"{NOBODY}:{FIRST_SUBORDINATE_ID}:65536\n" if mode == "subordinate" else "")
    grants.chmod(0o644)
    return ("unshare", "--mount", "sh", "-c", _WITH_GRANTS, str(grants), *UNPRIVILEGED)
