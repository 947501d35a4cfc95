"""Putting a cluster's own entries into a kubeconfig, and leaving all else in it as it is."""

from __future__ import annotations

import base64
import copy
import json
import logging
import os
from pathlib import Path
from typing import Any

from hushkube.api.objects import Object
from hushkube.base.files import replacing
from hushkube.client.credentials import Credentials
from hushkube.client.kubeconfig import read_kubeconfig

CONTEXT = "hushkube"
"""The name of our context, and of our cluster."""
USER = "hushkube-admin"

_REPLACED_BY_OURS = ("certificate-authority", "tokenFile")
"""kubectl refuses, or prefers, these beside the fields that we write."""

log = logging.getLogger(__name__)


def admin_kubeconfig(credentials: Credentials) -> bytes:
    """A whole new file. It is written by hand, so that a start need not load the YAML library."""
    return f"""\
apiVersion: v1
kind: Config
current-context: {CONTEXT}
clusters:
- name: {CONTEXT}
  cluster:
    server: {json.dumps(credentials.server)}
    certificate-authority-data: {_authority_data(credentials)}
users:
- name: {USER}
  user:
    token: {json.dumps(credentials.token)}
contexts:
- name: {CONTEXT}
  context:
    cluster: {CONTEXT}
    user: {USER}
    namespace: default
""".encode()


def update_kubeconfig(path: Path, credentials: Credentials) -> None:
    """The user's namespace, current context and other entries stay. A file that is already right is not touched."""
    path = path.resolve()  # a link stays a link
    fresh = admin_kubeconfig(credentials)
    if not path.exists():
        _write(path, fresh)
        return
    if path.read_bytes() == fresh:
        return
    try:
        config = read_kubeconfig(path)
    except ValueError as error:
        log.warning("%s. It is now at %s, and a new one is in its place", error, _move_aside(path))
        _write(path, fresh)
        return
    updated = _with_our_entries(config, credentials)
    if updated != config:
        from hushkube.api.codecs.yaml_writer import write_yaml

        _write(path, write_yaml(updated).encode())


def _with_our_entries(given: Object, credentials: Credentials) -> Object:
    config = {"apiVersion": "v1", "kind": "Config", **copy.deepcopy(given)}
    cluster = _entry(config, "cluster", CONTEXT)
    cluster["server"] = credentials.server
    if not cluster.get("insecure-skip-tls-verify"):  # kubectl refuses that beside a CA
        cluster["certificate-authority-data"] = _authority_data(credentials)
    user = _entry(config, "user", USER)
    user["token"] = credentials.token
    for field in _REPLACED_BY_OURS:
        cluster.pop(field, None)
        user.pop(field, None)
    context = _entry(config, "context", CONTEXT)
    context["cluster"] = CONTEXT
    context.setdefault("user", USER)
    config["current-context"] = config.get("current-context") or CONTEXT
    return config


def _entry(config: dict[str, Any], what: str, name: str) -> dict[str, Any]:
    """The fields of a named cluster, user or context, which is added if it is missing."""
    items = config[f"{what}s"] = config.get(f"{what}s") or []
    item = next((item for item in items if item.get("name") == name), None)
    if item is None:
        item = {"name": name}
        items.append(item)
    fields: dict[str, Any] = item.get(what) or {}
    item[what] = fields
    return fields


def _authority_data(credentials: Credentials) -> str:
    return base64.b64encode(credentials.ca_pem.encode()).decode()


def _move_aside(path: Path) -> Path:
    number = 1
    while (aside := path.with_name(f"{path.name}.damaged-{number}")).exists():
        number += 1
    return path.rename(aside)


def _write(path: Path, content: bytes) -> None:
    """A file that is replaced keeps its owner and its mode."""
    old = path.stat() if path.exists() else None
    with replacing(path, durable=old is not None) as file:
        file.write(content)
        if old is not None:
            os.fchmod(file.fileno(), old.st_mode & 0o777)
            if os.geteuid() == 0:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
