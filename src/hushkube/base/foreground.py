"""Running a command in the foreground: the event loop, logging, signals and fatal errors."""

from __future__ import annotations

import asyncio
import gc
import importlib
import logging
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import uvloop

from hushkube.base.errors import FatalError
from hushkube.base.gc import collect_briefly
from hushkube.base.terminal import printable, say_error


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def run_until_stopped(main: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    """Any of the `stop_signals` sets the event that `main` is given. A second one cancels it."""
    _set_up_process()
    try:
        uvloop.run(_supervise(main))
    except* FatalError as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        say_error(first)
        failed = True
    except* asyncio.CancelledError:
        failed = True
    else:
        failed = False
    if failed:
        sys.exit(1)


def stop_signals() -> list[signal.Signals]:
    """A terminal that closes counts as Ctrl-C, unless SIGHUP is ignored, as under nohup."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


async def _supervise(main: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    task = asyncio.current_task()
    assert task is not None
    asked_at = 0.0

    def on_signal() -> None:
        nonlocal asked_at
        if not stop.is_set():
            asked_at = loop.time()
            stop.set()
        elif loop.time() - asked_at > 0.25:  # a parent such as make passes on the signal that its group already got
            task.cancel()

    for number in stop_signals():
        loop.add_signal_handler(number, on_signal)
    loop.set_exception_handler(_on_loop_error)
    loop.call_soon(collect_briefly)  # at the first wait, by when `main` has imported what it needs
    await main(stop)


def _on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if context["message"] == "Fatal error on SSL protocol":  # of one connection, whose user hears that it has closed
        logging.getLogger(__name__).debug("a connection broke: %r", context.get("exception"))
    else:
        loop.default_exception_handler(context)


def _set_up_process() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    if os.environ.get("HUSHKUBE_DEBUG"):
        logging.getLogger("hushkube").setLevel(logging.DEBUG)
    with suppress(ValueError, OSError):  # each link, watch and container takes descriptors
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 20) if most > 0 else 10240, most))
    gc.disable()  # loading the program makes many objects and no garbage
    _import_aiohttp()


def _import_aiohttp() -> None:
    """Importing it loads the system's CAs, which is slow. Every connection of ours brings its own context."""
    given = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        if given is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = given
