"""The system calls that Python lacks, or has only where it was built against a recent C library.

conda-forge's and uv's Pythons are built against an old one, and have no `os.memfd_create` or `os.pidfd_open`.
"""

import ctypes
import os

NEW_MOUNTS = 0x20000
NEW_CGROUP = 0x2000000
NEW_IPC = 0x8000000
NEW_UTS = 0x4000000
NEW_USER = 0x10000000
NEW_PID = 0x20000000
NEW_NETWORK = 0x40000000
NO_SUID_DEV_EXEC = 0x2 | 0x4 | 0x8
READ_ONLY = 0x1

_HERE = -100
_RECURSIVE = 0x8000
_EMPTY_PATH = 0x1000
# These system calls have the same numbers on every architecture.
_OPEN_TREE = 428
_MOVE_MOUNT = 429
_MOUNT_SETATTR = 442
_PIDFD_SEND_SIGNAL = 424
_PIDFD_OPEN = 434
_PIDFD_GETFD = 438

_MEMFD_CLOSE_ON_EXEC = 0x1
_CLONE_TREE = 0x1
_FROM_DESCRIPTOR = 0x4
_FOLLOW_TARGET = 0x10
_ALL_PRIVATE = 0x44000
_BIND_TREE = 0x5000
_DETACH = 0x2
_NO_FOLLOW = 0x8
_DROP_CAPABILITY = 24
_SET_SUBREAPER = 36
_SET_FILTER = 1
_CAP_SYS_ADMIN = 21
_SET_NO_NEW_PRIVILEGES = 38

_libc = ctypes.CDLL(None, use_errno=True)


def _call(doing: str, function: str, *arguments: object) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*(os.fsencode(each) if isinstance(each, str) else each for each in words))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"cannot {doing}: {os.strerror(ctypes.get_errno())}")
    return result


def memfd_create(name: str) -> int:
    return _call("make a file in memory", "memfd_create", name, _MEMFD_CLOSE_ON_EXEC)


def pidfd_open(pid: int) -> int:
    return _call("watch a process with pidfd_open", "syscall", _PIDFD_OPEN, pid, 0)


def pidfd_send_signal(pidfd: int, number: int) -> None:
    _call("signal a process with pidfd_send_signal", "syscall", _PIDFD_SEND_SIGNAL, pidfd, number, None, 0)


def pidfd_getfd(pidfd: int, number: int) -> int:
    return _call("copy a descriptor with pidfd_getfd", "syscall", _PIDFD_GETFD, pidfd, number, 0)


def add_seccomp_filter(call_number: int, program: bytes, flags: int) -> int:
    """`call_number` is that of seccomp itself, which differs between architectures."""
    instructions = ctypes.create_string_buffer(program)
    header = (ctypes.c_size_t * 2)(len(program) // 8, ctypes.addressof(instructions))
    return _call("add a seccomp filter", "syscall", call_number, _SET_FILTER, flags, header)


def unshare(namespaces: int) -> None:
    _call("create namespaces", "unshare", namespaces)


def join(descriptor: int, namespaces: int) -> None:
    """`descriptor` is a namespace, or the pidfd of a process that is in them."""
    _call("enter namespaces", "setns", descriptor, namespaces)


def adopt_orphans() -> None:
    _call("become a subreaper", "prctl", _SET_SUBREAPER, 1, 0, 0, 0)


def give_up_mounting() -> None:
    give_up_capability(_CAP_SYS_ADMIN)


def give_up_capability(number: int) -> None:
    """For the programs that this process goes on to run."""
    _call("drop a capability", "prctl", _DROP_CAPABILITY, number, 0, 0, 0)


def give_up_new_privileges() -> None:
    _call("forbid new privileges", "prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def keep_mounts_private(top: str = "/") -> None:
    _call(f"make mounts private at {top}", "mount", None, top, None, _ALL_PRIVATE, None)


def mount(kind: str, target: str, options: str = "", flags: int = 0) -> None:
    _call(f"mount {kind} on {target}", "mount", kind, target, kind, flags, options)


def bind(descriptor: int, target: str) -> None:
    _call(f"mount on {target}", "mount", f"/proc/self/fd/{descriptor}", target, None, _BIND_TREE, None)


def unmount(target: str) -> None:
    """With all under it. Were those still shared, the mounts that they are copies of would go too."""
    keep_mounts_private(target)
    _call(f"unmount {target}", "umount2", target, _DETACH | _NO_FOLLOW)


def clone_tree(path: str, folder: int = _HERE) -> int:
    """A copy of the mounts at and under a path, attached nowhere."""
    return _call(f"open {path}", "syscall", _OPEN_TREE, folder, path, _CLONE_TREE | _RECURSIVE | os.O_CLOEXEC)


def attach(tree: int, target: str) -> None:
    _call(f"mount on {target}", "syscall", _MOVE_MOUNT, tree, "", _HERE, target, _FROM_DESCRIPTOR | _FOLLOW_TARGET)


def make_read_only(tree: int, *, recursive: bool = True) -> None:
    change = (ctypes.c_uint64 * 4)(READ_ONLY, 0, 0, 0)
    flags = _EMPTY_PATH | (_RECURSIVE if recursive else 0)
    _call("make a mount read-only (Linux 5.12)", "syscall", _MOUNT_SETATTR, tree, "", flags, change, 32)


def switch_root(folder: str) -> None:
    os.chdir(folder)
    _call("switch the root", "pivot_root", ".", ".")
    _call("detach the old root", "umount2", ".", _DETACH)
    os.chdir("/")
