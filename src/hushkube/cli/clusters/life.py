"""What `hushkube start`, `stop` and `delete` do."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

from hushkube.base.errors import FatalError, no_such
from hushkube.base.files import reading_folder, write_file
from hushkube.base.terminal import say
from hushkube.cli.clusters import flags as up_flags
from hushkube.cli.clusters.contexts import kubeconfig_to_edit, users_kubeconfigs
from hushkube.cli.clusters.folder import Flags, NamedCluster, StartRecord, cluster_names
from hushkube.cli.clusters.server import halt, launch, stop_leftover_pods
from hushkube.cli.node_groups import read_groups
from hushkube.cli.scale import scale
from hushkube.client.kubeconfig import load_kubeconfig
from hushkube.client.kubeconfig_writer import CONTEXT, add_context, check_editable, remove_context


def start(cluster: NamedCluster, given: Flags, *, forget: bool, edit_kubeconfig: bool | None) -> None:
    """`given` adds to the flags of the last start, or with `forget` replaces them."""
    with cluster.one_command_at_a_time():
        record = cluster.load()
        flags = {**up_flags.DEFAULTS, **up_flags.overridden({} if forget else record.flags, given)}
        up_flags.check(flags)
        if edit_kubeconfig is None:
            edit_kubeconfig = record.edits_kubeconfig
        if edit_kubeconfig:
            check_editable(kubeconfig_to_edit())
        is_running = cluster.server_pid() is not None
        if not is_running:
            _launch(cluster, flags, record)
        elif up_flags.to_remember(flags) != record.flags or given.keys() & {"filename", "import-image"}:
            raise FatalError(f"it is running with other flags: run `hushkube stop {cluster.name}` first")
        credentials = load_kubeconfig(cluster.kubeconfig, context=CONTEXT)
        groups = given.get("node-groups")
        if is_running and isinstance(groups, list):
            scale(credentials, read_groups(groups))
        files = [*record.kubeconfigs, str(kubeconfig_to_edit())] if edit_kubeconfig else record.kubeconfigs
        port = urlsplit(credentials.server).port or 0
        cluster.save(StartRecord(up_flags.to_remember(flags), port, edit_kubeconfig, (*dict.fromkeys(files),)))
        if is_running:
            say(f"Cluster {cluster.name!r} is already running at {credentials.server}.")
        else:
            cluster.note(f"started at {credentials.server}")
            say(f"Cluster {cluster.name!r} is ready at {credentials.server}.")
        if edit_kubeconfig:
            add_context(kubeconfig_to_edit(), cluster.context, credentials)
            say(f"kubectl now uses its context, {cluster.context}.")
        else:
            say(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")


def _launch(cluster: NamedCluster, flags: Flags, record: StartRecord) -> None:
    is_new = not cluster.path.exists()
    cluster.path.mkdir(mode=0o700, exist_ok=True)
    if is_new:
        write_file(cluster.path / "node-name", f"{cluster.name}-node\n".encode())
        cluster.save(StartRecord(up_flags.to_remember(flags)))  # now, in case this command is killed while it waits
    cluster.may_have_processes.touch()
    if not launch(cluster, flags, record.port):
        if is_new:  # it never was a cluster
            _remove_files(cluster)
        sys.exit(1)


def stop(cluster: NamedCluster) -> None:
    with cluster.one_command_at_a_time():
        cluster.require()
        was_running = cluster.server_pid() is not None
        halt(cluster, gracefully=True)
        if not (was_running and cluster.load().flags.get("keep-pods")):
            stop_leftover_pods(cluster)
        if was_running:
            cluster.note("stopped")
    say(f"Cluster {cluster.name!r} {'is stopped' if was_running else 'was not running'}.")


def delete(cluster: NamedCluster) -> None:
    with cluster.one_command_at_a_time():
        if not cluster.path.exists():
            say(f"Nothing was deleted: {no_such('cluster', cluster.name, cluster_names())}", file=sys.stderr)
            return
        record = cluster.load()
        halt(cluster, gracefully=False)
        # Where `start` has left a file alone, a context of this name in it is another cluster's.
        present = users_kubeconfigs() if record.edits_kubeconfig else ()
        for path in dict.fromkeys([*map(Path, record.kubeconfigs), *present]):
            try:
                remove_context(path, cluster.context)
            except FatalError as error:
                say(f"hushkube: the context {cluster.context} stays: {error}", file=sys.stderr)
        _remove_files(cluster)
    say(f"Cluster {cluster.name!r} is deleted.")


def _remove_files(cluster: NamedCluster) -> None:
    from hushkube.node.keeper.id_maps import remove_tree
    from hushkube.node.linux.mounts import unmount_under

    with reading_folder(cluster.path):  # somebody may run `hushkube up` on it by hand
        stop_leftover_pods(cluster)
        try:
            if sys.platform == "linux":
                unmount_under(cluster.path)  # or what is mounted there would be emptied
            remove_tree(cluster.path)
        except OSError as error:
            raise FatalError(f"cannot remove all of {cluster.path}: {error}") from None
