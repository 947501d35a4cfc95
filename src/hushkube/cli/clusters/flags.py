"""The flags of `hushkube up` as `hushkube start` takes them: from the command line, a config file or the last start."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from hushkube.base.errors import FatalError, no_such
from hushkube.cli import up
from hushkube.cli.clusters.folder import Flags

DEFAULTS: Flags = {"runtime": "image", "nodes": "1"}
MAX_CONFIG_BYTES = 1 << 20

_ETCD_PATHS = ("etcd-cafile", "etcd-certfile", "etcd-keyfile", "etcd-password-file")
_PATHS = ("filename", "import-image", "audit-log", "cri-socket", *_ETCD_PATHS)
_OPPOSITES = {"ingress": "no-ingress", "ingress-ports": "no-ingress", "no-ingress": "ingress"}
_HELP = {
    "runtime": "How the nodes run pods. Default: image.",
    "port": "The API's port. Default: a free one.",
}

_UP_OPTIONS = {
    option.opts[-1].removeprefix("--"): option
    for option in up.command.params
    if isinstance(option, click.Option) and not option.hidden and option.name != "data_dir"
}


def options() -> list[click.Option]:
    """Like those of `up`, but with no defaults and no conversion, so that what was typed can be remembered."""
    return [
        click.Option(
            [*option.opts, flag.replace("-", "_")],
            is_flag=option.is_flag,
            multiple=option.multiple,
            metavar=option.metavar or (None if option.is_flag else flag.rpartition("-")[2].upper()),
            help=_HELP.get(flag, option.help),
        )
        for flag, option in _UP_OPTIONS.items()
    ]


def from_command_line(values: Mapping[str, Any]) -> Flags:
    given = {name.replace("_", "-"): value for name, value in values.items() if value not in (None, False, ())}
    return {flag: _normalized(flag, value, Path.cwd()) for flag, value in given.items()}


def from_config(path: Path) -> Flags:
    """The file is YAML: a flag's long name and its value on each line. Paths begin in the file's folder."""
    from hushkube.api.codecs.yaml_reader import YamlError, read_yaml

    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise FatalError(f"{path} is over {MAX_CONFIG_BYTES} bytes, too large for a config file")
        documents = [(value, lines) for value, lines in read_yaml(data, with_lines=True) if value is not None]
    except OSError as error:
        raise FatalError(f"cannot read {path}: {error.strerror}") from None
    except YamlError as error:
        raise FatalError(f"{path}:{error.line}: {error}") from None
    flags: Flags = {}
    for settings, lines in documents:
        if not isinstance(settings, dict):
            raise FatalError(f"{path}:{lines['']}: a config file has a flag and its value on each line, as `nodes: 3`")
        for flag, value in settings.items():
            try:
                flags[flag] = _from_config_value(flag, value, path.absolute().parent)
            except ValueError as error:
                raise FatalError(f"{path}:{lines.get(flag, 1)}: {error}") from None
    if flags.get("ingress") is False:  # the one switch that is on by default
        flags["no-ingress"] = True
    return {flag: value for flag, value in flags.items() if value is not False}


def overridden(earlier: Flags, later: Flags) -> Flags:
    """The later flags replace the earlier ones of the same name, and their opposites."""
    dropped = {_OPPOSITES.get(flag) for flag in later}
    return {**{flag: value for flag, value in earlier.items() if flag not in dropped}, **later}


def arguments(flags: Flags) -> list[str]:
    """For `hushkube up`."""
    words = []
    for flag, value in flags.items():
        if value is True:
            words.append(f"--{flag}")
        else:
            words += [f"--{flag}={each}" for each in (value if isinstance(value, list) else [value])]
    return words


def check(flags: Flags) -> None:
    """Raises click.UsageError for what `up` would refuse to parse."""
    try:
        up.command.make_context("up", arguments(flags))
    except click.UsageError as error:
        raise click.UsageError(error.format_message()) from None


def to_remember(flags: Flags) -> Flags:
    """Manifests, images and groups last by themselves, and applying them again would undo later changes."""
    lasting = {flag: value for flag, value in flags.items() if flag not in ("filename", "import-image", "node-groups")}
    if flags.get("store") == "memory" and "node-groups" in flags:
        lasting["node-groups"] = flags["node-groups"]
    files = flags.get("filename")
    if flags.get("store") == "memory" and isinstance(files, list):
        lasting["filename"] = [name for name in files if name != "-"]
    return lasting


def _from_config_value(flag: str, value: object, base: Path) -> str | bool | list[str]:
    if flag not in _UP_OPTIONS:
        raise ValueError(no_such("setting", flag, _UP_OPTIONS))
    option = _UP_OPTIONS[flag]
    if option.is_flag:
        if not isinstance(value, bool):
            raise ValueError(f"{flag} must be true or false")
        return value
    items = value if option.multiple and isinstance(value, list) else [value]
    if flag == "node-groups":
        items = [item if isinstance(item, str) else json.dumps(item) for item in items]
    if not all(type(item) in (str, int, float) for item in items):
        raise ValueError(f"{flag} must be {'a list of texts' if option.multiple else 'a text or a number'}")
    texts = tuple(map(str, items))
    normalized = _normalized(flag, texts if option.multiple else texts[0], base)
    try:
        check({flag: normalized})
    except click.UsageError as error:
        raise ValueError(error.message) from None
    return normalized


def _normalized(flag: str, value: str | bool | tuple[str, ...], base: Path) -> str | bool | list[str]:
    """Paths become absolute, since the server runs in another folder."""

    def absolute(text: str) -> str:
        if flag not in _PATHS or text == "-":
            return text
        return str(base / os.path.expanduser(text.removeprefix("unix://")))

    if isinstance(value, bool):
        return value
    return absolute(value) if isinstance(value, str) else [*map(absolute, value)]
