"""Write the table of the gRPC calls that the containerd runtime makes. It takes names and numbers only.

    python scripts/generate_cri.py KUBELET CONTAINERD

Both programs have their protobuf descriptors compiled in. CRI's come from the kubelet, which has the newer fields.
"""

import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from go_binary import GZIP_HEADER
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError

OUTPUT = Path(__file__).parent.parent / "src/hushkube/node/runtimes/cri/generated/calls.json"
CALLS = {
    "runtime.v1.RuntimeService": "Version Status RunPodSandbox StopPodSandbox RemovePodSandbox PodSandboxStatus "
    "ListPodSandbox CreateContainer StartContainer StopContainer RemoveContainer ListContainers ContainerStatus "
    "UpdateContainerResources ReopenContainerLog ExecSync Exec Attach ListContainerStats",
    "runtime.v1.ImageService": "ImageStatus PullImage",
    "containerd.services.events.v1.Events": "Subscribe",
    "containerd.services.tasks.v1.Tasks": "Get",
}
EVENTS = ["containerd.events.TaskExit"]
PLAIN_CRI = re.compile(rb"\x0a[\x01-\x7f][\w/.-]*api\.proto\x12\x0aruntime\.v1\x22.*?\x62\x06proto3", re.DOTALL)
SPAN = 1 << 20

Field = list[int | str]


def descriptors(kubelet: bytes, containerd: bytes) -> Iterator[FileDescriptorProto]:
    for found in re.finditer(re.escape(GZIP_HEADER), containerd):
        with suppress(zlib.error, DecodeError):
            packed = containerd[found.start() : found.start() + SPAN]
            file = FileDescriptorProto.FromString(zlib.decompressobj(wbits=31).decompress(packed))
            if file.package.startswith(("containerd.", "google.protobuf")):
                yield file
    yield FileDescriptorProto.FromString(PLAIN_CRI.findall(kubelet)[0])


def messages_in(scope: str, messages: list[DescriptorProto]) -> Iterator[tuple[str, DescriptorProto]]:
    for message in messages:
        yield f"{scope}.{message.name}", message
        yield from messages_in(f"{scope}.{message.name}", list(message.nested_type))


def type_of(field: FieldDescriptorProto) -> str:
    if field.type == field.TYPE_MESSAGE:
        return field.type_name[1:]
    return "int32" if field.type == field.TYPE_ENUM else FieldDescriptorProto.Type.Name(field.type)[5:].lower()


def row(field: FieldDescriptorProto, known: dict[str, DescriptorProto]) -> Field:
    """The number and the type, and then `list` or `map` if it is one. A map's keys are strings."""
    if field.label != field.LABEL_REPEATED:
        return [field.number, type_of(field)]
    entry = known.get(type_of(field))
    if entry and entry.options.map_entry:
        return [field.number, type_of(entry.field[1]), "map"]
    return [field.number, type_of(field), "list"]


def main(kubelet: Path, containerd: Path) -> None:
    files = list(descriptors(kubelet.read_bytes(), containerd.read_bytes()))
    known = {name: message for file in files for name, message in messages_in(file.package, list(file.message_type))}
    calls = {
        method.name: [f"/{file.package}.{service.name}/{method.name}", method.input_type[1:], method.output_type[1:]]
        for file in files
        for service in file.service
        for method in service.method
        if method.name in CALLS.get(f"{file.package}.{service.name}", "").split()
    }
    messages: dict[str, dict[str, Field]] = {}
    wanted = [*EVENTS, *(name for _, *names in calls.values() for name in names)]
    while wanted:
        name = wanted.pop()
        if name in known and name not in messages:
            messages[name] = {field.name: row(field, known) for field in known[name].field}
            wanted += [str(type_name) for _, type_name, *_ in messages[name].values()]
    parts = (
        f'"{title}": {{\n' + ",\n".join(f'"{name}": {json.dumps(table[name])}' for name in sorted(table)) + "\n}"
        for title, table in (("calls", calls), ("messages", messages))
    )
    OUTPUT.write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
