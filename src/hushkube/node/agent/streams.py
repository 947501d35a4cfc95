"""The node's side of logs, exec, attach and port-forward. Nothing is read faster than the other end takes it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, closing, suppress
from typing import TYPE_CHECKING

import msgspec

from hushkube.api.objects import Object
from hushkube.api.status import ApiError, BadRequest, InternalError, NotFound
from hushkube.base.tasks import background, race
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel, Connect, Exec, Logs, Measure, Open
from hushkube.link.pipe import pipe
from hushkube.node.pods.container import ContainerWorker
from hushkube.node.pods.order import incomplete
from hushkube.node.pods.states import CREATING, INITIALIZING, Waiting
from hushkube.node.pods.worker import PodWorker
from hushkube.node.sandbox.protocol import Output, Run, Session
from hushkube.streams.frames import LINGER_SECONDS, SUCCESS, failure_in, status_frame

if TYPE_CHECKING:
    from hushkube.node.agent.node_agent import NodeAgent

CHUNK = 1 << 16

log = logging.getLogger(__name__)


class _Size(msgspec.Struct, rename="pascal"):
    width: int = 0
    height: int = 0


async def serve_stream(node: NodeAgent, asked: Open, on_link: Mapping[str, NodeAgent]) -> None:
    """`on_link` has all the nodes that share this one's link."""
    try:
        async with node.context.uplink.dialer.stream(asked.id) as stream:
            await stream.send(status_frame(await _outcome(node, asked, stream, on_link)))
            async with node.context.clock.real.timeout(LINGER_SECONDS):
                await _until_closed(stream)
    except* (Closed, ApiError, TimeoutError) as endings:
        log.debug("stream %s ended: %r", asked.id, endings.exceptions[0])


@asynccontextmanager
async def local_stream(node: NodeAgent, pod_uid: str, request: Logs | Exec | Connect) -> AsyncIterator[Stream]:
    """The end that a server would have, for the node's own listener."""
    near, far = pipe()

    async def serve() -> None:
        with closing(far), suppress(Closed):
            await far.send(status_frame(await _outcome(node, Open(node.name, "", pod_uid, request), far, {})))

    async with background(serve()):
        first = await near.receive()
        if first[0] != Channel.READY:
            raise failure_in(first) or Closed
        yield near


async def _outcome(node: NodeAgent, asked: Open, stream: Stream, on_link: Mapping[str, NodeAgent]) -> Object:
    try:
        if isinstance(asked.request, Measure):
            return await _measure(on_link, asked.request, stream)
        worker = node.worker_of(asked.pod_uid)
        if worker is None:
            raise NotFound(f"the pod does not run on node {node.name}")
        match asked.request:
            case Logs():
                return await _logs(worker, asked.request, stream)
            case Exec():
                return await _exec(worker, asked.request, stream)
            case Connect():
                return await _connect(worker, asked.request, stream)
    except ApiError as error:
        return error.status()
    except Exception as error:
        if not _is_hang_up(error):
            log.exception("a stream of node %s crashed", node.name)
        return InternalError(str(error)).status()


def _is_hang_up(error: BaseException) -> bool:
    """Both directions may notice at once."""
    if isinstance(error, ExceptionGroup):
        return all(map(_is_hang_up, error.exceptions))
    return isinstance(error, Closed | OSError)


async def _measure(on_link: Mapping[str, NodeAgent], request: Measure, stream: Stream) -> Object:
    await stream.send(bytes([Channel.READY]))
    uids = None if request.pod_uids is None else frozenset(request.pod_uids)
    for node in filter(None, map(on_link.get, request.nodes)):
        summary = await node.stats.summary(uids, totals=request.totals, disk=request.disk)
        await stream.send(bytes([Channel.STDOUT]) + msgspec.json.encode(summary))
    return SUCCESS


async def _logs(worker: PodWorker, request: Logs, stream: Stream) -> Object:
    run = worker.resting_run(request.container) or _logged_run(worker, request)
    await stream.send(bytes([Channel.READY]))
    await race(_send_all(worker.sandbox.logs(run, request), stream), _until_closed(stream))
    return SUCCESS


def _logged_run(worker: PodWorker, request: Logs) -> Run:
    """While a container waits to restart, its latest run is both the current and the previous one."""
    container = _container(worker, request.container)
    previous = request.previous
    named = f'container "{container.name}" in pod "{worker.pod["metadata"]["name"]}"'
    waiting = isinstance(container.state, Waiting)
    if previous and container.last is None and not container.restarts:
        raise BadRequest(f"previous terminated {named} not found")
    if isinstance(container.state, Waiting) and container.last is None:
        reason = container.state.reason or (INITIALIZING if incomplete(worker.containers) else CREATING)
        raise BadRequest(f"{named} is waiting to start: {reason}")
    if previous and not waiting:
        return Run(container.name, container.restarts - 1)
    return container.run


async def _exec(worker: PodWorker, request: Exec, stream: Stream) -> Object:
    container = _container(worker, request.container)
    resting_run = worker.resting_run(container.name)
    if not container.alive and resting_run not in worker.running():
        raise BadRequest(f'container "{container.name}" is not running')
    async with worker.sandbox.session(resting_run or container.run, request) as session:
        await stream.send(bytes([Channel.READY]))
        await race(_send_all(session.output(), stream), _feed(session, stream))
        code = await session.wait()
    return _exit_status(code) if code else SUCCESS


async def _feed(session: Session, stream: Stream) -> None:
    while True:
        frame = await stream.receive()
        match tuple(frame[:2]):
            case (Channel.STDIN, _):
                await session.write(frame[1:])
            case (Channel.CLOSE, Channel.STDIN):
                session.close_input()
            case (Channel.RESIZE, _):
                with suppress(msgspec.DecodeError):
                    size = msgspec.json.decode(frame[1:], type=_Size)
                    session.resize(size.width & 0xFFFF, size.height & 0xFFFF)


def _exit_status(code: int) -> Object:
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: {code}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }


async def _connect(worker: PodWorker, request: Connect, stream: Stream) -> Object:
    if not (worker.running() or any(container.alive for container in worker.containers)):
        raise BadRequest("the pod has no running container")
    reader, writer = await worker.sandbox.connect(request.port)
    with closing(writer):
        await stream.send(bytes([Channel.READY]))
        await race(_send_all(_chunks(reader), stream), _forward(stream, writer))
    return SUCCESS


async def _chunks(reader: asyncio.StreamReader) -> Output:
    while data := await reader.read(CHUNK):
        yield Channel.STDOUT, data


async def _forward(stream: Stream, writer: asyncio.StreamWriter) -> None:
    while True:
        frame = await stream.receive()
        if writer.is_closing():  # what the pod has already sent is still to be delivered
            continue
        with suppress(ConnectionError):
            match tuple(frame[:2]):
                case (Channel.STDIN, _):
                    writer.write(frame[1:])
                    await writer.drain()
                case (Channel.CLOSE, Channel.STDIN):
                    writer.write_eof()


def _container(worker: PodWorker, name: str) -> ContainerWorker:
    container = worker.container(name)
    if container is None:
        raise BadRequest(f'container "{name}" in pod "{worker.pod["metadata"]["name"]}" is not available')
    return container


async def _send_all(output: Output, stream: Stream) -> None:
    async with aclosing(output):
        async for channel, data in output:
            await stream.send(bytes([channel]) + data)


async def _until_closed(stream: Stream) -> None:
    while True:
        await stream.receive()
