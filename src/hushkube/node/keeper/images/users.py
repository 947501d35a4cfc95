"""Finds a container's user in the image's own files, and becomes that user."""

import os
from typing import NamedTuple

from hushkube.node.keeper import confine, syscalls
from hushkube.node.keeper.images import pretence
from hushkube.node.keeper.requests import Privileges

MAX_FILE_BYTES = 4 << 20
"""Of /etc/passwd and /etc/group. Entries beyond it are not seen."""


class Account(NamedTuple):
    """A user of an image, with names turned into numbers."""

    uid: int
    gid: int
    groups: list[int]
    home: str


def look_up(privileges: Privileges) -> Account:
    """Raises OSError for a name that the image does not have."""
    user = privileges.user
    accounts = [row for row in _rows("/etc/passwd", 6) if row[2].isdecimal() and row[3].isdecimal()]
    entry = next((row for row in accounts if user == (row[2] if user.isdecimal() else row[0])), None)
    if entry is None and not user.isdecimal():
        raise OSError(f"unable to find user {user}: no matching entries in passwd file")
    name, _, uid, own_group, _, home, *_ = entry or ["", "", user, "0", "", "/"]
    known_groups = [row for row in _rows("/etc/group", 4) if row[2].isdecimal()]
    group = privileges.group or own_group
    gid = group if group.isdecimal() else next((row[2] for row in known_groups if row[0] == group), None)
    if gid is None:
        raise OSError(f"unable to find group {group}: no matching entries in group file")
    groups = {int(gid), *privileges.groups}
    if name and privileges.image_groups:
        groups.update(int(row[2]) for row in known_groups if name in row[3].split(","))
    return Account(int(uid), int(gid), sorted(groups), home or "/")


def become(account: Account, privileges: Privileges, *, listen: bool) -> int | None:
    """With `listen`, it returns the descriptor on which requests for another uid arrive, if there can be any."""
    listener = None
    if privileges.one_uid:
        if (account.uid, account.gid) != (os.geteuid(), os.getegid()):
            confine.enter_as(syscalls.NEW_USER, account.uid, account.gid)
        if account.uid == 0 or privileges.was_root:
            listener = pretence.begin(privileges.capabilities, listen=listen and account.uid == 0)
    with open("/proc/sys/kernel/cap_last_cap", "rb") as file:
        last = int(file.read())
    for capability in range(last + 1):
        if not privileges.capabilities >> capability & 1:
            syscalls.give_up_capability(capability)
    if not privileges.one_uid:
        _switch_to(account)
    return listener


def _switch_to(account: Account) -> None:
    try:
        os.setgroups(account.groups)
        os.setresgid(account.gid, account.gid, account.gid)
        os.setresuid(account.uid, account.uid, account.uid)
    except OSError as error:
        wanted = f"uid {account.uid} with the groups {', '.join(map(str, account.groups))}"
        cure = "an id must not exceed the size of this user's ranges in /etc/subuid and /etc/subgid"
        raise OSError(f"cannot run as {wanted} ({error.strerror}): {cure}") from None


def _rows(path: str, least: int) -> list[list[str]]:
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        lines = os.fsdecode(file.read(MAX_FILE_BYTES)).splitlines()
    rows = (line.strip().split(":") for line in lines)
    return [row for row in rows if len(row) >= least]
