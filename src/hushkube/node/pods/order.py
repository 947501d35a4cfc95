"""Which containers start, restart and stop, and when a pod's work is done. Pure functions of the records."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from hushkube.node.pods.states import ContainerRecord, Exited
from hushkube.node.sandbox.specs import ContainerRole

R = TypeVar("R", bound=ContainerRecord)

FIRST_BACKOFF = 10.0
LAST_BACKOFF = 300.0
STABLE_SECONDS = 600.0
"""A run this long makes the earlier crashes count no more."""


def crash_backoff(crashes: int) -> float:
    """The pause after a number of short runs in a row. The first restart has none."""
    return 0.0 if crashes < 2 else min(FIRST_BACKOFF * 2.0 ** min(crashes - 2, 10), LAST_BACKOFF)


def restarts_after(role: ContainerRole, policy: str, code: int) -> bool:
    match role:
        case ContainerRole.SIDECAR:
            return True
        case ContainerRole.EPHEMERAL:
            return False
        case ContainerRole.INIT:
            return code != 0 and policy != "Never"
        case ContainerRole.MAIN:
            return policy == "Always" or (policy == "OnFailure" and code != 0)


def is_over(record: ContainerRecord, policy: str) -> bool:
    return isinstance(record.state, Exited) and not restarts_after(record.role, policy, record.state.code)


def incomplete(records: Sequence[R]) -> list[R]:
    """The init containers that the pod still waits for.

    One is passed for as long as the sandbox lasts, once a later container has run in it.
    """
    # A main container that has succeeded is not run again, so only the others tell that the sandbox is new.
    afresh = any(record.awaits_sandbox for record in records if record.role is ContainerRole.MAIN)
    waited_for: list[R] = []
    for record in records:
        if record.role is ContainerRole.EPHEMERAL or (record.role is ContainerRole.MAIN and afresh):
            break
        if record.has_run and not record.awaits_sandbox:
            waited_for.clear()
        if (record.role is ContainerRole.INIT and not record.succeeded) or (
            record.role is ContainerRole.SIDECAR and not record.started
        ):
            waited_for.append(record)
    return waited_for


def due(records: Sequence[R], policy: str) -> Iterator[R]:
    """The containers that should be running now, in the order in which they start."""
    gate = next(iter(incomplete(records)), None)
    reached = True
    for record in records:
        if (reached or record.role is ContainerRole.EPHEMERAL) and not is_over(record, policy):
            yield record
        reached = reached and record is not gate


def to_run_again(records: Sequence[R], policy: str) -> list[R]:
    """The containers that run again in a new sandbox. A pod that may not restart runs nothing twice."""
    if policy == "Never" or not any(record.role in (ContainerRole.INIT, ContainerRole.SIDECAR) for record in records):
        return []
    return [
        record
        for record in records
        if record.role in (ContainerRole.INIT, ContainerRole.SIDECAR)
        or (record.role is ContainerRole.MAIN and not is_over(record, policy))
    ]


def work_is_done(records: Sequence[ContainerRecord], policy: str) -> bool:
    """Whether only sidecars and ephemeral containers could still run."""
    if any(
        record.role is ContainerRole.INIT and is_over(record, policy) and not record.succeeded for record in records
    ):
        return True
    return all(is_over(record, policy) for record in records if record.role is ContainerRole.MAIN)


def next_to_stop(records: Sequence[R]) -> list[R]:
    """Whose turn it is for SIGTERM: all but the sidecars at once; then those one by one, last first."""
    alive = [record for record in records if record.alive]
    return [record for record in alive if record.role is not ContainerRole.SIDECAR] or alive[-1:]


def final_phase(records: Sequence[ContainerRecord]) -> str:
    return "Succeeded" if all(record.succeeded for record in records if record.role is ContainerRole.MAIN) else "Failed"
