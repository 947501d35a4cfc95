"""The one place that talks to cel-cpp. It stops an expression after 10,000 iterations."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache

from hushkube.api.cel import addresses, library
from hushkube.api.cel.source import replace_code
from hushkube.api.values.missing_library import MissingLibrary

try:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_lists, ext_optional, ext_strings
except ImportError:
    raise MissingLibrary("CEL expressions", "cel-expr-python") from None

MAX_LENGTH = 16 * 1024
MAX_MAPS = 8
"""Each `map` can double the size of a value."""

STAND_INS = {"string": "_string", "integer": "_int", "boolean": "_bool"}
"""Variables of known types, to put in place of fields when only the types of an expression are checked."""

_OWN_VERSIONS = r"\.\s*(replace|join)\s*\(|\blists\.range\s*\(|\bformat\.(\w+)\(\)\s*\.validate\("


def _extension() -> cel.CelExtension:
    overloads: dict[str, list[cel.Overload]] = {}
    for index, (signature, function) in enumerate((*library.FUNCTIONS, *addresses.FUNCTIONS)):
        name, *types, result = signature.split()
        parameters = [getattr(cel.Type, each.upper()) for each in types]
        overload = cel.Overload(
            f"kubernetes_{index}", getattr(cel.Type, result.upper()), parameters, name[0] == ".", function
        )
        overloads.setdefault(name.removeprefix("."), []).append(overload)
    return cel.CelExtension("kubernetes", [cel.FunctionDecl(name, found) for name, found in overloads.items()])


@cache
def _environment(variables: tuple[str, ...]) -> cel.Env:
    typed = {name: getattr(cel.Type, name[1:].upper()) for name in STAND_INS.values()}
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional(), ext_lists.ExtLists(), _extension()]
    return cel.NewEnv(variables=dict.fromkeys(variables, cel.Type.DYN) | typed, extensions=extensions)


def _own_version(call: re.Match[str]) -> str:
    """The built-in forms of these have no bound on their result, or need a type that Python cannot make."""
    return f".{call[1]}_(" if call[1] else f"format_('{call[2]}', " if call[2] else "range_("


def _problem(text: str) -> str:
    return re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", text).replace("Key not found in map : ", "no such key: ")


class Program:
    """Every failure, in compiling or in running, is a ValueError."""

    def __init__(self, source: str, variables: tuple[str, ...]) -> None:
        if len(source) > MAX_LENGTH or len(re.findall(r"\.\s*map\s*\(", source)) > MAX_MAPS:
            raise ValueError(f"an expression may have at most {MAX_LENGTH} characters and {MAX_MAPS} uses of map")
        try:
            self._compiled = _environment(variables).compile(replace_code(source, _OWN_VERSIONS, _own_version))
        except RuntimeError as error:
            raise ValueError(_problem(str(error))) from None

    def expect(self, type_name: str) -> None:
        try:
            found = self._compiled.return_type().name()
        except RuntimeError:  # a type that has no Python form, such as an optional
            found = ""
        if found not in (type_name, "DYN"):
            raise ValueError(f"the expression must evaluate to a {type_name.lower()}")

    def run(self, variables: Mapping[str, object]) -> object:
        try:
            result = self._compiled.eval(data=variables)
            if result.type() == cel.Type.ERROR:
                raise ValueError(_problem(result.value()))
            return result.plain_value()
        except RuntimeError as error:
            raise ValueError(_problem(str(error))) from None
