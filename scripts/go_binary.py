"""Read two kinds of facts out of a Go program: its structs' JSON tags and its protobuf field numbers."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

# Values of Go's reflect.Kind
POINTER = 22
STRUCT = 25

RELATIVE_RELOCATION = 8
GO_NAME_OPTION = 65004
GZIP_HEADER = bytes.fromhex("1f8b080000000000")


class GoField(NamedTuple):
    """One field of a Go struct that has a `json` tag."""

    name: str
    json: list[str]
    """The parts of the `json` tag: the name, then options such as `omitempty`."""
    pointer: bool
    type_address: int


class Program:
    """A position-independent x86-64 ELF file, with its relocations applied."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._sections = dict(self._read_sections())
        self._image = bytearray(max(address + size for address, _, size in self._sections.values()))
        for address, offset, size in self._sections.values():
            if address and offset + size <= len(data):
                self._image[address : address + size] = data[offset : offset + size]
        _, offset, size = self._sections.get(".rela") or self._sections[".rela.dyn"]
        for target, how, value in struct.iter_unpack("<QQQ", data[offset : offset + size]):
            if how == RELATIVE_RELOCATION:
                struct.pack_into("<Q", self._image, target, value)
        self._types = self._sections[".data.rel.ro"][0]

    def _read_sections(self) -> Iterator[tuple[str, tuple[int, int, int]]]:
        (start,) = struct.unpack_from("<Q", self._data, 0x28)
        step, count, names_index = struct.unpack_from("<HHH", self._data, 0x3A)
        headers = [struct.unpack_from("<IIQQQQ", self._data, start + step * i) for i in range(count)]
        for name, _, _, address, offset, size in headers:
            begin = headers[names_index][4] + name
            yield self._data[begin : self._data.index(0, begin)].decode(), (address, offset, size)

    def structs(self) -> dict[str, int]:
        """The address of each Kubernetes struct type, by a name such as `k8s.io/api/core/v1.Pod`."""
        start, _, size = self._sections[".data.rel.ro"]
        candidates = (address for address in range(start, start + size - 96, 8) if self._kind(address) == STRUCT)
        named = ((self.type_name(address), address) for address in candidates)
        return {name: address for name, address in named if name.startswith("k8s.io/")}

    def type_name(self, address: int) -> str:
        name, package = (self._types + struct.unpack_from("<I", self._image, address + at)[0] for at in (40, 80))
        if max(name, package) >= len(self._image) - 8:
            return ""
        return f"{self._text(package + 1)[0]}.{self._text(name + 1)[0].rpartition('.')[2]}"

    def fields(self, address: int) -> Iterator[GoField]:
        first, count = struct.unpack_from("<QQ", self._image, address + 56)
        for name_address, type_address, _ in struct.iter_unpack("<QQQ", self._image[first : first + 24 * count]):
            name, end = self._text(name_address + 1)
            has_tag = self._image[name_address] & 2
            tag = re.search(r'json:"([^"]*)"', self._text(end)[0]) if has_tag else None
            if tag:
                yield GoField(name, tag[1].split(","), self._kind(type_address) == POINTER, type_address)

    def _kind(self, address: int) -> int:
        return self._image[address + 23] & 31

    def _text(self, address: int) -> tuple[str, int]:
        """A string with a varint of one or two bytes before it, and the address after it."""
        length = self._image[address]
        start = address + 1
        if length & 0x80:
            length = length & 0x7F | self._image[start] << 7
            start = start + 1
        return self._image[start : start + length].decode(errors="replace"), start + length

    def field_numbers(self) -> dict[str, dict[str, int]]:
        """For each protobuf message, named as in `structs`, the number of each field by its lower-case Go name."""
        return {
            f"{file.name.rpartition('/')[0]}.{message.name}": {_go_name(f).lower(): f.number for f in message.field}
            for file in self._descriptors()
            for message in file.message_type
        }

    def _descriptors(self) -> Iterator[FileDescriptorProto]:
        for found in re.finditer(re.escape(GZIP_HEADER), self._data):
            try:
                packed = self._data[found.start() : found.start() + (1 << 20)]
                file = FileDescriptorProto.FromString(zlib.decompressobj(wbits=31).decompress(packed))
            except (zlib.error, DecodeError):
                continue
            if file.name.startswith("k8s.io/"):
                yield file


def _go_name(field: FieldDescriptorProto) -> str:
    custom = (option.data for option in UnknownFieldSet(field.options) if option.field_number == GO_NAME_OPTION)
    return bytes(next(custom, field.name.encode())).decode()
