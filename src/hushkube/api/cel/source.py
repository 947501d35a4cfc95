"""Finding things in the text of an expression, without being misled by its strings and comments."""

import re
from collections.abc import Callable

_NOT_CODE = re.compile(
    r'''(?s)//[^\n]*|(?<!\w)[rR](?:""".*?"""|\'\'\'.*?\'\'\'|"[^"]*"|'[^']*')'''
    r'''|"""(?:\\.|[^\\])*?"""|\'\'\'(?:\\.|[^\\])*?\'\'\'|"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+\''''
)


def code_only(source: str) -> str:
    """The source with its strings and comments blanked out, and everything else in its place."""
    return _NOT_CODE.sub(lambda found: "#" * len(found[0]), source)


def replace_code(source: str, pattern: str, replacement: Callable[[re.Match[str]], str]) -> str:
    parts = []
    position = 0
    for found in re.finditer(pattern, code_only(source)):
        parts += [source[position : found.start()], replacement(found)]
        position = found.end()
    return "".join(parts) + source[position:]
