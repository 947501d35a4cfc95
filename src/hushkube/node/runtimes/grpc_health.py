"""One call of `grpc.health.v1.Health/Check`. Both of its messages have a single field, so no protobuf is needed."""

import asyncio

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived, ResponseReceived, StreamEnded, StreamReset, TrailersReceived
from h2.exceptions import H2Error

from hushkube.node.sandbox.protocol import HandlerResult

_STATES = {b"\x08\x01": "SERVING", b"\x08\x02": "NOT_SERVING", b"\x08\x03": "SERVICE_UNKNOWN"}
_FRAME_HEAD = 5


async def ask_health(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, authority: str, service: str, user_agent: str
) -> HandlerResult:
    connection = H2Connection(H2Configuration(header_encoding="latin-1"))
    connection.initiate_connection()
    target = {":method": "POST", ":scheme": "http", ":path": "/grpc.health.v1.Health/Check", ":authority": authority}
    headers = target | {"content-type": "application/grpc", "te": "trailers", "user-agent": user_agent}
    try:
        connection.send_headers(1, list(headers.items()))
        connection.send_data(1, _request(service.encode()), end_stream=True)
        answer, body = await _answer(connection, reader, writer)
    except H2Error:
        return HandlerResult(False, f"{authority} does not answer in gRPC")
    code = answer.get("grpc-status", "none")
    if code != "0":
        return HandlerResult(
            False, f"the health call failed with status {code} {answer.get('grpc-message', '')}".strip()
        )
    state = _STATES.get(body[_FRAME_HEAD:], "UNKNOWN")
    return HandlerResult(state == "SERVING", f'service unhealthy (responded with "{state}")')


def _request(service: bytes) -> bytes:
    length = bytearray()
    size = len(service)
    while size > 0x7F:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    message = b"\x0a" + length + bytes([size]) + service if service else b""
    return b"\0" + len(message).to_bytes(4) + message


async def _answer(
    connection: H2Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[dict[str, str], bytes]:
    """The headers with the trailers, and the body, which HTTP/2's first window bounds."""
    headers: dict[str, str] = {}
    body = b""
    while True:
        writer.write(connection.data_to_send())
        data = await reader.read(1 << 14)
        if not data:
            raise H2Error
        for event in connection.receive_data(data):
            if isinstance(event, ResponseReceived | TrailersReceived):
                headers |= {str(name): str(value) for name, value in event.headers}
            elif isinstance(event, DataReceived):
                body += event.data
            elif isinstance(event, StreamEnded | StreamReset):
                return headers, body
