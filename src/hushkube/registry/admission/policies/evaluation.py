"""Running policies on one request, without letting a costly one stall the server."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from hushkube.api.cel.admission import request_values
from hushkube.api.cel.budget import Budget
from hushkube.api.cel.errors import OutOfTime
from hushkube.api.cel.library.authorization import Authorize, Question
from hushkube.api.cel.policy import CompiledPolicy, Outcome
from hushkube.api.kinds import NAMESPACES, Kind
from hushkube.api.objects import Object, with_metadata
from hushkube.registry.admission.conditions import answer_question
from hushkube.registry.admission.requests import admission_request, shown_as
from hushkube.registry.admission.steps import PluginContext
from hushkube.registry.call import Attributes

BRIEF_SECONDS = 0.02
"""Of CPU time on the event loop, for all the policies of one request. What is left then runs in a thread."""
MAX_SECONDS = 30.0
"""Of CPU time in that thread, for one policy with one parameter."""

_ABOUT_THE_REQUEST = frozenset({"request", "authorizer", "authorizer.requestResource"})
_thread = ThreadPoolExecutor(1, "policies")


class Evaluation:
    """What the policies of one request share. A variable is made only if an expression names it."""

    def __init__(self, context: PluginContext, attributes: Attributes, obj: Object | None) -> None:
        self._context = context
        self._attributes = attributes
        self._obj = obj
        self._converted: dict[Kind[Any], tuple[Object | None, Object | None]] = {}
        self._budget = Budget(0, BRIEF_SECONDS)

    async def run(self, policy: CompiledPolicy, kind: Kind[Any], params: Object | None) -> Outcome:
        """The policy sees the objects in the version of `kind`."""
        new = self._obj
        old = self._attributes.old
        if kind is not self._attributes.call.kind:
            new, old = await self._convert(kind)
        values = {"object": new, "oldObject": old, "params": params, "namespaceObject": self._namespace(policy)}
        try:
            self._budget.check_time()
            return policy.evaluate(self._with_request(policy, kind, values, self._authorize), self._budget)
        except OutOfTime:
            pass
        loop = asyncio.get_running_loop()
        whole = self._with_request(policy, kind, values, partial(self._authorize_from_thread, loop))
        return await loop.run_in_executor(_thread, _evaluate_at_length, policy, whole)

    async def _convert(self, kind: Kind[Any]) -> tuple[Object | None, Object | None]:
        if kind not in self._converted:
            show = partial(shown_as, self._context.versions, kind, self._attributes.call)
            self._converted[kind] = await show(self._obj), await show(self._attributes.old)
        return self._converted[kind]

    def _namespace(self, policy: CompiledPolicy) -> Object | None:
        if "namespaceObject" not in policy.names:
            return None
        namespace = self._context.store[NAMESPACES].get("", self._attributes.call.namespace)
        return with_metadata(namespace, managedFields=None, ownerReferences=None) if namespace else None

    def _with_request(
        self, policy: CompiledPolicy, kind: Kind[Any], values: dict[str, Any], authorize: Authorize
    ) -> Mapping[str, Any]:
        if policy.names.isdisjoint(_ABOUT_THE_REQUEST):
            return values
        request = admission_request(kind, self._attributes, self._obj, values["object"], values["oldObject"])
        return request_values(request, authorize) | values

    def _authorize(self, question: Question) -> str | None:
        return answer_question(self._context.authorizer, self._attributes.call.user, question)

    def _authorize_from_thread(self, loop: asyncio.AbstractEventLoop, question: Question) -> str | None:
        """Only the event loop may read the store."""

        async def authorize() -> str | None:
            return self._authorize(question)

        return asyncio.run_coroutine_threadsafe(authorize(), loop).result(MAX_SECONDS)


def _evaluate_at_length(policy: CompiledPolicy, values: Mapping[str, Any]) -> Outcome:
    try:
        return policy.evaluate(values, Budget(0, MAX_SECONDS))
    except (OutOfTime, TimeoutError):
        return policy.failed(str(OutOfTime()))
