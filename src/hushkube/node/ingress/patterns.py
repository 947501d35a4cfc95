"""Rules' paths as regular expressions. They are matched on the server's event loop, so they must be small.

RE2's time is linear in the text, but also grows with the program's size times its number of groups.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from hushkube.api.values.regex import load_re2, reason_of

MAX_BYTES = 1024
MAX_GROUPS = 16
MAX_INSTRUCTIONS = 1000
MEMORY = 256 << 10
"""For each pattern. It also makes RE2 give up early on a large one."""
KEPT = 1024


def pattern_of(path: str) -> Any:
    """It matches bytes, and ignores case. Raises ValueError."""
    source = path.encode()
    if len(source) > MAX_BYTES:
        raise ValueError(f"it has over {MAX_BYTES} bytes")
    pattern = _pattern_or_fault(source)
    if isinstance(pattern, str):
        raise ValueError(pattern)
    return pattern


@lru_cache(KEPT)
def _pattern_or_fault(source: bytes) -> Any:
    re2 = load_re2()
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = False
    options.log_errors = False
    options.max_mem = MEMORY
    try:
        pattern = re2.compile(source, options)
    except re2.error as error:
        return f"RE2 refuses it: {reason_of(error)}"
    if pattern.groups > MAX_GROUPS:
        return f"it has over {MAX_GROUPS} groups that capture"
    if pattern.programsize > MAX_INSTRUCTIONS:
        return f"it takes over {MAX_INSTRUCTIONS} of RE2's instructions"
    return pattern
