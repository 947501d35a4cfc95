"""What the kubelet makes of a probe or a hook before it asks a runtime, and so what holds on every runtime."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.objects import Object
from hushkube.node.sandbox.expansion import probe_command
from hushkube.node.sandbox.protocol import HOOKS, NETWORK_ACTIONS, Blocked, Purpose

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container


class InvalidHandler(Exception):
    """The probe or hook cannot be carried out as it is written."""


def resolve(handler: Object, purpose: Purpose, container: Container) -> Object:
    """The handler with its port as a number, and with the variables in a probe's command expanded."""
    if "exec" in handler:
        return handler if purpose in HOOKS else _with_variables(handler, container)
    if purpose in HOOKS and "httpGet" not in handler:
        raise InvalidHandler("invalid handler: a hook can only use exec, httpGet or sleep")
    for kind in NETWORK_ACTIONS:
        if kind in handler:
            return {**handler, kind: {**handler[kind], "port": _port_number(handler[kind]["port"], container)}}
    raise InvalidHandler("it has no handler")


def _with_variables(probe: Object, container: Container) -> Object:
    try:
        return {**probe, "exec": {"command": probe_command(probe["exec"].get("command", ()), container)}}
    except Blocked as error:
        raise InvalidHandler(error.message) from None


def _port_number(port: int | str, container: Container) -> int:
    if isinstance(port, int):
        return port
    for declared in container.get("ports", ()):
        if declared.get("name") == port:
            return int(declared["containerPort"])
    raise InvalidHandler(f'the container has no port named "{port}"')
