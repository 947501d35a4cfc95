"""`self` and `oldSelf` as CEL sees them.

The engine takes JSON values only, and knows no schema. So each chain of fields in a rule, such as
`self.spec.timeout`, is looked up here: to refuse a field that does not exist, to check its type, to turn a
formatted string into a time or a duration, and to estimate what loops over it may cost.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hushkube.api.cel.source import code_only, replace_code
from hushkube.api.codecs.json import MAX_VALUES
from hushkube.api.crd.nodes import EMBEDDED, ENVELOPE, Schema, items_of, property_of
from hushkube.api.objects import EMPTY

if TYPE_CHECKING:
    from hushkube.api.cel.engine import Program

MAX_ITERATIONS = 10_000_000
"""What the loops of one rule may come to in the worst case that its schema allows."""
_UNBOUNDED = 1 << 20
_MOST_RUN = 10_000  # the engine ends an expression after this many iterations, but cannot end one slow call
_LONGEST_TEXT = 3 << 20
_CHARACTERS_PER_ITERATION = 10

_VARIABLES = ("self", "olds")
_CHAIN = r"(?P<has>\bhas\s*\(\s*)?(?<![\w.])(?P<root>self|oldSelf)\b(?P<fields>(?:\s*\.\s*[A-Za-z_]\w*+(?!\s*\())*)"
_LOOP = r"\s*\.\s*(?:all|exists|exists_one|map|filter)\s*\("
_SCAN = (
    r"(?=\s*\.\s*(?:contains|matches|find|findAll|indexOf|lastIndexOf|split|replace|lowerAscii|upperAscii"
    r"|isSorted|sum|min|max|join|distinct)\s*\()"
)
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_RESERVED = {
    *("true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function"),
    *("if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while"),
}
_CONVERSIONS = {
    "date-time": "timestamp({})",
    "date": "timestamp({} + 'T00:00:00Z')",
    "duration": "duration({})",
}
_STRING: Schema = {"type": "string"}
_METADATA: Schema = {"type": "object", "properties": {"name": _STRING, "generateName": _STRING}}


def _spellings(name: str) -> tuple[str, ...]:
    if name in _RESERVED:
        return name, f"__{name}__"
    return (re.sub(r"__|[-./]", lambda found: _ESCAPES[found[0]], name),)


def to_cel(schema: Schema, value: Any) -> Any:
    if isinstance(value, list):
        return [to_cel(items_of(schema), item) for item in value]
    if isinstance(value, dict):
        fields = schema.get("properties", EMPTY)
        parts = {name: to_cel(property_of(schema, name) or EMPTY, part) for name, part in value.items()}
        return {key: part for name, part in parts.items() for key in (_spellings(name) if name in fields else (name,))}
    if type(value) is float and schema.get("type") == "integer":
        return int(value)
    return float(value) if type(value) is int and schema.get("type") == "number" and abs(value) < 2**63 else value


def _follow(schema: Schema, chain: re.Match[str], is_resource: bool) -> Schema:
    for name in re.findall(r"\w+", chain["fields"]):
        fields = {key: inner for field, inner in schema.get("properties", EMPTY).items() for key in _spellings(field)}
        if name in ENVELOPE and (is_resource or schema.get(EMBEDDED)):
            found = _METADATA if name == "metadata" else _STRING
        elif "type" not in schema or schema.get("additionalProperties") is True:
            found = EMPTY
        else:
            found = fields.get(name) or schema.get("additionalProperties", EMPTY)
            if not found:
                raise ValueError(f"ERROR: undefined field '{name}'")
        schema = found
        is_resource = False
    return schema


def _rewritten(source: str, root: Schema, optional: bool, is_resource: bool, wrap: Callable[[Schema, str], str]) -> str:
    def rewrite(chain: re.Match[str]) -> str:
        has = chain["has"] or ""
        is_old = chain["root"] == "oldSelf"
        if is_old and optional:
            return f"{has}olds[?0]{chain['fields']}"
        schema = _follow(root, chain, is_resource)
        text = ("olds[0]" if is_old else "self") + chain["fields"]
        return has + text if has else wrap(schema, text)

    return replace_code(source, _CHAIN, rewrite)


def _converted(schema: Schema, text: str) -> str:
    return _CONVERSIONS.get(schema.get("format", ""), "{}").format(text) if schema.get("type") == "string" else text


def compile_rule(source: str, schema: Schema, optional_old: bool, is_resource: bool) -> Program:
    """Raises ValueError."""
    from hushkube.api.cel.engine import Program

    return Program(_rewritten(source, schema, optional_old, is_resource, _converted), _VARIABLES)


def check_types(source: str, schema: Schema, optional_old: bool, is_resource: bool, result: str) -> None:
    """Raises ValueError."""
    from hushkube.api.cel.engine import STAND_INS, Program

    def stand_in(field: Schema, text: str) -> str:
        plain = field.get("format") not in (*_CONVERSIONS, "byte")
        return (
            STAND_INS.get(field.get("type", ""), text)
            if plain and not field.get("nullable")
            else _converted(field, text)
        )

    compile_rule(source, schema, optional_old, is_resource).expect(result)
    try:
        Program(_rewritten(source, schema, optional_old, is_resource, stand_in), _VARIABLES).expect(result)
    except ValueError as error:
        # Upstream's checker lets numbers of different types be compared, and this one does not.
        if not re.search(r"applied to '\((u?int|double), (u?int|double)\)'", str(error)):
            raise


def worst_iterations(source: str, schema: Schema, is_resource: bool) -> int:
    """Counts only loops over a chain of fields, and the calls in them that read through one. Raises ValueError."""
    worst = 1
    sizes: list[int] = []  # one size for each bracket that is open
    for found in re.finditer(f"{_CHAIN}(?:(?P<loop>{_LOOP})|(?P<scan>{_SCAN}))?|[()]", code_only(source)):
        if found[0] == ")":
            del sizes[-1:]
            continue
        sizes += [1] * (found[0].count("(") - bool(found["loop"]))
        if found["loop"]:
            looped = _follow(schema, found, is_resource)
            sizes.append(max(looped.get("maxItems", looped.get("maxProperties", _UNBOUNDED)), 1))
            worst = max(worst, math.prod(sizes))
        elif found["scan"] is not None:
            worst = max(worst, min(math.prod(sizes), _MOST_RUN) * _scan_cost(_follow(schema, found, is_resource)))
    return worst


def _scan_cost(schema: Schema) -> int:
    if schema.get("type") == "array":
        return int(schema.get("maxItems", MAX_VALUES))
    if schema is _STRING or schema.get("type") != "string" or "enum" in schema:  # a name, or one of a few words
        return 1
    return int(schema.get("maxLength", _LONGEST_TEXT)) // _CHARACTERS_PER_ITERATION
