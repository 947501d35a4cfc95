"""What both ends say of a stream of channel frames."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import msgspec

from hushkube.api.codecs.json import decode_json
from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.link.connection import Stream
from hushkube.link.messages import Channel

COMMAND_PROTOCOL = "v4.channel.k8s.io"
PORT_PROTOCOL = "portforward.k8s.io"
SPDY_TYPES = {
    "error": Channel.STATUS,
    "stdin": Channel.STDIN,
    "stdout": Channel.STDOUT,
    "stderr": Channel.STDERR,
    "resize": Channel.RESIZE,
}
SUCCESS: Object = {"metadata": {}, "status": "Success"}
LINGER_SECONDS = 600
"""The reader closes first, once it has read everything. If the writer did, a ping would reset what is on its way."""

Opening = AbstractAsyncContextManager[Stream]
"""Gives a stream whose request has been accepted, or raises the refusal as an ApiError."""
PortOpener = Callable[[int], Opening]


def status_frame(status: Object) -> bytes:
    return bytes([Channel.STATUS]) + msgspec.json.encode(status)


def failure_in(frame: bytes) -> ApiError | None:
    """What a STATUS frame says, unless it is a success."""
    status = decode_json(frame[1:])
    status = status if isinstance(status, dict) else {}
    return None if status.get("status") == "Success" else ApiError.from_status(status)
