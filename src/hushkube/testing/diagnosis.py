"""What to show beside a failed test."""

import time

from hushkube.api.kinds import EVENTS, NODES, PODS
from hushkube.api.objects import Object, has_condition, key_of
from hushkube.base.terminal import printable
from hushkube.client.blocking import BlockingClient
from hushkube.client.diagnosis import event_time, verdict

MAX_EVENTS = 20
MAX_PODS = 20


def diagnose(client: BlockingClient) -> str:
    events = client.request("GET", EVENTS.path())["items"]
    pods = client.request("GET", PODS.path())["items"]
    nodes = client.request("GET", NODES.path())["items"]
    nodes_by_name = {node["metadata"]["name"]: node for node in nodes}
    unready = [pod for pod in pods if not has_condition(pod, "Ready") and pod["status"].get("phase") != "Succeeded"]

    def explained(pod: Object) -> str:
        own = [event for event in events if event["involvedObject"].get("uid") == pod["metadata"]["uid"]]
        node = nodes_by_name.get(pod["spec"].get("nodeName"))
        return f"  {'/'.join(key_of(pod))}: {verdict(pod, own, node, time.time())}"

    events.sort(key=lambda event: (event_time(event), int(event["metadata"]["resourceVersion"])))
    recent = events[-MAX_EVENTS:]
    lines = [f"Pods that are not ready: {len(unready)} of {len(pods)}", *map(explained, unready[:MAX_PODS])]
    return "\n".join(map(printable, (*lines, f"Recent events: {len(recent)} of {len(events)}", *map(_line, recent))))


def _line(event: Object) -> str:
    about = event["involvedObject"]
    when = time.strftime("%H:%M:%S", time.localtime(event_time(event)))
    subject = f"{about.get('kind', '')} {event['metadata']['namespace']}/{about.get('name', '')}"
    return f"  {when} {event.get('type', '')} {event.get('reason', '')} {subject}: {event.get('message', '')}"
