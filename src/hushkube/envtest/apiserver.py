"""The stand-in for kube-apiserver. It listens before it loads the server, so that a health check waits for it."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence

from hushkube.base.errors import FatalError
from hushkube.base.foreground import run_until_stopped
from hushkube.envtest.flags import read_flags
from hushkube.envtest.program import Flags, errors_recorded, run_program


def main(words: Sequence[str]) -> None:
    flags = read_flags(words)
    listener = _listen(flags)

    async def serve(stop: asyncio.Event) -> None:
        with errors_recorded():
            from hushkube.envtest.server import run_server

            await run_server(flags, listener, stop)

    run_until_stopped(serve)


def _listen(flags: Flags) -> socket.socket:
    host = flags.text("bind-address", "127.0.0.1")
    port = flags.text("secure-port", "6443")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, int(port)), family=family, backlog=socket.SOMAXCONN)
    except (OSError, ValueError, OverflowError) as error:
        raise FatalError(f"cannot listen at --bind-address={host} --secure-port={port}: {error}") from None


if __name__ == "__main__":
    run_program(main)
