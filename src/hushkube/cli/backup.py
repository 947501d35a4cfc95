"""`hushkube backup` and `hushkube restore`"""

from __future__ import annotations

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from hushkube.base.errors import FatalError
from hushkube.base.terminal import say
from hushkube.cli.connect import connected
from hushkube.cli.options import default_data_dir, kubeconfig_option
from hushkube.cli.stores import StoreChoice, store_options

if TYPE_CHECKING:
    import asyncio

    from hushkube.store.backup import Contents


def _plain_path(context: click.Context, parameter: click.Parameter, given: str) -> Path:
    if given == "-":
        raise click.BadParameter("a backup is checked by reading it again, so it must be a file and not a stream")
    return Path(given)


def _volumes(count: int) -> str:
    return "1 volume" if count == 1 else f"{count} volumes"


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
@click.option("--volumes", is_flag=True, help="Also save the files of the volumes in that folder. Needs --data-dir.")
@click.pass_context
def backup(
    context: click.Context, file: Path, kubeconfigs: tuple[Path, ...], data_dir: Path | None, volumes: bool
) -> None:
    """Save every object as of one moment, and the cluster's keys, to FILE.

    Whoever has the file can read every Secret and act as an administrator.
    """
    if data_dir is not None and context.get_parameter_source("kubeconfigs") is ParameterSource.COMMANDLINE:
        raise click.UsageError("give --kubeconfig or --data-dir, not both")
    if volumes and data_dir is None:
        raise click.UsageError("--volumes needs --data-dir, since the volumes' files are read from that folder")
    from hushkube.api.status import NotFound, Unavailable
    from hushkube.api.wellknown import BACKUP_PATH
    from hushkube.base.foreground import run_until_stopped, stop_signals
    from hushkube.cli.archive import is_stopped, save_folder
    from hushkube.client.kubeconfig_writer import CONTEXT
    from hushkube.node.state.folder import VOLUMES
    from hushkube.store.backup import save

    def report(contents: Contents) -> None:
        files = f", the files of {_volumes(len(contents.volumes))}" if contents.volumes else ""
        say(f"Saved {contents.objects} objects{files} and the cluster's keys to {file}")
        if contents.bare_volumes:
            why = "they are not in this data folder" if volumes else "--volumes adds those in the --data-dir"
            say(f"The files of {_volumes(len(contents.bare_volumes))} are not in the backup: {why}.")

    folder = data_dir and data_dir.expanduser()
    volume_folder = folder / VOLUMES if folder is not None and volumes else None
    if folder is not None and is_stopped(folder):

        async def main(stop: asyncio.Event) -> None:
            report(await save_folder(folder, file, volume_folder))

        run_until_stopped(main)
    else:
        for number in stop_signals():
            signal.signal(number, signal.default_int_handler)  # or half a file, with the keys, would stay behind
        # In a data folder's kubeconfig, the user may have made another cluster the current one.
        cluster = connected(*kubeconfigs) if folder is None else connected(folder / "kubeconfig", context=CONTEXT)
        with cluster as client:
            try:
                report(save(client.lines(BACKUP_PATH), file, volume_folder))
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
    from hushkube.base.foreground import run_until_stopped

    folder = data_dir.expanduser()

    async def main(stop: asyncio.Event) -> None:
        from hushkube.cli.archive import restore_into
        from hushkube.node.state.folder import VOLUMES

        contents, present = await restore_into(folder, None if store == "sqlite" else store, file)
        placed = len(contents.volumes) - len(present)
        files = f" and the files of {_volumes(placed)}" if placed else ""
        advice = "Start the cluster with `hushkube up` and the same --data-dir and --store."
        say(f"Restored {contents.objects} objects{files}. {advice}")
        for name in present:
            say(f"{folder / VOLUMES / name} was there already, and keeps its own files.")
        lacking = [name for name in contents.bare_volumes if not (folder / VOLUMES / name).exists()]
        if lacking:
            say(f"The files of {_volumes(len(lacking))} are neither in the backup nor in this data folder.")

    run_until_stopped(main)
