"""runc quotes what it cannot use, and its words end up in a pod's status, in events and in containerd's log."""

import json

from hushkube.api.kinds import SECRETS
from tests.rigs.bodies import named
from tests.rigs.containers import container_node, event_saying
from tests.rigs.nodes import container, waiting_reason

CANARY = "canary-4c1f9e"


async def test_a_secret_that_cannot_be_a_variable_is_not_quoted(tmp_path, caplog):
    async with container_node(tmp_path) as pods:
        await pods.client.create(SECRETS, named("binary") | {"stringData": {"KEY": f"{CANARY}\0"}})
        await pods.run("a", container("true", envFrom=[{"secretRef": {"name": "binary"}}]))
        pod = await pods.until("a", lambda pod: waiting_reason(pod) == "CreateContainerConfigError")
        await event_saying(pods, "Failed", "the variable KEY holds a NUL character")
        assert CANARY not in json.dumps([pod, await pods.events("Failed")]) + caplog.text
