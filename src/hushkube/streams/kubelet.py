"""The URLs of a kubelet's streams: writing them to dial one, and reading them to stand in for one."""

from __future__ import annotations

import ssl
from typing import TYPE_CHECKING, Literal, cast
from urllib.parse import quote, urlencode

from hushkube.api.objects import Object, key_of, parse_time, timestamp
from hushkube.api.status import BadRequest
from hushkube.link.messages import Connect, Exec, Logs
from hushkube.streams.dialling import dial_command, dial_log, dial_port
from hushkube.streams.frames import Opening

if TYPE_CHECKING:
    from multidict import MultiMapping


def open_on_kubelet(root: str, tls: ssl.SSLContext, pod: Object, request: Logs | Exec | Connect) -> Opening:
    place = "/".join(quote(part, safe="") for part in key_of(pod))
    match request:
        case Logs():
            return dial_log(f"{root}/containerLogs/{place}/{request.container}?{_log_query(request)}", tls)
        case Exec():
            verb = "exec" if request.command else "attach"
            return dial_command(f"{root}/{verb}/{place}/{request.container}?{_exec_query(request)}", request, tls)
        case Connect():
            return dial_port(f"{root}/portForward/{place}", request.port, tls)


def logs_asked(container: str, query: MultiMapping[str], now: float) -> Logs:
    try:
        tail = _integer(query, "tailLines")
        limit = _integer(query, "limitBytes")
        seconds = _integer(query, "sinceSeconds")
        since = now - seconds if seconds else None
        if "sinceTime" in query:
            since = parse_time(query["sinceTime"])
    except ValueError as error:
        raise BadRequest(f"the options of the log cannot be read: {error}") from None
    stream = query.get("stream", "All")
    if stream not in ("All", "Stdout", "Stderr") or min(tail or 0, limit or 0) < 0:
        raise BadRequest("stream must be All, Stdout or Stderr, and tailLines and limitBytes may not be negative")
    return Logs(
        container,
        follow=_is_set(query, "follow"),
        previous=_is_set(query, "previous"),
        timestamps=_is_set(query, "timestamps"),
        since=since,
        tail_lines=tail,
        limit_bytes=limit,
        stream=cast(Literal["All", "Stdout", "Stderr"], stream),
    )


def command_asked(container: str, query: MultiMapping[str], *, attaching: bool) -> Exec:
    asked = Exec(
        container,
        query.getall("command", []),
        stdin=_is_set(query, "input"),
        stdout=_is_set(query, "output"),
        stderr=_is_set(query, "error"),
        tty=_is_set(query, "tty"),
    )
    return checked_command(asked, attaching=attaching)


def checked_command(asked: Exec, *, attaching: bool) -> Exec:
    if not (asked.stdin or asked.stdout or asked.stderr):
        raise BadRequest("you must specify at least 1 of stdin, stdout, stderr")
    if not attaching and not asked.command:
        raise BadRequest("you must specify at least one command for the container")
    command = [] if attaching else asked.command
    return Exec(asked.container, command, asked.stdin, asked.stdout, asked.stderr and not asked.tty, asked.tty)


def _integer(query: MultiMapping[str], name: str) -> int | None:
    return int(query[name]) if name in query else None


def _is_set(query: MultiMapping[str], name: str) -> bool:
    return query.get(name) in ("1", "true")


def _log_query(request: Logs) -> str:
    options = {
        "follow": "true" if request.follow else None,
        "previous": "true" if request.previous else None,
        "timestamps": "true" if request.timestamps else None,
        "sinceTime": None if request.since is None else timestamp(max(request.since, 0)),
        "tailLines": request.tail_lines,
        "limitBytes": request.limit_bytes,
        "stream": None if request.stream == "All" else request.stream,
    }
    return urlencode({name: value for name, value in options.items() if value is not None})


def _exec_query(request: Exec) -> str:
    flags = {"input": request.stdin, "output": request.stdout, "error": request.stderr, "tty": request.tty}
    return urlencode({"command": request.command, **{name: 1 for name in flags if flags[name]}}, doseq=True)
