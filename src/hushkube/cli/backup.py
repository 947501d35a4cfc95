"""`hushkube backup` and `hushkube restore`"""

from __future__ import annotations

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from hushkube.cli.asking import asking
from hushkube.cli.options import default_data_dir, kubeconfig_option
from hushkube.cli.stores import StoreChoice, store_options
from hushkube.errors import FatalError
from hushkube.terminal import say

if TYPE_CHECKING:
    import asyncio


def _plain_path(context: click.Context, parameter: click.Parameter, given: str) -> Path:
    if given == "-":
        raise click.BadParameter("a backup is checked by reading it again, so it must be a file and not a stream")
    return Path(given)


_file_argument = click.argument("file", type=click.Path(), callback=_plain_path)


@click.command(short_help="Save a whole cluster to a file, also while it runs.")
@_file_argument
@kubeconfig_option
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The cluster kept in this folder, running or not, in place of --kubeconfig.",
)
@click.pass_context
def backup(context: click.Context, file: Path, kubeconfigs: tuple[Path, ...], data_dir: Path | None) -> None:
    """Save every object as of one moment, and the cluster's keys, to FILE.

    Whoever has the file can read every Secret and act as an administrator. Volumes' files are not in it.
    """
    if data_dir is not None and context.get_parameter_source("kubeconfigs") is ParameterSource.COMMANDLINE:
        raise click.UsageError("give --kubeconfig or --data-dir, not both")
    from hushkube.api.extensions import BACKUP_PATH
    from hushkube.api.status import NotFound, Unavailable
    from hushkube.cli.archive import is_stopped, save_folder
    from hushkube.client.kubeconfig_writer import CONTEXT
    from hushkube.running import run_until_stopped
    from hushkube.store.backup import save

    def report(count: int) -> None:
        say(f"Saved {count} objects and the cluster's keys to {file}")

    folder = data_dir and data_dir.expanduser()
    if folder is not None and is_stopped(folder):

        async def main(stop: asyncio.Event) -> None:
            report(await save_folder(folder, file))

        run_until_stopped(main)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # or half a file, with the keys, would stay behind
        # In a data folder's kubeconfig, the user may have made another cluster the current one.
        cluster = asking(*kubeconfigs) if folder is None else asking(folder / "kubeconfig", context=CONTEXT)
        with cluster as client:
            try:
                report(save(client.lines(BACKUP_PATH), file))
            except NotFound:
                raise FatalError(f"{client.server} gives no backups: it is not hushkube, or an older release") from None
            except Unavailable as error:
                raise FatalError(f"{error}; for a cluster that is stopped, give its --data-dir") from None


@click.command(short_help="Fill an empty data folder or etcd from a backup.")
@_file_argument
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    default=default_data_dir,
    metavar="DIR",
    help="Where the cluster will be kept. Default: hushkube in your state folder.",
)
@store_options
def restore(file: Path, data_dir: Path, store: StoreChoice) -> None:
    """Fill an empty store from FILE. Then start `hushkube up` with the same --data-dir and --store.

    Every object gets a new, higher revision, so that clients which remember older ones list again.
    """
    if store == "memory":
        raise click.UsageError("--store memory keeps nothing: restore into sqlite or etcd")
    from hushkube.running import run_until_stopped

    folder = data_dir.expanduser()

    async def main(stop: asyncio.Event) -> None:
        from hushkube.cli.archive import restore_into

        count = await restore_into(folder, None if store == "sqlite" else store, file)
        say(f"Restored {count} objects. Start the cluster with `hushkube up` and the same --data-dir and --store.")

    run_until_stopped(main)
