"""Putting a cluster's own entries into a kubeconfig, and leaving all else in it as it is."""

from __future__ import annotations

import base64
import copy
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hushkube.api.objects import Object
from hushkube.base.errors import FatalError
from hushkube.base.files import replacing
from hushkube.client.credentials import Credentials
from hushkube.client.kubeconfig import read_kubeconfig

CONTEXT = "hushkube"
"""The name of our context, and of our cluster."""
USER = "hushkube-admin"
LOCK_SECONDS = 10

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
    namespace: {json.dumps(credentials.namespace)}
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
        config = _read_whole(path)
    except ValueError as error:
        log.warning("%s. It is now at %s, and a new one is in its place", error, _move_aside(path))
        _write(path, fresh)
        return
    updated = _with_our_entries(config, credentials, CONTEXT, USER)
    _write_if_changed(path, config, updated)


def check_editable(path: Path) -> None:
    """Raises FatalError for a user's kubeconfig that could not be changed without a loss."""
    with _reporting(path):
        if path.exists():
            _read_whole(path)
        nearest = next(each for each in (path, *path.parents) if each.exists())
        if not os.access(nearest, os.W_OK) or not (nearest.is_file() or nearest.is_dir()):
            raise ValueError("it cannot be written")


def add_context(path: Path, name: str, credentials: Credentials) -> None:
    """Give a user's kubeconfig a context, a cluster and a user of this name, and make the context current."""
    with _reporting(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(path):
            config = _read_whole(path) if path.exists() else {}
            updated = {**_with_our_entries(config, credentials, name, name), "current-context": name}
            _write_if_changed(path.resolve(), config, updated)


def remove_context(path: Path, name: str) -> None:
    """Undo `add_context`."""
    with _reporting(path):
        if not path.exists() or name.encode() not in path.read_bytes():
            return
        with _locked(path):
            config = _read_whole(path)
            updated = dict(config)
            for section in ("clusters", "users", "contexts"):
                if config.get(section):
                    updated[section] = [item for item in config[section] if item.get("name") != name]
            if config.get("current-context") == name:
                updated["current-context"] = ""
            _write_if_changed(path.resolve(), config, updated)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cure = "To leave your kubeconfig alone, give `hushkube start` the flag --no-edit-kubeconfig."
        raise FatalError(f"cannot change the kubeconfig {path}: {error}", cure) from None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """As kubectl locks a kubeconfig: by making a file beside it."""
    lock = path.with_name(f"{path.name}.lock")
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise ValueError(f"another program is changing it. If none is, remove {lock}") from None
            time.sleep(0.02)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _read_whole(path: Path) -> Object:
    """Raises ValueError for a file of which writing it again would lose a part."""
    from hushkube.api.codecs.yaml_reader import YamlError, read_yaml

    config = read_kubeconfig(path)
    try:
        documents = [value for value, _ in read_yaml(path.read_bytes()) if value]
    except YamlError as error:
        raise ValueError(f"{path} is not valid YAML: line {error.line}: {error}") from None
    if len(documents) > (1 if config else 0):
        raise ValueError(f"{path} has several YAML documents, of which kubectl reads only the first")
    return config


def _write_if_changed(path: Path, config: Object, updated: Object) -> None:
    if updated != config:
        from hushkube.api.codecs.yaml_writer import write_yaml

        _write(path, write_yaml(updated).encode())


def _with_our_entries(given: Object, credentials: Credentials, name: str, user_name: str) -> Object:
    config = {"apiVersion": "v1", "kind": "Config", **copy.deepcopy(given)}
    cluster = _entry(config, "cluster", name)
    cluster["server"] = credentials.server
    if not cluster.get("insecure-skip-tls-verify"):  # kubectl refuses that beside a CA
        cluster["certificate-authority-data"] = _authority_data(credentials)
    user = _entry(config, "user", user_name)
    user["token"] = credentials.token
    for field in _REPLACED_BY_OURS:
        cluster.pop(field, None)
        user.pop(field, None)
    context = _entry(config, "context", name)
    context["cluster"] = name
    context.setdefault("user", user_name)
    config["current-context"] = config.get("current-context") or name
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
