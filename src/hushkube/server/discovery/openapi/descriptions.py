"""Upstream's descriptions of the built-in types, from the docstrings of the package `lightkube-models`.

Its files are parsed and not imported, since its classes would take far more time and memory than their text.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from hushkube.api.objects import EMPTY

_FIELD = re.compile(r"^ *\* \*\*(\w+)\*\* ``.*?`` -", re.MULTILINE)


class Described(NamedTuple):
    """The description of a struct, and those of its fields under their names in Python."""

    text: str = ""
    fields: Mapping[str, str] = EMPTY

    def of_field(self, name: str) -> str:
        in_python = name.replace("-", "_").replace("$", "d_")
        return self.fields.get(in_python) or self.fields.get(f"{in_python}_", "")  # `from` is a keyword


def described(struct: str) -> Described:
    """Of a struct such as `core.v1.Pod`. It is empty if the installed release of the package lacks the struct."""
    package, _, name = struct.rpartition(".")
    return _module(package.replace(".", "_")).get(name, Described())


@cache
def _module(name: str) -> Mapping[str, Described]:
    spec = find_spec("lightkube")
    for folder in (spec and spec.submodule_search_locations) or ():
        path = Path(folder, "models", f"{name}.py")
        if path.exists():
            classes = (node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef))
            return {node.name: _read(ast.get_docstring(node, clean=False) or "") for node in classes}
    return EMPTY


def _read(docstring: str) -> Described:
    own, *rest = _FIELD.split(docstring)
    fields = dict(zip(rest[::2], map(_unwrapped, rest[1::2]), strict=True))
    return Described(_unwrapped(own.partition("**parameters**")[0]), fields)


def _unwrapped(text: str) -> str:
    """Joins the lines that the package has broken, except before an item of a list."""
    return re.sub(r"\n +", lambda match: "\n" if text.startswith(("- ", "* "), match.end()) else " ", text).strip()
