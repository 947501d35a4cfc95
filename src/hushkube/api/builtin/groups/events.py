"""Events of the events.k8s.io group. They are stored as core events, but are held to stricter rules."""

from hushkube.api.builtin.conversion import core_event
from hushkube.api.builtin.groups.core.events import REFERENCE_FIELDS, event_faults
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import invalid, required

book = Rulebook("events.v1")

_DEPRECATED = ("deprecatedFirstTimestamp", "deprecatedLastTimestamp", "deprecatedCount", "deprecatedSource")
_FIXED = (
    "reason",
    "action",
    "type",
    "eventTime",
    "related",
    "reportingInstance",
    "involvedObject",
    "message",
    "source",
)


def _check(event: Object, old: Object | None, subresource: str) -> Faults:
    """Upstream names a faulty field as the core group does, except for this one."""
    for fault in _faults(event, old):
        yield fault._replace(field="reportingController") if fault.field == "reportingComponent" else fault


def _faults(event: Object, old: Object | None) -> Faults:
    yield from event_faults(core_event(event))
    if "series" in event and event["series"]["lastObservedTime"] is None:
        yield required("series.lastObservedTime")
    if old is not None:
        counted = ("count", "firstTimestamp", "lastTimestamp", "reportingComponent")
        yield from c.unchanged(core_event(event), core_event(old), *_FIXED, *counted)
        return
    if event["eventTime"] is None:
        yield required("eventTime")
    if event.get("type") not in ("Normal", "Warning"):
        yield invalid("type", event.get("type", ""), "must be Normal or Warning")
    for field in _DEPRECATED:
        if event.get(field):
            yield invalid(field[10].lower() + field[11:], "", "needs to be unset")


_SELECTABLE = ("reason", "reportingController", "type", *(f"regarding.{name}" for name in REFERENCE_FIELDS))
book.fields("EventSeries", count=c.at_least(2))
book.kind("Event", KindRules(check=_check, fields={path: field_reader(path) for path in _SELECTABLE}))
