"""Makes the IngressClass, and waits. All the rest is loaded, and listens, only from the first Ingress on."""

from __future__ import annotations

import asyncio
import itertools
import logging
from contextlib import suppress

from hushkube.api.kinds import INGRESS_CLASSES, INGRESSES
from hushkube.api.objects import Object, annotations_of
from hushkube.api.status import AlreadyExists, ApiError
from hushkube.base.env import Env
from hushkube.base.tasks import background
from hushkube.client.protocol import Client
from hushkube.node.ingress.settings import CLASS, CONTROLLER, DEFAULT_CLASS_ANNOTATION, IngressSettings

FIRST_RETRY = 2.0
LAST_RETRY = 300.0

log = logging.getLogger(__name__)


async def serve_ingresses(client: Client, env: Env, settings: IngressSettings) -> None:
    """Until cancelled."""
    async with background(_insist_on_class(client, env)):
        await _run(client, env, settings)


async def _insist_on_class(client: Client, env: Env) -> None:
    """A webhook may refuse it while its own pod is still starting."""
    for failures in itertools.count(1):
        try:
            await _ensure_class(client)
        except ApiError as error:
            if failures == 2:
                log.warning("cannot create the IngressClass %s: %s", CLASS, error.message)
            await env.clock.real.sleep(env.backoff(failures, FIRST_RETRY, LAST_RETRY))
        else:
            return


async def _ensure_class(client: Client) -> None:
    """It becomes the default class, unless there is one."""
    classes = await client.list(INGRESS_CLASSES)
    if any(each["metadata"]["name"] == CLASS for each in classes):
        return
    has_default = any(annotations_of(each).get(DEFAULT_CLASS_ANNOTATION) == "true" for each in classes)
    metadata = {"name": CLASS, "annotations": {} if has_default else {DEFAULT_CLASS_ANNOTATION: "true"}}
    with suppress(AlreadyExists):  # by another server
        await client.create(INGRESS_CLASSES, {"metadata": metadata, "spec": {"controller": CONTROLLER}})


async def _run(client: Client, env: Env, settings: IngressSettings) -> None:
    ingresses = await client.informer(INGRESSES)
    has_any = asyncio.Event()

    def notice(old: Object | None, new: Object | None) -> None:
        has_any.set()

    try:
        ingresses.subscribe(notice)
        await has_any.wait()
        from hushkube.node.ingress.controller import run_controller

        await run_controller(client, env, settings)
    finally:
        ingresses.unsubscribe(notice)
        client.release(ingresses)
