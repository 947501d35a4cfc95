"""Events of the core group."""

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import invalid, required
from hushkube.api.values import names
from hushkube.api.wellknown import SYSTEM_NAMESPACE

book = Rulebook("core.v1")

REFERENCE_FIELDS = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")


@book.check("Event")
def event_faults(event: Object) -> Faults:
    """An event with an `eventTime` is of the newer form, which must say who reports what."""
    namespace = event["metadata"].get("namespace")
    involved_namespace = event["involvedObject"].get("namespace", "")
    if event["eventTime"] is None:
        if namespace != (involved_namespace or "default"):
            yield invalid("involvedObject.namespace", involved_namespace, "does not match event.namespace")
        return
    if not involved_namespace and namespace not in ("default", SYSTEM_NAMESPACE):
        yield invalid("involvedObject.namespace", involved_namespace, "does not match event.namespace")
    for field in ("reportingComponent", "reportingInstance", "action", "reason"):
        if not event.get(field):
            yield required(field)
    yield from c.under("reportingComponent", c.qualified_name(event["reportingComponent"]))
    for field, limit in (("reportingInstance", 128), ("action", 128), ("reason", 128), ("message", 1024)):
        if len(event.get(field, "").encode()) > limit:
            yield invalid(field, "", f"can have at most {limit} characters")


_SELECTABLE = ("reason", "reportingComponent", "type", *(f"involvedObject.{name}" for name in REFERENCE_FIELDS))
book.kind(
    "Event",
    KindRules(
        name=names.path_segment,
        fields={
            "source": lambda event: event["source"].get("component") or event["reportingComponent"],
            **{path: field_reader(path) for path in _SELECTABLE},
        },
    ),
)
