"""Moving objects between the version that is stored and the one that a client speaks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hushkube.api.builtin.conversion import convert
from hushkube.api.codecs.json import check_size
from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, dig, key_of, with_fields, with_metadata
from hushkube.api.status import ApiError, InternalError
from hushkube.base.env import Env
from hushkube.registry.catalog import Catalog
from hushkube.registry.webhook_client import WebhookClient, WebhookError

WEBHOOK_TIMEOUT = 30


class Versions:
    """Converts objects between the versions of a kind, through a webhook if its CRD names one."""

    def __init__(self, catalog: Catalog, webhook_client: WebhookClient, env: Env) -> None:
        self._catalog = catalog
        self._webhook_client = webhook_client
        self._env = env

    def is_plain(self, kind: Kind[Any]) -> bool:
        """Whether every stored object is already what this kind shows."""
        definition = self._catalog.definition(kind)
        return kind.stored_as is None and (definition is None or definition["metadata"].get("generation", 1) == 1)

    async def show(self, kind: Kind[Any], stored: Object) -> Object:
        return stored if self.is_plain(kind) else (await self.show_all(kind, [stored]))[0]

    async def show_all(self, kind: Kind[Any], stored: Sequence[Object]) -> Sequence[Object]:
        if self.is_plain(kind):
            return stored
        if self._catalog.definition(kind) is None:
            return await self.convert(stored, kind.stored_as or kind, kind)
        # The schema may have changed since an object was written: it is read with today's defaults and pruning.
        current = [self._conform(kind, obj) for obj in stored]
        return await self.convert(current, kind.stored_as or kind, kind)

    async def to_stored(self, kind: Kind[Any], obj: Object) -> Object:
        return obj if kind.stored_as is None else (await self.convert([obj], kind, kind.stored_as))[0]

    async def convert(self, objects: Sequence[Object], source: Kind[Any], target: Kind[Any]) -> Sequence[Object]:
        """Custom objects may each be in any version, whatever `source` says."""
        definition = self._catalog.definition(target)
        if definition is None:
            return objects if source == target else [convert(obj, source, target) for obj in objects]
        foreign = [obj for obj in objects if obj["apiVersion"] != target.api_version]
        if foreign and dig(definition, "spec", "conversion", "strategy") == "Webhook":
            converted = iter(await self._by_webhook(definition["spec"]["conversion"]["webhook"], foreign, target))
        else:
            converted = (with_fields(obj, apiVersion=target.api_version) for obj in foreign)
        return [
            obj if obj["apiVersion"] == target.api_version else self._conform(target, next(converted))
            for obj in objects
        ]

    def _conform(self, kind: Kind[Any], obj: Object) -> Object:
        own: Kind[Any] = Kind(kind.group, obj["apiVersion"].rpartition("/")[2], kind.plural, kind.name)
        try:
            return self._catalog.strategy(own).conform(obj, None).obj
        except ApiError:  # its version is no longer served, or it no longer fits: it must still be readable
            return obj

    async def _by_webhook(self, webhook: Object, objects: Sequence[Object], target: Kind[Any]) -> list[Object]:
        version = next(v for v in webhook["conversionReviewVersions"] if v in ("v1", "v1beta1"))
        request = {"uid": self._env.new_uid(), "desiredAPIVersion": target.api_version, "objects": objects}
        review = {"apiVersion": f"apiextensions.k8s.io/{version}", "kind": "ConversionReview", "request": request}
        try:
            response = await self._webhook_client.review(webhook["clientConfig"], review, WEBHOOK_TIMEOUT)
            if dig(response, "result", "status") != "Success":
                raise WebhookError(dig(response, "result", "message") or "its result is not Success")
            answers = response.get("convertedObjects")
            if not isinstance(answers, list) or len(answers) != len(objects):
                raise WebhookError(f"it did not return {len(objects)} objects")
            return [_checked(answer, obj, target) for answer, obj in zip(answers, objects, strict=True)]
        except WebhookError as error:
            source = f"{objects[0]['apiVersion']}, Kind={target.name}"
            raise InternalError(f"conversion webhook for {source} failed: {error}") from None


def _checked(answer: object, original: Object, target: Kind[Any]) -> Object:
    """Of the metadata, a webhook may change only labels and annotations."""
    if not isinstance(answer, dict) or (answer.get("apiVersion"), answer.get("kind")) != (
        target.api_version,
        target.name,
    ):
        raise WebhookError(f"it returned something other than a {target.api_version} {target.name}")
    if (dig(answer, "metadata", "namespace") or "", dig(answer, "metadata", "name")) != key_of(original):
        raise WebhookError("it changed an object's name or namespace")
    check_size(answer)
    marks = {name: answer["metadata"].get(name) or None for name in ("labels", "annotations")}
    for mark in filter(None, marks.values()):
        if not isinstance(mark, dict) or not all(isinstance(value, str) for value in mark.values()):
            raise WebhookError("it returned labels or annotations that are not text")
    return with_metadata({**answer, "metadata": original["metadata"]}, **marks)
