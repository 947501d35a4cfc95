"""What hushkube stores but does not act on, where upstream would. A write that sets it is warned."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hushkube.api import kinds
from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, dig


class IgnoredField(NamedTuple):
    """A field that is stored and has no effect, with the explanation for the warning."""

    path: str
    """Dotted. `spec` stands for the object as a whole."""
    effect: str
    default: object = None

    def value_in(self, obj: Object) -> object:
        return dig(obj, *self.path.split("."))


_NOT_MOUNTED = "hushkube mounts only hostPath and local volumes"

IGNORED_FIELDS: Mapping[Kind[Any], Sequence[IgnoredField]] = {
    kinds.PERSISTENT_VOLUMES: (
        IgnoredField("spec.csi", _NOT_MOUNTED),
        IgnoredField("spec.nfs", _NOT_MOUNTED),
        IgnoredField("spec.iscsi", _NOT_MOUNTED),
        IgnoredField("spec.fc", _NOT_MOUNTED),
        IgnoredField("spec.mountOptions", "hushkube passes on no mount options"),
    ),
}


def ignored_field_warnings(kind: Kind[Any], new: Object, old: Object | None) -> list[str]:
    """Only for what this write sets or changes."""
    warnings = []
    for ignored in IGNORED_FIELDS.get(kind.stored_as or kind, ()):
        value = ignored.value_in(new)
        if value not in (None, ignored.default) and (old is None or value != ignored.value_in(old)):
            what = kind.name if ignored.path == "spec" else ignored.path
            warnings.append(f"{what} is stored but has no effect: {ignored.effect}")
    return warnings
