"""`hushkube top`."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hushkube.api.wellknown import OVERVIEW_PATH
from hushkube.base.errors import FatalError
from hushkube.cli.connect import connected
from hushkube.cli.options import kubeconfig_option

if TYPE_CHECKING:
    from hushkube.cli.dashboard import Sample
    from hushkube.client.blocking import BlockingClient

REFRESH_SECONDS = 1


@click.command(short_help="Watch what a cluster is doing, and who is noisy.")
@click.option("--once", is_flag=True, help="Print one view and end, as it does when the output is not a terminal.")
@kubeconfig_option
def command(once: bool, kubeconfigs: tuple[Path, ...]) -> None:
    """A live view of nodes, pods, rates, start latency, the noisiest clients and recent events. Ctrl-C ends it."""
    from rich.console import Console
    from rich.live import Live

    from hushkube.api.status import Unavailable
    from hushkube.cli.dashboard import dashboard

    console = Console()
    with connected(*kubeconfigs) as client, suppress(KeyboardInterrupt):
        before = now = _sample(client)
        if once or not console.is_terminal:
            time.sleep(REFRESH_SECONDS)
            console.print(dashboard(client.server, before, _sample(client), 10, console.width))
            return
        with Live(console=console, screen=True, auto_refresh=False) as live:
            title = client.server
            while True:
                rows = max((console.height - 9) // 2, 1)
                live.update(dashboard(title, before, now, rows, console.width), refresh=True)
                time.sleep(REFRESH_SECONDS)
                try:
                    before = now
                    now = _sample(client)
                    title = client.server
                except Unavailable:
                    before = now
                    title = f"{client.server} does not answer"


def _sample(client: BlockingClient) -> Sample:
    from hushkube.api.status import NotFound
    from hushkube.cli.dashboard import Sample

    try:
        return Sample(client.request("GET", OVERVIEW_PATH, seconds=5), time.monotonic())
    except NotFound:
        raise FatalError(f"{client.server} is not a hushkube server, and `top` works only with one") from None
