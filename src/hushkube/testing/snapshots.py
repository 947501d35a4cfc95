"""A cluster's objects at one moment, from which further clusters can start."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from hushkube.testing.launcher import ClusterHost


class Snapshot:
    """What `Cluster.snapshot` returns, and `Cluster(snapshot=...)` takes. It is kept in memory while it is held."""

    def __init__(self, host: ClusterHost, name: str, options: Mapping[str, Any], webhook_urls: tuple[str, ...]) -> None:
        self._host = host
        self._name = name
        self._options = options
        self._webhook_urls = webhook_urls
        weakref.finalize(self, host.unused_snapshots.append, name)
