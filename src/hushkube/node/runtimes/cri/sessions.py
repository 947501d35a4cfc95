"""Commands run inside a container, and attachments to the container's own."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

from hushkube.api.status import BadRequest, Unavailable
from hushkube.link.messages import Exec
from hushkube.node.runtimes.checks import MAX_PROBE_OUTPUT
from hushkube.node.runtimes.cri.client import Away, Containerd, CriRefused
from hushkube.node.sandbox.protocol import Output, Result, Session


async def try_command(containerd: Containerd, container_id: str, command: list[str], *, insist: bool) -> Result:
    """containerd kills the command if this is cancelled. With `insist` it is run again if containerd goes away."""
    try:
        done = await (containerd.insist if insist else containerd.call)(
            "ExecSync", None, container_id=container_id, cmd=command
        )
    except CriRefused as error:
        return Result(False, str(error), errored=True)
    except Away as error:
        return Result(False, str(error), void=True)
    return Result(done.exit_code == 0, (done.stdout + done.stderr)[:MAX_PROBE_OUTPUT].decode(errors="replace"))


@asynccontextmanager
async def open_session(containerd: Containerd, container_id: str, request: Exec) -> AsyncIterator[Session]:
    from hushkube.streams.remote import remote_session

    streams = {"stdin": request.stdin, "stdout": request.stdout, "stderr": request.stderr and not request.tty}
    name, command = ("Exec", {"cmd": request.command}) if request.command else ("Attach", {})
    try:
        offer = await containerd.call(name, container_id=container_id, tty=request.tty, **streams, **command)
    except CriRefused as error:
        raise BadRequest(str(error)) from None
    except Away as error:
        raise Unavailable(str(error)) from None
    async with remote_session(offer.url, request) as session:
        yield session


class LateAttachment:
    """A quick command of `kubectl run -i` has said all before the attach, which would then show nothing."""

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
