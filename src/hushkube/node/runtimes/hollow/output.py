"""What a hollow container prints and answers, as a rule says."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple

from hushkube.api.hollow.rules import fits, parse_span
from hushkube.api.objects import Object, micro_timestamp
from hushkube.link.messages import Channel, Exec, Logs
from hushkube.node.sandbox.protocol import Output

KEPT_LINES = 10_000
"""A log shows no more than its last so many lines, as if it had been rotated."""


class _Line(NamedTuple):
    at: float
    channel: Channel
    text: str


def answer_to(command: Sequence[str], answers: Sequence[Object]) -> Object | None:
    return next((each for each in answers if fits(" ".join(command), each["command"])), None) if command else None


class AnsweredSession:
    """The `Session` of a command whose answer is known."""

    def __init__(self, answer: Object, request: Exec) -> None:
        self._answer = answer
        self._request = request

    async def output(self) -> Output:
        request = self._request
        if request.stdout and self._answer.get("stdout"):
            yield Channel.STDOUT, self._answer["stdout"].encode()
        if (request.stderr or request.tty) and self._answer.get("stderr"):
            yield Channel.STDOUT if request.tty else Channel.STDERR, self._answer["stderr"].encode()

    async def write(self, data: bytes) -> None:
        pass

    def close_input(self) -> None:
        pass

    def resize(self, width: int, height: int) -> None:
        pass

    async def wait(self) -> int:
        return int(self._answer.get("exitCode", 0))


async def read_log(
    entries: Sequence[Object],
    started_at: float,
    until: float,
    request: Logs,
    runs_until: Callable[[float], Awaitable[bool]],
) -> Output:
    """The lines up to `until`. To follow the log, `runs_until` waits for a time, and says whether the run got there."""
    wanted = [each for each in entries if request.stream in ("All", each.get("stream", "Stdout"))]
    lines = heapq.merge(*(_lines(each, started_at, until) for each in wanted), key=lambda line: line.at)
    past: deque[_Line] = deque(maxlen=KEPT_LINES if request.tail_lines is None else min(request.tail_lines, KEPT_LINES))
    upcoming: list[_Line] = []
    for line in lines:
        if line.at > until:
            upcoming.append(line)
            break
        past.append(line)
    room = request.limit_bytes or math.inf
    for line in itertools.chain(past, upcoming, lines):
        if line.at > until and not (request.follow and await runs_until(line.at)):
            return
        if line.at >= (request.since or 0):
            data = f"{micro_timestamp(line.at)} {line.text}\n" if request.timestamps else f"{line.text}\n"
            encoded = data.encode()
            yield line.channel, encoded[: int(min(room, len(encoded)))]
            room -= len(encoded)
            if room <= 0:
                return
    if request.follow:
        await runs_until(math.inf)


def _lines(entry: Object, started_at: float, until: float) -> Iterator[_Line]:
    first = started_at + parse_span(entry.get("after", "0s")).shortest
    texts = entry["text"].removesuffix("\n").split("\n")
    times: Iterator[float] = iter([first])
    if "every" in entry:
        interval = parse_span(entry["every"]).shortest
        skipped = max(int((until - first) / interval) - KEPT_LINES // len(texts), 0)
        times = (first + number * interval for number in itertools.count(skipped))
    channel = Channel.STDERR if entry.get("stream") == "Stderr" else Channel.STDOUT
    return (_Line(at, channel, text) for at in times for text in texts)
