"""The refusal of an apply that would change what others own."""

import json
from collections.abc import Sequence
from itertools import groupby, islice

from hushkube.api.managedfields.sets import Tree, intersection, paths
from hushkube.api.objects import Object
from hushkube.api.status import MAX_CAUSES, Conflict


def contested(entries: Sequence[Object], written: Tree | None) -> list[Object]:
    """The entries that own some of the written fields, each cut down to those."""
    cut = ({**entry, "fieldsV1": intersection(entry["fieldsV1"], written)} for entry in entries)
    return [entry for entry in cut if entry["fieldsV1"] is not None]


def refuse_conflicts(contested_entries: Sequence[Object]) -> None:
    found = ((_owner(entry), path) for entry in contested_entries for path in paths(entry["fieldsV1"]))
    conflicts = sorted(islice(found, MAX_CAUSES))
    if not conflicts:
        return
    # kubectl and helm show this text, and people search for it.
    if len(conflicts) == 1:
        message = "Apply failed with 1 conflict: conflict with {}: {}".format(*conflicts[0])
    else:
        groups = groupby(conflicts, key=lambda conflict: conflict[0])
        parts = (f"conflicts with {owner}:" + "".join(f"\n- {path}" for _, path in group) for owner, group in groups)
        message = f"Apply failed with {len(conflicts)} conflicts: " + "\n".join(parts)
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {owner}", "field": path}
        for owner, path in conflicts
    ]
    raise Conflict(message, {"causes": causes})


def _owner(entry: Object) -> str:
    text = json.dumps(entry.get("manager", ""), ensure_ascii=False)
    if "subresource" in entry:
        text += f' with subresource "{entry["subresource"]}"'
    return f"{text} using {entry['apiVersion']}" if entry["operation"] == "Update" else text
