"""What to show beside a failed test."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from hushkube.api import kinds
from hushkube.api.objects import Object, has_condition, is_deleting, key_of
from hushkube.api.wellknown import TESTING_PATH
from hushkube.base.terminal import printable
from hushkube.client.blocking import BlockingClient
from hushkube.client.diagnosis import event_time, verdict
from hushkube.client.resources import custom_kinds
from hushkube.server.testing.entries import Change, Request
from hushkube.testing.recording import Recording

MAX_LINES = 20
"""In each section."""
MAX_STATUS = 300


def diagnose(client: BlockingClient) -> str:
    """It reads the objects as they are stored, so that a conversion webhook that is down does not hide them."""
    stored: dict[str, list[Object]] = {}
    with Recording(client, objects=True) as recording:
        current = {
            (each.resource, each.namespace, each.name): each for each in recording.take() if isinstance(each, Change)
        }
    for change in current.values():
        if change.object is not None:
            stored.setdefault(change.resource, []).append(change.object)
    inspection = client.request("POST", TESTING_PATH + "inspect", {})
    events = stored.get(kinds.EVENTS.resource, [])
    events.sort(key=lambda event: (event_time(event), int(event["metadata"]["resourceVersion"])))
    recent = events[-MAX_LINES:]
    custom = [obj for resource in {kind.resource for kind in custom_kinds(client)} for obj in stored.get(resource, ())]
    held = [obj for some in stored.values() for obj in some if is_deleting(obj) and obj["metadata"].get("finalizers")]
    refusals = msgspec.convert(inspection["refusals"], list[Request])
    lines = [
        *_pods(stored, events, inspection["now"]),
        *_section("Custom objects", sorted(map(_custom_line, custom))),
        *_section("Deleted, but held by finalizers", sorted(map(_held_line, held))),
        *_section("Latest refused requests", _counted([f"{each.client}: {each}" for each in refusals])),
        *_section("Latest failed webhook calls", _counted(inspection["webhookFailures"])),
        f"Recent events: {len(recent)} of {len(events)}",
        *map(_event_line, recent),
    ]
    return "\n".join(map(printable, lines))


def _pods(stored: dict[str, list[Object]], events: Sequence[Object], now: float) -> Iterator[str]:
    pods = stored.get(kinds.PODS.resource, [])
    nodes = {node["metadata"]["name"]: node for node in stored.get(kinds.NODES.resource, ())}
    claims = {key_of(claim): claim for claim in stored.get(kinds.RESOURCE_CLAIMS.resource, ())}
    unready = [pod for pod in pods if not has_condition(pod, "Ready") and pod["status"].get("phase") != "Succeeded"]
    yield f"Pods that are not ready: {len(unready)} of {len(pods)}"
    for pod in sorted(unready, key=key_of)[:MAX_LINES]:
        own = [event for event in events if event["involvedObject"].get("uid") == pod["metadata"]["uid"]]
        why = verdict(pod, own, nodes.get(pod["spec"].get("nodeName")), now, lambda *key: claims.get(key))
        yield f"  {'/'.join(key_of(pod))}: {why}"


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield f"{title}: {len(lines)}"
        yield from (f"  {line}" for line in lines[:MAX_LINES])


def _counted(lines: Sequence[str]) -> list[str]:
    return [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(lines).items()]


def _named(obj: Object) -> str:
    return f"{obj.get('kind', '')} {'/'.join(filter(None, key_of(obj)))}"


def _custom_line(obj: Object) -> str:
    status = json.dumps(obj["status"], ensure_ascii=False) if obj.get("status") else "none"
    if len(status) > MAX_STATUS:
        status = status[:MAX_STATUS] + "..."
    return f"{_named(obj)}, generation {obj['metadata'].get('generation')}, status: {status}"


def _held_line(obj: Object) -> str:
    return f"{_named(obj)}: {', '.join(obj['metadata']['finalizers'])}"


def _event_line(event: Object) -> str:
    about = event["involvedObject"]
    when = time.strftime("%H:%M:%S", time.localtime(event_time(event)))
    subject = f"{about.get('kind', '')} {event['metadata']['namespace']}/{about.get('name', '')}"
    return f"  {when} {event.get('type', '')} {event.get('reason', '')} {subject}: {event.get('message', '')}"
