"""Naming, reading and waiting for objects."""

from __future__ import annotations

import inspect
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from hushkube.api.kinds import EVENTS, Kind
from hushkube.api.objects import Object, dig, has_condition, key_of, revision_of, with_metadata
from hushkube.api.status import Expired, NotFound, Unavailable
from hushkube.base.errors import no_such
from hushkube.client.blocking import BlockingClient
from hushkube.client.diagnosis import event_time
from hushkube.client.resources import find_kind
from hushkube.testing.alarm import Alarm
from hushkube.testing.errors import ClusterError, WaitTimeout

Until = str | Callable[[Any], object] | None

MAX_SHOWN = 6000
"""A failed wait shows this many characters of the last state."""
WATCH_SECONDS = 3600


class Reference(NamedTuple):
    """`KIND/NAME`, or `KIND` for all of a kind."""

    kind: Kind[Any]
    namespace: str
    name: str

    @classmethod
    def parse(cls, client: BlockingClient, text: str, namespace: str) -> Reference:
        word, slash, name = text.partition("/")
        if slash and not name:
            raise ClusterError(f"there is no name after the slash in {text!r}")
        kind = find_kind(client, word)
        return cls(kind, namespace if kind.namespaced else "", name)

    def path(self, *, named: bool) -> str:
        if named and not self.name:
            raise ClusterError(f"give one object as KIND/NAME, as in {self.kind.singular}/example")
        if named and self.kind.namespaced and not self.namespace:
            raise ClusterError(f"give the namespace of {self.kind.singular}/{self.name}")
        return self.kind.path(quote(self.namespace, safe=""), quote(self.name, safe="") if named else "")


def listing(client: BlockingClient, reference: Reference, query: Mapping[str, str]) -> tuple[list[dict[str, Any]], str]:
    answer = client.request("GET", reference.path(named=False), query=query)
    kind = reference.kind
    items = [{"apiVersion": kind.api_version, "kind": kind.name, **item} for item in answer["items"]]
    return items, answer["metadata"]["resourceVersion"]


def absence(client: BlockingClient, reference: Reference) -> str:
    """The message for an object that does not exist."""
    names = [obj["metadata"]["name"] for obj in listing(client, reference, {})[0]]
    where = f"in namespace {reference.namespace}, " if reference.namespace else ""
    return where + no_such(reference.kind.singular, reference.name, names)


def events_about(client: BlockingClient, reference: Reference) -> list[dict[str, Any]]:
    """Oldest first. Events about an object that has no namespace are kept in any."""
    terms = [f"involvedObject.kind={reference.kind.name}"]
    if reference.name:
        terms.append(f"involvedObject.name={reference.name}")
    return events_in(client, reference.namespace, ",".join(terms))


def events_in(client: BlockingClient, namespace: str, fields: str = "") -> list[dict[str, Any]]:
    events = listing(client, Reference(EVENTS, namespace, ""), {"fieldSelector": fields})[0]
    return sorted(events, key=lambda event: (event_time(event), revision_of(event)))


def logs(client: BlockingClient, pod: Reference, container: str, *, previous: bool) -> str:
    query = {"container": container, "previous": str(previous)}
    try:
        with client.open("GET", pod.path(named=True) + "/log", query=query) as (_, response):
            return response.read().decode(errors="replace")
    except NotFound:
        raise NotFound(absence(client, pod)) from None


def wait(
    client: BlockingClient,
    reference: Reference,
    until: Until,
    labels: str,
    gone: bool,
    timeout: float,
    alarm: Alarm | None = None,
) -> Any:
    __tracebackhide__ = True
    query = {"labelSelector": labels, "fieldSelector": f"metadata.name={reference.name}" if reference.name else ""}
    found: list[dict[str, Any]] = []
    why = ""
    for found in _states(client, reference, query, time.monotonic() + timeout, alarm or Alarm()):
        subject = next(iter(found), None) if reference.name else found
        try:
            if gone and not found:
                return None
            if not gone and subject is not None and _holds(until, subject):
                return subject
            why = ""
        except LookupError as error:  # a field that is not there yet
            why = f" The function raised {error!r}."
    what = "/".join(filter(None, (reference.kind.plural, reference.name)))
    if labels:
        what += f" with the labels {labels}"
    state = _shown(found) if found or not reference.name else absence(client, reference)
    raise WaitTimeout(f"waited {timeout:g} s for {what} {_expectation(until, gone)}.{why} Last state:\n{state}")


def _states(
    client: BlockingClient, reference: Reference, query: Mapping[str, str], deadline: float, alarm: Alarm
) -> Iterator[list[dict[str, Any]]]:
    """The objects as they are now, and again after each change."""
    while True:
        alarm.check()
        items, revision = listing(client, reference, query)
        objects = {key_of(obj): obj for obj in items}
        yield items
        resumed = {**query, "resourceVersion": revision}
        left = min(deadline - time.monotonic(), WATCH_SECONDS)
        try:
            for event in client.watch(reference.path(named=False), resumed, left, alarm.guarding) if left > 0 else ():
                if event["type"] == "DELETED":
                    objects.pop(key_of(event["object"]), None)
                else:
                    objects[key_of(event["object"])] = event["object"]
                yield [objects[key] for key in sorted(objects)]
        except (Expired, NotFound):
            pass  # the test has compacted the log, or deleted the definition
        except Unavailable:
            alarm.check()
            raise
        if time.monotonic() >= deadline:
            return


def _holds(until: Until, subject: Any) -> object:
    if callable(until):
        answer = until(subject)
        if inspect.iscoroutine(answer):  # which would count as true
            answer.close()
            raise TypeError("`until` must be a plain function, not an async one")
        return answer
    objects = subject if isinstance(subject, list) else [subject]
    return objects and (until is None or all(_is_in_state(obj, until) for obj in objects))


def _is_in_state(obj: Object, word: str) -> bool:
    name, _, value = word.partition("=")
    condition: Object = next((c for c in dig(obj, "status", "conditions") or () if c.get("type") == name), {})
    # A condition that was worked out for an earlier spec says nothing of this one.
    observed = condition.get("observedGeneration", dig(obj, "status", "observedGeneration"))
    current = observed is None or observed >= obj["metadata"].get("generation", 0)
    return dig(obj, "status", "phase") == word or (current and has_condition(obj, name, value or "True"))


def _expectation(until: Until, gone: bool) -> str:
    if gone or until is None:
        return "to be gone" if gone else "to exist"
    if isinstance(until, str):
        return f"to be {until}"
    code = getattr(until, "__code__", None)
    place = f" ({os.path.basename(code.co_filename)}:{code.co_firstlineno})" if code else ""
    return f"to satisfy {getattr(until, '__name__', until)}{place}"


def _shown(objects: Sequence[Object]) -> str:
    brief = [with_metadata(obj, managedFields=None) for obj in objects]
    # Status comes first, since it is usually what a wait is about and the text may be cut.
    ordered = [{"name": key_of(obj)[1], "status": obj.get("status"), **obj} for obj in brief]
    text = json.dumps(ordered[0] if len(ordered) == 1 else ordered, indent=2)
    return text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}\n... ({len(objects)} objects in all)"
