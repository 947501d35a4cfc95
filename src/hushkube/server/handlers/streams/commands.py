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


async def run_command(request: ResourceRequest) -> web.StreamResponse:
    query = request.query
    pod = await pod_of(request)
    asked = Exec(
        container_of(request, pod), query.all("command"), *map(query.flag, ("stdin", "stdout", "stderr", "tty"))
    )
    wanted = checked_command(asked, attaching=request.call.subresource == "attach")
    options = {name: value for name, value in msgspec.structs.asdict(wanted).items() if value}
    await admit(request, "PodExecOptions" if wanted.command else "PodAttachOptions", options)
    return await serve_command(request.http, wanted, open_stream(request.hub, pod, wanted))


async def forward_ports(request: ResourceRequest) -> web.StreamResponse:
    pod = await pod_of(request)
    ports = port_numbers(request.query.all("ports"))
    await admit(request, "PodPortForwardOptions", {"ports": ports} if ports else {})
    return await serve_ports(
        request.http, request.call.name, ports, lambda port: open_stream(request.hub, pod, Connect(port))
    )
