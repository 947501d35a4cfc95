"""The flags that say when a node evicts pods. They have the kubelet's names and forms."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from hushkube.base.errors import FatalError
from hushkube.cli.options import DURATION, F

if TYPE_CHECKING:
    from hushkube.node.settings import NodeSettings

SIGNALS = ("memory.available", "nodefs.available", "nodefs.inodesFree", "pid.available")


def eviction_options(command: F) -> F:
    """Each value arrives under the name of its field in NodeSettings."""
    for option in (
        click.option(
            "--eviction-max-pod-grace-period",
            type=click.IntRange(0, 2**31 - 1),
            default=0,
            metavar="SECONDS",
            help="The longest that a pod gets to stop after a soft threshold. Default: 1 s, as after a hard one.",
        ),
        click.option(
            "--eviction-soft-grace-period",
            callback=_grace_periods,
            metavar="LIST",
            help="For how long each soft threshold must be met, as in 'memory.available=1m30s'.",
        ),
        click.option(
            "--eviction-soft",
            callback=_thresholds,
            metavar="LIST",
            help="Also evict pods when so little has been left for some time.",
        ),
        click.option(
            "--eviction-hard",
            callback=_thresholds,
            metavar="LIST",
            help="Evict pods when so little is left, as in 'memory.available<500Mi,nodefs.available<10%'. "
            "'' turns that off.",
        ),
    ):
        command = option(command)
    return command


def check_soft_thresholds(settings: NodeSettings) -> None:
    """Raises FatalError."""
    for signal in settings.eviction_soft or ():
        if signal not in settings.eviction_soft_grace_period:
            raise FatalError(
                f"--eviction-soft needs a time for {signal}, as in --eviction-soft-grace-period {signal}=1m"
            )


def _entries(text: str, sign: str) -> Iterator[tuple[str, str]]:
    """The signal and the value of each."""
    for entry in filter(None, map(str.strip, text.split(","))):
        signal, _, value = map(str.strip, entry.partition(sign))
        if signal not in SIGNALS:
            raise click.BadParameter(f"{entry!r} must begin with one of {', '.join(SIGNALS)}, and then {sign}")
        yield signal, value


def _thresholds(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    thresholds = dict(_entries(text, "<"))
    for signal, amount in thresholds.items():
        if not _is_threshold(amount):
            entry = f"{signal}<{amount}"
            raise click.BadParameter(f"{entry!r} must end with a quantity such as 500Mi, or a percentage such as 10%")
    return thresholds


def _grace_periods(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, float]:
    return {signal: DURATION.convert(value, parameter, context) for signal, value in _entries(text or "", "=")}


def _is_threshold(amount: str) -> bool:
    from hushkube.api.values.quantity import parse_quantity

    if re.fullmatch(r"(100|[0-9]{1,2}(\.[0-9]{1,9})?)%", amount):
        return True
    try:
        return parse_quantity(amount) >= 0
    except ValueError:
        return False
