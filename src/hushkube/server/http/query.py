"""The parameters of a URL, with the spellings that real clients use."""

from __future__ import annotations

import re

from multidict import MultiDict, MultiMapping

from hushkube.api.kinds import Kind
from hushkube.api.status import BadRequest, FieldError, Invalid, invalid

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class Query:
    """Reads a URL's parameters as text, flags and numbers. A malformed one is a BadRequest."""

    __slots__ = ("_values",)

    def __init__(self, values: MultiMapping[str]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def text(self, name: str) -> str:
        return self._values.get(name, "")

    def all(self, name: str) -> list[str]:
        return self._values.getall(name, [])

    def flag(self, name: str, default: bool = False) -> bool:
        """As upstream, anything but `0` and `false` is true."""
        return self._values[name].lower() not in ("0", "false") if name in self._values else default

    def integer(self, name: str) -> int | None:
        text = self.text(name)
        if not text:
            return None
        if not _INTEGER.fullmatch(text):
            raise BadRequest(f"the parameter {name} must be a whole number, not {text!r}")
        return int(text)

    def revision(self) -> int:
        """Zero if any will do."""
        text = self._values.get("resourceVersion")
        if not text:
            return 0
        if not _INTEGER.fullmatch(text) or text.startswith("-"):
            raise BadRequest(f"invalid resource version: {invalid('resourceVersion', text, 'must be a number')}")
        return int(text)


NO_QUERY = Query(MultiDict())


def refuse_options(name: str, *faults: FieldError | None, group: str = "meta.k8s.io", about: str = "") -> None:
    """Raise the 422 that upstream gives for a kind of options, if there is any fault."""
    if any(faults):
        raise Invalid.of(Kind(group, "v1", "", name), about, [*filter(None, faults)])
