"""Users' regular expressions. RE2 is upstream's dialect, and matches in linear time."""

from functools import lru_cache
from typing import Any

from hushkube.api.libraries import MissingLibrary

MAX_LENGTH = 16 * 1024


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    """Raises ValueError."""
    try:
        import re2
    except ImportError:
        raise MissingLibrary("regular expressions", "google-re2") from None

    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"a pattern may not be longer than {MAX_LENGTH} characters")
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2 << 20
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0]
        raise ValueError(why.decode(errors="replace") if isinstance(why, bytes) else why) from None
