"""The operators and functions that expressions may use."""

from hushkube.api.cel.library import (
    addresses,
    authorization,
    containers,
    conversions,
    formatting,
    lists,
    messages,
    named_formats,
    operators,
    optionals,
    quantities,
    strings,
    times,
    urls,
    versions,
)
from hushkube.api.cel.library.overloads import Library

_NEW = (
    *operators.OVERLOADS,
    *containers.OVERLOADS,
    *conversions.OVERLOADS,
    *times.OVERLOADS,
    *optionals.OVERLOADS,
    *strings.OVERLOADS,
    *formatting.OVERLOADS,
    *lists.OVERLOADS,
    *urls.OVERLOADS,
    *addresses.OVERLOADS,
    *quantities.OVERLOADS,
    *versions.OVERLOADS,
    *named_formats.OVERLOADS,
    *authorization.OVERLOADS,
)
_RELEASED = (
    *strings.RELEASED,
    *formatting.RELEASED,
    *quantities.RELEASED,
    *named_formats.RELEASED,
    *messages.RELEASED,
    *lists.RELEASED,
)

FOR_NEW = Library(_NEW)
"""Kubernetes 1.34 lets a new expression use only what 1.33 has, so that a cluster can be rolled back."""
FOR_STORED = Library((*_NEW, *lists.FOR_STORED))
FOR_UNCHECKED = Library((*_RELEASED, *_NEW, *lists.FOR_STORED))
"""With what an earlier release of hushkube offered and Kubernetes does not."""
