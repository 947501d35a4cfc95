"""Options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hushkube.api.values.durations import parse_duration

F = TypeVar("F", bound=Callable[..., Any])


def default_data_dir() -> Path:
    import platformdirs

    return platformdirs.user_state_path("hushkube")


if TYPE_CHECKING:
    _SecondsType = click.ParamType[float]
else:
    _SecondsType = click.ParamType  # it is generic only from click 8.4 on


class _Duration(_SecondsType):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        seconds = parse_duration(text)
        if seconds is None:
            self.fail(f"{text!r} is not a duration such as 500ms, 30s or 1h5m", param, ctx)
        return seconds


DURATION = _Duration()
"""Gives seconds."""


def _kubeconfigs(context: click.Context, parameter: click.Parameter, given: Path | None) -> tuple[Path, ...]:
    if given is not None:
        return (given,)
    from hushkube.cli.clusters.contexts import default_kubeconfig

    return listed_kubeconfigs() or (default_kubeconfig(),)


def listed_kubeconfigs() -> tuple[Path, ...]:
    """The files in $KUBECONFIG."""
    return tuple(Path(entry) for entry in os.environ.get("KUBECONFIG", "").split(os.pathsep) if entry)


def kubeconfig_option(command: F) -> F:
    """Gives `kubeconfigs`, the files to merge."""
    return click.option(
        "--kubeconfig",
        "kubeconfigs",
        type=click.Path(path_type=Path),
        callback=_kubeconfigs,
        metavar="FILE",
        help="The cluster to use. Default: $KUBECONFIG, then that of a running `up`, then that of `start`.",
    )(command)


def namespace_option(command: F) -> F:
    return click.option("-n", "--namespace", metavar="NAME", help="Default: that of the kubeconfig's context.")(command)
