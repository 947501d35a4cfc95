"""The standing FlowSchemas and priority levels, and which requests a FlowSchema's rules match."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object

AUTOUPDATE = "apf.kubernetes.io/autoupdate-spec"
EXEMPT = "exempt"
CATCH_ALL = "catch-all"


@cache
def standing(kind: Kind[Any]) -> Mapping[str, Object]:
    """By name. Each has a fixed UID, so that an answer can name it before it is stored."""
    file = Path(__file__).parents[1] / "generated" / "flow_control.json"
    return {obj["metadata"]["name"]: obj for obj in msgspec.json.decode(file.read_bytes()) if obj["kind"] == kind.name}


def has_subject(rule: Object, user: str, groups: Collection[str]) -> bool:
    for subject in rule["subjects"]:
        match subject:
            case {"kind": "User", "user": {"name": name}} if name in ("*", user):
                return True
            case {"kind": "Group", "group": {"name": name}} if name == "*" or name in groups:
                return True
            case {"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}}:
                prefix = f"system:serviceaccount:{namespace}:"
                if user == prefix + name or (name == "*" and user.startswith(prefix)):
                    return True
    return False


def covers_resource(rule: Object, verb: str, group: str, resource: str, namespace: str) -> bool:
    """`resource` is a plural with any subresource."""
    for each in rule.get("resourceRules", ()):
        in_scope = _has(each, "namespaces", namespace) if namespace else each.get("clusterScope")
        if (
            in_scope
            and _has(each, "verbs", verb)
            and _has(each, "apiGroups", group)
            and _has(each, "resources", resource)
        ):
            return True
    return False


def covers_path(rule: Object, verb: str, path: str) -> bool:
    for each in rule.get("nonResourceRules", ()):
        for url in each.get("nonResourceURLs", ()) if _has(each, "verbs", verb) else ():
            if url in ("*", path) or path.startswith(url.removesuffix("*").removesuffix("/") + "/"):
                return True
    return False


def _has(rule: Object, field: str, value: str) -> bool:
    values = rule.get(field, ())
    return "*" in values or value in values
