"""`hushkube why`."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from hushkube.base.errors import FatalError, no_such
from hushkube.base.terminal import printable
from hushkube.cli.connect import connected
from hushkube.cli.options import kubeconfig_option, namespace_option

if TYPE_CHECKING:
    from hushkube.client.blocking import BlockingClient
    from hushkube.client.diagnosis import GetClaim

_UNSEEN_NODE = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
"""For a user who may not read nodes: the node is not blamed."""


@click.command(short_help="Tell a pod's story, and what it is waiting for.")
@click.argument("pod")
@namespace_option
@kubeconfig_option
def command(pod: str, namespace: str | None, kubeconfigs: tuple[Path, ...]) -> None:
    """Print the timeline of POD and, in plain words, what it is waiting for. This works on any Kubernetes."""
    from hushkube.client.diagnosis import timeline, verdict
    from hushkube.client.simulation_notes import simulation_notes

    name = pod.removeprefix("pods/").removeprefix("pod/")
    with connected(*kubeconfigs) as client:
        namespace = namespace or client.credentials.namespace
        root = f"/api/v1/namespaces/{quote(namespace, safe='')}"
        found = _get(client, f"{root}/pods/{quote(name, safe='')}") if name else None
        about = f"uid={found['metadata']['uid']}" if found else f"name={_escaped(name)}"
        events = client.request(
            "GET", f"{root}/events", query={"fieldSelector": f"involvedObject.kind=Pod,involvedObject.{about}"}
        )["items"]
        if found is None and not events:
            names = [
                other["metadata"]["name"]
                for other in client.request("GET", f"{root}/pods", query={"limit": "5000"})["items"]
            ]
            raise FatalError(f"in namespace {namespace}, {no_such('pod', name, names)}")
        node = found and found["spec"].get("nodeName") and _node(client, found["spec"]["nodeName"])
        get_claim = _claims(client, found) if found else None
        notes = simulation_notes(client, found, node or None) if found else []
    click.secho(printable(f"Pod {namespace}/{name}"), bold=True)
    moments = timeline(found, events)
    for at, text, warning in moments:
        when = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(at))} {f'+{at - moments[0].at:.0f}s':>7}"
        click.echo(f"  {click.style(when, dim=True)}  {click.style(printable(text), fg='yellow' if warning else None)}")
    click.secho(
        printable(verdict(found, events, node or None, time.time(), get_claim)) if found else "It has been deleted.",
        bold=True,
    )
    for note in notes:
        click.echo(printable(note))


def _get(client: BlockingClient, path: str) -> Any:
    from hushkube.api.status import NotFound

    with suppress(NotFound):
        return client.request("GET", path)
    return None


def _node(client: BlockingClient, name: str) -> Any:
    from hushkube.api.status import Forbidden

    with suppress(Forbidden):
        return _get(client, f"/api/v1/nodes/{quote(name, safe='')}")
    return _UNSEEN_NODE


def _claims(client: BlockingClient, pod: Any) -> GetClaim | None:
    """None for a user who may not read ResourceClaims."""
    from hushkube.api.kinds import RESOURCE_CLAIMS
    from hushkube.api.semantics.device_claims import by_resource_claim
    from hushkube.api.status import Forbidden

    with suppress(Forbidden):
        claims = {key: _get(client, RESOURCE_CLAIMS.path(*key)) for key in by_resource_claim(pod)}
        return lambda *key: claims.get(key)
    return None


def _escaped(value: str) -> str:
    """For a field selector."""
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
