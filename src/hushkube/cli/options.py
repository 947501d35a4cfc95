"""Options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from hushkube.api.durations import parse_duration

F = TypeVar("F", bound=Callable[..., Any])


def default_data_dir() -> Path:
    import platformdirs

    return platformdirs.user_state_path("hushkube")


class _Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        if (seconds := parse_duration(text)) is None:
            self.fail(f"{text!r} is not a duration such as 500ms, 30s or 1h5m", param, ctx)
        return seconds


DURATION = _Duration()
"""Gives seconds."""


def _default_kubeconfig() -> Path:
    listed = [Path(entry) for entry in os.environ.get("KUBECONFIG", "").split(os.pathsep) if entry]
    return next((path for path in listed if path.exists()), listed[0]) if listed else default_data_dir() / "kubeconfig"


def kubeconfig_option(command: F) -> F:
    return click.option(
        "--kubeconfig",
        type=click.Path(path_type=Path),
        default=_default_kubeconfig,
        metavar="FILE",
        help="The cluster to join. Default: $KUBECONFIG, then the one in the default data folder.",
    )(command)


def namespace_option(command: F) -> F:
    return click.option("-n", "--namespace", default="default", show_default=True, metavar="NAME")(command)
