"""Users' regular expressions. RE2 is upstream's dialect, and matches in linear time."""

import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from hushkube.api.values.missing_library import MissingLibrary

MAX_LENGTH = 16 * 1024
ALLOWANCES = (2 << 20, 16 << 20, 64 << 20)
"""The memory that a pattern may take, tried in turn. RE2 compiles a Unicode class anew for each counted repeat."""
KEPT_ALLOWANCE = 512 << 20
"""Of all patterns that are kept compiled. Most use a small part of theirs."""


class _Compiled(NamedTuple):
    regexp: Any
    allowance: int


_kept: OrderedDict[str, _Compiled] = OrderedDict()
_kept_lock = threading.Lock()  # a lengthy validation runs in a thread


def compile_pattern(pattern: str) -> Any:
    """Raises ValueError."""
    with _kept_lock:
        if pattern in _kept:
            _kept.move_to_end(pattern)
        else:
            _kept[pattern] = _compile(pattern)
            while sum(each.allowance for each in _kept.values()) > KEPT_ALLOWANCE:
                _kept.popitem(last=False)
        return _kept[pattern].regexp


def load_re2() -> Any:
    """The library. Raises MissingLibrary."""
    try:
        import re2
    except ImportError:
        raise MissingLibrary("regular expressions", "google-re2") from None
    return re2


def reason_of(error: Exception) -> str:
    """Why RE2 has refused a pattern."""
    reason: bytes | str = error.args[0]
    return reason.decode(errors="replace") if isinstance(reason, bytes) else reason


def _compile(pattern: str) -> _Compiled:
    re2 = load_re2()
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"a pattern may not be longer than {MAX_LENGTH} characters")
    for allowance in ALLOWANCES:
        options = re2.Options()
        options.log_errors = False
        options.max_mem = allowance
        try:
            return _Compiled(re2.compile(pattern, options), allowance)
        except re2.error as error:
            why = reason_of(error)
        finally:
            re2.purge()  # the library keeps patterns too, by their number alone
        if "too large" not in why:
            break
    raise ValueError(why)
