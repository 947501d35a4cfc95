"""For the commands that ask a running cluster something and end."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.base.errors import FatalError
from hushkube.base.terminal import say_error

if TYPE_CHECKING:
    from hushkube.client.blocking import BlockingClient


@contextmanager
def connected(*kubeconfigs: Path, context: str = "") -> Iterator[BlockingClient]:
    """A failure inside the block is printed as one line, and ends the program."""
    from hushkube.api.status import ApiError
    from hushkube.api.wellknown import OWN_CLIENT
    from hushkube.client.blocking import BlockingClient
    from hushkube.client.kubeconfig import load_kubeconfig

    try:
        yield BlockingClient(load_kubeconfig(*kubeconfigs, context=context, runs_plugins=True), OWN_CLIENT)
    except (ApiError, FatalError) as error:
        say_error(error)
        sys.exit(1)
