"""containerd's calls and their protobuf messages, built from the generated table of names and numbers."""

import json
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

Message = Any
"""A protobuf message, whose fields are known only when the program runs."""
Fields = dict[str, Any]
"""What a message is made from. A field that is None stays unset."""

SANDBOX_READY = 0

_TABLE = json.loads((Path(__file__).parent / "generated/calls.json").read_bytes())


class CriContainerState(IntEnum):
    """The state of a container, as CRI numbers it."""

    CREATED = 0
    RUNNING = 1
    EXITED = 2
    UNKNOWN = 3


class CriMethod(NamedTuple):
    """The path and the message types of one gRPC call."""

    path: str
    request: type[Message]
    answer: type[Message]


@cache
def call_named(name: str) -> CriMethod:
    path, request, answer = _TABLE["calls"][name]
    return CriMethod(path, message_named(request), message_named(answer))


def message_named(name: str) -> type[Message]:
    return GetMessageClass(_pool().FindMessageTypeByName(_flat(name)))


@cache
def _pool() -> DescriptorPool:
    file = FileDescriptorProto(name="containerd.proto", syntax="proto3")
    for name, fields in _TABLE["messages"].items():
        message = file.message_type.add(name=_flat(name))
        for field, row in fields.items():
            _add_field(message, field, *row)
    pool = DescriptorPool()
    pool.Add(file)
    return pool


def _add_field(message: DescriptorProto, name: str, number: int, kind: str, plurality: str = "") -> None:
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if plurality else field.LABEL_OPTIONAL
    if plurality == "map":
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, kind)
        field.type = field.TYPE_MESSAGE
        field.type_name = f".{message.name}.{entry.name}"
    elif "." in kind:
        field.type = field.TYPE_MESSAGE
        field.type_name = f".{_flat(kind)}"
    else:
        field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")


def _flat(name: str) -> str:
    return name.replace(".", "_")
