"""A named cluster's context in the user's own kubeconfig."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from hushkube.cli.clusters.folder import NamedCluster, cluster_names
from hushkube.cli.options import default_data_dir, listed_kubeconfigs


def users_kubeconfigs() -> tuple[Path, ...]:
    """The files that kubectl reads."""
    return listed_kubeconfigs() or (Path.home() / ".kube/config",)


def kubeconfig_to_edit() -> Path:
    """The first file decides the current context, and is also the one that kubectl changes."""
    files = users_kubeconfigs()
    return next((path for path in files if path.exists()), files[-1]).absolute()


def default_kubeconfig() -> Path:
    """For a command that is given none, with $KUBECONFIG unset.

    A running `hushkube up` comes first. Then comes the named cluster at which kubectl points, or the only running one.
    """
    of_up = default_data_dir() / "kubeconfig"
    clusters = [*map(NamedCluster, cluster_names())]
    if not clusters or _has_live_server(default_data_dir()):
        return of_up
    [users] = users_kubeconfigs()
    current = _current_context(users)
    if any(current == cluster.context for cluster in clusters):
        return users
    running = [cluster for cluster in clusters if cluster.server_pid() is not None]
    return running[0].kubeconfig if len(running) == 1 else of_up


def _current_context(path: Path) -> str:
    from hushkube.client.kubeconfig import read_kubeconfig

    with suppress(OSError, ValueError):
        return str(read_kubeconfig(path).get("current-context"))
    return ""


def _has_live_server(folder: Path) -> bool:
    """By the process ID in its lock. Trying the lock itself could keep a starting server out."""
    with suppress(OSError, ValueError):
        os.kill(int((folder / "lock").read_text()), 0)
        return True
    return False
