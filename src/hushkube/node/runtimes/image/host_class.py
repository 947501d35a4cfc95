"""The RuntimeClass `host`, without which the server refuses a pod that names it."""

import itertools
import logging

from hushkube.api.kinds import RUNTIME_CLASSES
from hushkube.api.status import AlreadyExists, ApiError, Forbidden, NotFound
from hushkube.node.runtimes.process.commands import HOST_CLASS
from hushkube.node.settings import Uplink

FIRST_RETRY = 0.5
LAST_RETRY = 60.0

log = logging.getLogger(__name__)


async def ensure_host_class(uplink: Uplink) -> None:
    """Tries until the server has answered."""
    for failures in itertools.count(1):
        try:
            await _create_if_absent(uplink)
        except AlreadyExists:  # by another node
            return
        except Forbidden:
            log.info('this node may not create the RuntimeClass "%s", so an administrator has to', HOST_CLASS)
            return
        except (ApiError, OSError):
            await uplink.env.clock.real.sleep(uplink.env.backoff(failures, FIRST_RETRY, LAST_RETRY))
        else:
            return


async def _create_if_absent(uplink: Uplink) -> None:
    try:
        await uplink.client.get(RUNTIME_CLASSES, "", HOST_CLASS)
    except NotFound:
        await uplink.client.create(RUNTIME_CLASSES, {"metadata": {"name": HOST_CLASS}, "handler": HOST_CLASS})
