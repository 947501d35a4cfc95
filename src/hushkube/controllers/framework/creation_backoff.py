"""Slowing the creation of an owner's pods while nodes reject them."""

from hushkube.api.objects import EMPTY, Object, dig, find_condition, is_deleting, parse_time
from hushkube.base.env import Env

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 300.0
REJECTION_AGE_SECONDS = 3.0
"""A pod that a taint evicts at a younger age has been rejected too."""

_ADMITTED_BY_PHASE = {"Running": True, "Succeeded": True, "Failed": False}


def was_admitted(old: Object, new: Object, now: float) -> bool | None:
    """Whether a pod's node has taken it or rejected it. None if this change shows neither."""
    if not is_deleting(new):
        return _ADMITTED_BY_PHASE.get(dig(new, "status", "phase")) if dig(old, "status", "phase") == "Pending" else None
    if is_deleting(old) or (find_condition(new, "DisruptionTarget") or EMPTY).get("reason") != "DeletionByTaintManager":
        return None
    age = now - parse_time(new["metadata"]["creationTimestamp"])
    return False if age < REJECTION_AGE_SECONDS else None


class CreationBackoff:
    """Exists from a pod's rejection until one runs. Pods are then made in rounds that start at one and double."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._rejected_rounds = 0
        self._round_rejected = False
        self._allowance = 1
        self.not_before = 0.0

    def rejected(self) -> None:
        if not self._round_rejected:
            self._rejected_rounds += 1
            self._round_rejected = True
            self._allowance = 1
            pause = self._env.backoff(self._rejected_rounds, FIRST_PAUSE, LONGEST_PAUSE)
            self.not_before = self._env.clock.now() + pause

    def take(self, wanted: int) -> int:
        """How many of the wanted pods may be made now. For the rest, ask again at `not_before`."""
        now = self._env.clock.now()
        if now < self.not_before or not wanted:
            return 0
        granted = min(wanted, self._allowance)
        self._round_rejected = False
        self._allowance = 2 * granted
        self.not_before = now + FIRST_PAUSE
        return granted
