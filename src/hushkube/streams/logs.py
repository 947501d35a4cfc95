"""The server's end of a log."""

from aiohttp import web

from hushkube.api.status import Unavailable
from hushkube.link.connection import Closed
from hushkube.link.messages import Channel
from hushkube.streams.frames import Opening


async def serve_log(request: web.BaseRequest, opening: Opening) -> web.StreamResponse:
    async with opening as stream:
        response = web.StreamResponse(headers={"Content-Type": "text/plain", "X-Content-Type-Options": "nosniff"})
        await response.prepare(request)
        try:
            while (frame := await stream.receive())[0] != Channel.STATUS:
                if frame[0] in (Channel.STDOUT, Channel.STDERR):
                    await response.write(frame[1:])
        except Closed:
            raise Unavailable("the node broke off the log") from None
    return response
