"""Lets an image that expects many users run with a single uid, by a seccomp filter.

Calls that change a file's owner or a process's groups succeed and do nothing. That alone would make an entry point
that drops root and runs itself again do so for ever, since it is still root. So calls that change the uid go to the
keeper, which learns from them as whom the container must be started again.
"""

import fcntl
import os
import struct
from typing import NamedTuple

from hushkube.node.keeper import syscalls


class _Calls(NamedTuple):
    architecture: int
    seccomp: int
    chown: tuple[int, ...]
    set_groups: tuple[int, ...]
    set_user: tuple[int, ...]


_CALLS = {
    "x86_64": _Calls(0xC000003E, 317, (92, 93, 94, 260), (106, 114, 116, 119), (105, 113, 117)),
    "aarch64": _Calls(0xC00000B7, 277, (54, 55), (143, 144, 149, 159), (145, 146, 147)),
}

_CAP_CHOWN = 1 << 0
_CAP_SETGID = 1 << 6
_CAP_SETUID = 1 << 7

# Classic BPF
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_NUMBER = 0
_ARCHITECTURE = 4
_ALLOW = 0x7FFF0000
_SUCCEED = 0x00050000
_ASK = 0x7FC00000

_NEW_LISTENER = 0x8
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_REQUEST = struct.Struct("QIIiIQ6Q")
_ANSWER = struct.Struct("QqiI")
_UNCHANGED = 0xFFFFFFFF


class UidRequest(NamedTuple):
    """A thread's call to change its uid, which waits for an answer."""

    id: int
    thread: int
    uid: int
    """The real uid that it wants, or 0 if it leaves that as it is."""


def begin(capabilities: int, *, listen: bool) -> int | None:
    """Only the calls that these capabilities would allow are faked. Returns the listener, if there is one."""
    calls = _CALLS.get(os.uname().machine)
    if calls is None:
        return None
    verdicts: dict[int, int] = {}
    if capabilities & _CAP_CHOWN:
        verdicts |= dict.fromkeys(calls.chown, _SUCCEED)
    if capabilities & _CAP_SETGID:
        verdicts |= dict.fromkeys(calls.set_groups, _SUCCEED)
    if capabilities & _CAP_SETUID:
        verdicts |= dict.fromkeys(calls.set_user, _ASK if listen else _SUCCEED)
    asks = _ASK in verdicts.values()
    program = _program(calls.architecture, verdicts)
    listener = syscalls.add_seccomp_filter(calls.seccomp, program, _NEW_LISTENER if asks else 0)
    return listener if asks else None


def next_request(listener: int) -> UidRequest:
    """Raises OSError if the caller has gone."""
    fields = _REQUEST.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_REQUEST.size)))
    uid = fields[6] & _UNCHANGED
    return UidRequest(fields[0], fields[1], 0 if uid == _UNCHANGED else uid)


def say_done(listener: int, request: UidRequest) -> None:
    fcntl.ioctl(listener, _SEND, _ANSWER.pack(request.id, 0, 0, 0))


def _program(architecture: int, verdicts: dict[int, int]) -> bytes:
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _ALLOW),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for number, verdict in verdicts.items():
        steps += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, verdict)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *step) for step in steps)
