"""The ends of a link and of a stream. A WebSocket implements them, and so does a pipe inside one process."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from hushkube.link.messages import Down, Item, Outcome, Up

Out_contra = TypeVar("Out_contra", contravariant=True)
In_co = TypeVar("In_co", covariant=True)


class Closed(Exception):
    """The other end has gone."""


class Connection(Protocol[Out_contra, In_co]):
    """One end of a two-way connection that carries whole frames, in order."""

    async def send(self, frame: Out_contra, /) -> None:
        """Waits while the other end is behind. Raises Closed."""

    async def receive(self) -> In_co:
        """The next frame. Raises Closed once all that was sent has been received. Safe to cancel."""


AgentEnd = Connection[Sequence[Up], Sequence[Down]]
ServerEnd = Connection[Sequence[Down], Sequence[Up]]
Stream = Connection[bytes, bytes]
"""Each frame starts with a `Channel` byte."""


class Dialer(Protocol):
    """How an agent reaches the server's end. Leaving a block closes its connection. Failures are ApiErrors."""

    async def offered(self) -> bool:
        """Whether the server speaks this version of the link."""

    def link(self) -> AbstractAsyncContextManager[AgentEnd]: ...

    def stream(self, stream_id: str) -> AbstractAsyncContextManager[Stream]: ...

    async def report(self, items: Sequence[Item]) -> Sequence[Outcome]:
        """Send one report as a plain POST."""
