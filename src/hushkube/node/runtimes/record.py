"""What a node remembers of its last start: which runtime has its pods, and how that was set up."""

from __future__ import annotations

from pathlib import Path

import msgspec

from hushkube.base.errors import FatalError
from hushkube.base.files import write_file
from hushkube.node.runtimes.table import RUNTIMES
from hushkube.node.state.folder import STATE

FORMAT = 1


class NodeRecord(msgspec.Struct, frozen=True, rename="camel"):
    """The file `node/node.json`."""

    format: int
    runtime: str
    """The one that has the pods."""
    chosen_runtime: str
    """The one that was asked for. It differs where a hollow node stood in for it."""
    sandbox: bool = True
    cri_socket: str | None = None
    in_memory: bool = False
    """Whether the pods' cluster was in memory, so that they have ended with it."""


class _Version(msgspec.Struct):
    format: int


def load_record(data_dir: Path) -> NodeRecord | None:
    """None for a folder in which no node has run."""
    path = data_dir / STATE / "node.json"
    try:
        data = path.read_bytes()
        found = msgspec.json.decode(data, type=_Version).format
        if found > FORMAT:
            raise FatalError(f"{path} has format {found}, from a newer hushkube; this one reads {FORMAT}")
        record = msgspec.json.decode(data, type=NodeRecord)
    except (FileNotFoundError, NotADirectoryError):
        return _inferred(path.parent)
    except OSError as error:
        raise FatalError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise FatalError(f"{path} is damaged ({error}): remove it, and give the node's --runtime once") from None
    for runtime in (record.runtime, record.chosen_runtime):
        if runtime not in RUNTIMES:
            raise FatalError(f'{path} names the runtime "{runtime}", from a newer hushkube; this one does not have it')
    return record


def save_record(data_dir: Path, record: NodeRecord) -> None:
    write_file(data_dir / STATE / "node.json", msgspec.json.encode(record), durable=True)


def _inferred(state: Path) -> NodeRecord | None:
    """The first release kept no record, but each runtime left its own traces."""
    if not (state / "format").exists():
        return None
    runtime = next(name for name, info in RUNTIMES.items() if info.recognizes(state))
    return NodeRecord(FORMAT, runtime, runtime)
