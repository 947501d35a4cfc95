"""The parts of metadata that the URL and the server decide."""

from __future__ import annotations

from hushkube.api.objects import Object, with_metadata
from hushkube.api.status import BadRequest, Conflict, Invalid, Undecodable, invalid
from hushkube.api.strategy import Conformed
from hushkube.registry.call import Call
from hushkube.registry.traits import traits_of

_SERVERS_OWN = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink")
_SYSTEM_FIELDS = (*_SERVERS_OWN, "generation", "resourceVersion")


def check_type(call: Call, body: object) -> None:
    """A body may leave out its `apiVersion` and `kind`, but not contradict the URL."""
    if not isinstance(body, dict):
        raise BadRequest(f"the body must be a {call.kind.name} object, not {type(body).__name__}")
    kind = call.kind
    given = body.get("kind") or kind.name
    if given != kind.name:
        raise Undecodable(f'{given} in version "{kind.version}" cannot be handled as a {kind.name}')
    given = body.get("apiVersion") or kind.api_version
    if given != kind.api_version:
        raise BadRequest(
            f"the API version in the data ({given}) does not match the expected API version ({kind.api_version})"
        )


def fit_to_url(call: Call, conformed: Conformed) -> Object:
    """The object of a request, placed where the URL says."""
    obj, unknown = conformed
    if unknown:
        call.note_faults(*(f'unknown field "{path}"' for path in unknown))
    owners = obj["metadata"].get("ownerReferences", ())
    if len(owners) > 1:
        distinct = list({tuple(sorted(owner.items())): owner for owner in owners}.values())
        if len(distinct) < len(owners):
            call.warn(".metadata.ownerReferences contains duplicate entries; each is kept once")
            obj = with_metadata(obj, ownerReferences=distinct)
    metadata = obj["metadata"]
    if call.name and metadata.get("name") != call.name:
        name = metadata.get("name", "")
        raise BadRequest(f"the name of the object ({name}) does not match the name on the URL ({call.name})")
    if metadata.get("namespace", "") == call.namespace:
        return obj
    if call.kind.namespaced and metadata.get("namespace"):
        raise BadRequest("the namespace of the provided object does not match the namespace sent on the request")
    return with_metadata(obj, namespace=call.namespace or None)


def without_system_fields(obj: Object) -> Object:
    """Without the fields that only the server sets."""
    return obj if obj["metadata"].keys().isdisjoint(_SERVERS_OWN) else with_metadata(obj, **dict.fromkeys(_SERVERS_OWN))


def check_uid(call: Call, wanted: str | None, current: Object) -> None:
    uid = current["metadata"]["uid"]
    if wanted and wanted != uid:
        raise Conflict.of(
            call.kind, call.name, f"Precondition failed: UID in precondition: {wanted}, UID in object meta: {uid}"
        )


def check_no_revision(new: Object) -> None:
    """For an object that is about to be stored for the first time. Zero, or what is no number, counts as none."""
    given = new["metadata"].get("resourceVersion", "")
    if given.isascii() and given.isdigit() and given.strip("0"):
        raise BadRequest("resourceVersion should not be set on objects to be created")


def check_revision(call: Call, new: Object, old: Object) -> None:
    wanted = new["metadata"].get("resourceVersion", "0")
    if wanted == old["metadata"]["resourceVersion"]:
        return
    if not (wanted.isascii() and wanted.isdigit()):
        raise Invalid.of(call.kind, call.name, [invalid("metadata.resourceVersion", wanted, "must be a number")])
    if wanted != "0":
        raise Conflict.stale(call.kind, call.name)
    if traits_of(call.kind).needs_revision:
        raise Invalid.of(
            call.kind, call.name, [invalid("metadata.resourceVersion", 0, "must be specified for an update")]
        )


def keep_system_fields(new: Object, old: Object) -> Object:
    """Keep what an update cannot change. A changed uid or grace period is left for validation to refuse."""
    ours = new["metadata"]
    theirs = old["metadata"]
    if ours is theirs:
        return new
    if [*map(ours.get, _SYSTEM_FIELDS)] == [*map(theirs.get, _SYSTEM_FIELDS)]:
        return new
    kept = {name: theirs.get(name) for name in ("creationTimestamp", "generation", "resourceVersion", "selfLink")}
    kept |= {
        name: theirs[name] for name in ("uid", "deletionGracePeriodSeconds") if name in theirs and name not in ours
    }
    if "deletionTimestamp" in theirs:
        kept["deletionTimestamp"] = theirs["deletionTimestamp"]
    return new if all(ours.get(name) == value for name, value in kept.items()) else with_metadata(new, **kept)
