"""A request as webhooks and policies are shown it."""

from __future__ import annotations

from typing import Any

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.auth.identity import User, account_groups, split_account_name
from hushkube.registry.call import Attributes, Call
from hushkube.registry.versions import Versions


async def shown_as(versions: Versions, kind: Kind[Any], call: Call, subject: Object | None) -> Object | None:
    """In the version that was asked for. A body of another kind, such as a Scale, stays as it is."""
    if subject is None or subject["kind"] != call.kind.name:
        return subject
    return (await versions.convert([subject], call.kind, kind))[0]


def admission_request(
    kind: Kind[Any], attributes: Attributes, obj: Object | None, new: Object | None, old: Object | None
) -> Object:
    """Without a `uid`. `new` and `old` are `obj` and the stored object, shown as `kind`."""
    call = attributes.call
    options = {**(attributes.options or call.options or {}), **({"dryRun": ["All"]} if call.dry_run else {})}
    options |= {"kind": f"{attributes.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
    namespace = call.namespace or (call.name if call.kind.resource == "namespaces" else "")
    optional = {
        "subResource": call.subresource,
        "requestSubResource": call.subresource,
        "name": call.name,
        "namespace": namespace,
    }
    return {
        "kind": _type_of(new or old or {}),
        "resource": {"group": kind.group, "version": kind.version, "resource": kind.plural},
        "requestKind": _type_of(obj or attributes.old or {}),
        "requestResource": {"group": call.kind.group, "version": call.kind.version, "resource": call.kind.plural},
        **{name: value for name, value in optional.items() if value},
        "operation": attributes.operation,
        "userInfo": _shown_user(call).info(),
        "object": new,
        "oldObject": old,
        "dryRun": call.dry_run,
        "options": None if attributes.operation == "CONNECT" else options,
    }


def _type_of(subject: Object) -> Object:
    group, _, version = subject["apiVersion"].rpartition("/")
    return {"group": group, "version": version, "kind": subject["kind"]}


def _shown_user(call: Call) -> User:
    """Our controllers have every right. Upstream's are plain service accounts, and policies go by their groups."""
    account = split_account_name(call.user.name) if call.in_process else None
    return call.user._replace(groups=account_groups(account[0])) if account else call.user
