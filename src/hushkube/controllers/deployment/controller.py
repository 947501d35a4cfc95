"""Wakes a Deployment when it or one of its ReplicaSets changes, or when Recreate sees an old pod end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.kinds import DEPLOYMENTS, PODS, REPLICA_SETS
from hushkube.api.objects import Key, dig, is_finished, key_of
from hushkube.api.status import Forbidden, Invalid
from hushkube.controllers.deployment.plan import Lookups, plan
from hushkube.controllers.deployment.status import status_after_refusal
from hushkube.controllers.framework.actions import Action, WriteWithEvents, set_status
from hushkube.controllers.framework.controller_ref import Dependents, OwnerController, controlled_by, controller_key
from hushkube.controllers.framework.indexes import by_owner

if TYPE_CHECKING:
    from hushkube.api.generated.types import Deployment, Pod, ReplicaSet


class Deployments(OwnerController["Deployment"]):
    """Creates and scales each Deployment's ReplicaSets, so that its pods follow its template and its strategy."""

    component = "deployment-controller"
    kind = DEPLOYMENTS

    async def start(self) -> None:
        await super().start()
        self._sets = await self.informer(REPLICA_SETS)
        self._pods = await self.informer(PODS)
        self._dependents = Dependents(self, REPLICA_SETS, self._sets)
        self.subscribe(self._sets, self._dependents.enqueue_owners)
        self.listen_while_any(self._pods, self._pod_changed)

    def invalidate(self, key: Key) -> None:
        self._dependents.invalidate(key)

    async def sync(self, obj: Deployment) -> None:
        await self._dependents.claim(obj)
        lookups = Lookups(lambda name: self._sets.get(key_of(obj)[0], name), self._has_live_pods)
        now = self.env.clock.now()
        actions = list(plan(obj, controlled_by(self._sets, obj), lookups, now))
        try:
            await self.perform(key_of(obj), actions)
        except (Forbidden, Invalid) as error:
            if not error.has_cause("NamespaceTerminating") and self._lacks_planned_set(actions):
                status = status_after_refusal(obj, error.message, now)
                await self.perform(key_of(obj), set_status(DEPLOYMENTS, obj, status))
            raise

    def _lacks_planned_set(self, actions: list[Action]) -> bool:
        return any(
            isinstance(each, WriteWithEvents) and not self._sets.get(*key_of(each.write.obj)) for each in actions
        )

    def _has_live_pods(self, replica_set: ReplicaSet) -> bool:
        return not all(map(is_finished, self._pods.index(by_owner)[replica_set["metadata"]["uid"]]))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or (new is not None and not is_finished(new)):
            return
        set_key = controller_key(old, REPLICA_SETS)
        replica_set = self._sets.get(*set_key) if set_key else None
        if replica_set is None or replica_set["spec"]["replicas"]:
            return
        key = controller_key(replica_set, DEPLOYMENTS)
        deployment = self.objects.get(*key) if key else None
        if deployment and dig(deployment, "spec", "strategy", "type") == "Recreate":
            self.enqueue(key_of(deployment))
