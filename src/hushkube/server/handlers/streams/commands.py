"""`exec`, `attach` and `portforward`."""

import msgspec
from aiohttp import web

from hushkube.link.messages import Connect, Exec
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.handlers.streams.nodes import open_stream
from hushkube.server.handlers.streams.pods import admit, container_of, pod_of
from hushkube.streams.commands import serve_command
from hushkube.streams.kubelet import checked_command
from hushkube.streams.ports import port_numbers, serve_ports


async def run_command(exchange: ResourceRequest) -> web.StreamResponse:
    query = exchange.query
    pod = await pod_of(exchange)
    asked = Exec(
        container_of(exchange, pod), query.all("command"), *map(query.flag, ("stdin", "stdout", "stderr", "tty"))
    )
    wanted = checked_command(asked, attaching=exchange.call.subresource == "attach")
    options = {name: value for name, value in msgspec.structs.asdict(wanted).items() if value}
    await admit(exchange, "PodExecOptions" if wanted.command else "PodAttachOptions", options)
    return await serve_command(exchange.request, wanted, open_stream(exchange.hub, pod, wanted))


async def forward_ports(exchange: ResourceRequest) -> web.StreamResponse:
    pod = await pod_of(exchange)
    ports = port_numbers(exchange.query.all("ports"))
    await admit(exchange, "PodPortForwardOptions", {"ports": ports} if ports else {})
    return await serve_ports(
        exchange.request, exchange.call.name, ports, lambda port: open_stream(exchange.hub, pod, Connect(port))
    )
