"""Fields, indexes, membership and sizes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hushkube.api.cel.budget import reserve
from hushkube.api.cel.declarations import KeyedList
from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import Cost, Estimate, by_sizes
from hushkube.api.cel.library.overloads import function, method
from hushkube.api.cel.types import BOOL, BYTES, INT, STRING, A, B, list_of, map_of, optional_of
from hushkube.api.cel.values import NONE, MapWithDefault, Optional, Uint, contains, to_key, type_name

_LIST = list_of(A)
_MAP = map_of(A, B)
_SIZED = (STRING, BYTES, _LIST, _MAP)


def select(holder: Any, field: str) -> Any:
    """A field of an optional value is optional too."""
    if type(holder) is dict or isinstance(holder, Mapping):
        try:
            return holder[field]
        except KeyError:
            pass
    elif type(holder) is Optional:
        return select_optional(holder, field)
    raise EvalError(f"no such key: {field}")


def select_optional(holder: Any, field: str) -> Optional:
    if type(holder) is Optional:
        holder = holder.value
    return Optional(holder[field]) if has_field(holder, field) else NONE


def has_field(holder: Any, field: str) -> bool:
    if type(holder) is Optional:
        holder = holder.value
    return isinstance(holder, Mapping) and (field in holder or type(holder) is MapWithDefault)


def _position(key: Any) -> int:
    if type(key) in (int, Uint) or (type(key) is float and key.is_integer()):
        return int(key)
    raise EvalError(f"unsupported index type '{type_name(key)}' in list")


def index_optional(holder: Any, key: Any) -> Optional:
    if type(holder) is Optional:
        holder = holder.value
    if isinstance(holder, list):
        position = _position(key)
        return Optional(holder[position]) if 0 <= position < len(holder) else NONE
    if isinstance(holder, Mapping) and (to_key(key) in holder or type(holder) is MapWithDefault):
        return Optional(holder[to_key(key)])
    return NONE


def index(holder: Any, key: Any) -> Any:
    found = index_optional(holder, key)
    if type(holder) is Optional:
        return found
    if found.is_present:
        return found.value
    if isinstance(holder, list):
        raise EvalError(f"index out of bounds: {key}")
    to_key(key)  # refuses lists and maps, whose text has no bound
    raise EvalError(f"no such key: {key}")


def _concatenate(left: list[Any], right: list[Any]) -> list[Any]:
    reserve(len(left) + len(right))
    return left.merged(right) if isinstance(left, KeyedList) else left + right


_SEARCH = by_sizes(lambda _, items: items, needs_types=True)
_CONCATENATION = Cost(lambda left, right: Estimate(1, left.size + right.size), lambda *_: 1)

OVERLOADS = (
    *(function("size", [each], INT, len) for each in _SIZED),
    *(method("size", [each], INT, len) for each in _SIZED),
    function("_+_", [_LIST, _LIST], _LIST, _concatenate, _CONCATENATION),
    function("@in", [A, _LIST], BOOL, lambda wanted, items: contains(items, wanted), _SEARCH),
    function("@in", [A, _MAP], BOOL, lambda key, entries: to_key(key) in entries),
    function("_[_]", [_LIST, INT], A, index),
    function("_[_]", [_MAP, A], B, index),
    function("_[_]", [optional_of(_LIST), INT], optional_of(A), index),
    function("_[_]", [optional_of(_MAP), A], optional_of(B), index),
    function("_[?_]", [_LIST, INT], optional_of(A), index_optional),
    function("_[?_]", [_MAP, A], optional_of(B), index_optional),
    function("_[?_]", [optional_of(_LIST), INT], optional_of(A), index_optional),
    function("_[?_]", [optional_of(_MAP), A], optional_of(B), index_optional),
)
