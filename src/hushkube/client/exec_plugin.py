"""The `exec` plugins of kubeconfigs, by which the clusters of most clouds log their users in."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import msgspec

from hushkube.api.objects import Object

LOGIN_SECONDS = 300
_EXTENSION = "client.authentication.k8s.io/exec"


class Login(NamedTuple):
    """What a plugin has given: a token, or a certificate with its key."""

    token: str
    client_pem: str


class _Status(msgspec.Struct, frozen=True, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _Credential(msgspec.Struct):
    status: _Status = _Status()


def log_in(plugin: Object, cluster: Object, folder: Path) -> Login:
    """`folder` is that of the kubeconfig. Raises ValueError."""
    command = plugin.get("command") or ""
    is_interactive = plugin.get("interactiveMode") != "Never" and sys.stdin is not None and sys.stdin.isatty()
    spec: dict[str, object] = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        settings = (each.get("extension") for each in cluster.get("extensions") or () if each.get("name") == _EXTENSION)
        spec["cluster"] = {**cluster, "config": next(settings, None)}
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {each.get("name"): each.get("value") for each in plugin.get("env") or ()}
    try:
        done = subprocess.run(
            [folder / command if "/" in command else command, *(plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=LOGIN_SECONDS,
            check=True,
        )
        status = msgspec.json.decode(done.stdout, type=_Credential).status
    except OSError as error:
        hint = plugin.get("installHint") or error.strerror
        raise ValueError(f"its login plugin {command} cannot be run: {hint}") from None
    except subprocess.SubprocessError:
        raise ValueError(f"its login plugin {command} has failed") from None
    except ValueError:
        raise ValueError(f"its login plugin {command} has printed no ExecCredential") from None
    pair = "\n".join(filter(None, (status.client_certificate_data, status.client_key_data)))
    if not (pair or status.token):
        raise ValueError(f"its login plugin {command} has given neither a token nor a certificate")
    return Login(status.token or "", pair)
