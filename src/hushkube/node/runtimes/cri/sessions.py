"""Commands run inside a container, and attachments to the container's own."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

from hushkube.api.status import BadRequest, Unavailable
from hushkube.link.messages import Exec
from hushkube.node.runtimes.checks import MAX_PROBE_OUTPUT
from hushkube.node.runtimes.cri.client import Containerd, CriRefused, CriUnavailable
from hushkube.node.sandbox.protocol import HandlerResult, Output, Session


async def try_command(containerd: Containerd, container_id: str, command: list[str], *, retry: bool) -> HandlerResult:
    """containerd kills the command if this is cancelled. With `retry` it is run again if containerd goes away."""
    try:
        done = await (containerd.call_when_up if retry else containerd.call)(
            "ExecSync", None, container_id=container_id, cmd=command
        )
    except CriRefused as error:
        return HandlerResult(False, str(error), errored=True)
    except CriUnavailable as error:
        return HandlerResult(False, str(error), inconclusive=True)
    return HandlerResult(done.exit_code == 0, (done.stdout + done.stderr)[:MAX_PROBE_OUTPUT].decode(errors="replace"))


@asynccontextmanager
async def open_session(containerd: Containerd, container_id: str, request: Exec) -> AsyncIterator[Session]:
    from hushkube.streams.remote import remote_session

    streams = {"stdin": request.stdin, "stdout": request.stdout, "stderr": request.stderr and not request.tty}
    name = "Exec" if request.command else "Attach"
    command = {"cmd": request.command} if request.command else {}
    try:
        offer = await containerd.call(name, container_id=container_id, tty=request.tty, **streams, **command)
    except CriRefused as error:
        raise BadRequest(str(error)) from None
    except CriUnavailable as error:
        raise Unavailable(str(error)) from None
    async with remote_session(offer.url, request) as session:
        yield session


class LateAttachment:
    """An attachment that falls back on the log, for a command of `kubectl run -i` that ends before the attach."""

    def __init__(self, session: Session, missed: Callable[[], Output]) -> None:
        self._session = session
        self._missed = missed
        self.write = session.write
        self.close_input = session.close_input
        self.resize = session.resize
        self.wait = session.wait

    async def output(self) -> Output:
        heard = False
        async with aclosing(self._session.output()) as chunks:
            async for channel, data in chunks:
                heard = heard or bool(data)
                yield channel, data
        if not heard:
            async with aclosing(self._missed()) as chunks:
                async for chunk in chunks:
                    yield chunk
