import tracemalloc

import pytest

from hushkube.node.pods.expansion import CommandSize, expand, expand_words, probe_command, sub_path_of
from hushkube.node.runtimes.protocol import Blocked
from tests.rigs.nodes import container, is_ready, main, running_node, waiting_reason
from tests.rigs.waiting import eventually

KIB = "x" * 1024


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(A)-$(A)", "$(B)-$(B)"),
        ("$$(A)", "$(A)"),
        ("$$$(B)", "$b"),
        ("$(C) $A $( $", "$(C) $A $( $"),
        ("$()", "$()"),
        ("$(B) $(B $$", "b $(B $"),
    ],
)
def test_only_defined_references_expand_and_only_once(text, expected):
    assert expand(text, {"A": "$(B)", "B": "b"}, "it") == expected


def test_a_text_is_refused_before_it_is_built():
    tracemalloc.start()
    try:
        with pytest.raises(Blocked, match="it is too long: Linux takes less than 128 KiB"):
            expand("$(A)" * 2000, {"A": KIB * 100}, "it")
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["x" * 131071] * 15, None),
        (["x" * 131072], "argument 0 is too long"),
        (["", "é" * 65536], "argument 1 is too long"),
        (["x" * 131071] * 16, "up to argument 15, is too long: Linux takes less than 2048 KiB"),
    ],
    ids=["most", "string", "bytes", "total"],
)
def test_arguments_have_the_kernels_limits(words, why):
    if why is None:
        assert expand_words(words, {}, CommandSize()) == words
    else:
        with pytest.raises(Blocked, match=why):
            expand_words(words, {}, CommandSize())


def test_a_probe_sees_only_what_is_written_in_env():
    variables = [{"name": "A", "value": "a"}, {"name": "B", "value": "$(A)"}, {"name": "C", "valueFrom": {}}]
    assert probe_command(["$(A)", "$(B)", "$(C)", "$(D)"], {"env": variables}) == ["a", "$(A)", "", "$(D)"]


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        ("$(UNSET)/$(EMPTY)/$(A)", "missing value for EMPTY, UNSET"),
        ("$(ROOT)", "leads out of its volume"),
        ("a/$(UP)/b", "leads out of its volume"),
        ("$(KIB)" * 4, "is too long"),
        ("$(NUL)", "NUL"),
    ],
)
def test_a_bad_sub_path_is_refused(expression, why):
    variables = {"EMPTY": "", "A": "a", "ROOT": "/etc", "UP": "..", "KIB": KIB, "NUL": "\0"}
    with pytest.raises(Blocked, match=why):
        sub_path_of({"mountPath": "/v", "subPathExpr": expression}, variables)


def test_only_a_sub_path_expression_is_expanded():
    assert sub_path_of({"mountPath": "/v", "subPathExpr": "$(A)..$$(B)"}, {"A": "a"}) == "a..$(B)"
    assert sub_path_of({"mountPath": "/v", "subPath": "$(A)"}, {"A": "a"}) == "$(A)"


@pytest.mark.virtual_time
async def test_variables_that_double_hold_the_container_up_and_a_probe_that_is_too_long_only_warns(tmp_path):
    doubling = [{"name": f"V{n + 1}", "value": f"$(V{n})$(V{n})"} for n in range(32)]
    probe = {"exec": {"command": ["echo", "$(V0)" * 128]}, "failureThreshold": 1}
    async with running_node(tmp_path) as pods:
        await pods.run("a", container(env=[{"name": "V0", "value": "x"}, *doubling]))
        pod = await pods.until("a", lambda pod: waiting_reason(pod) == "CreateContainerConfigError")
        assert main(pod)["state"]["waiting"]["message"].startswith("the variable V17 is too long")
        await pods.run("b", container(env=[{"name": "V0", "value": KIB}], livenessProbe=probe))
        [event] = await eventually(lambda: pods.events("Unhealthy"))
        assert "errored and resulted in unknown state: argument 1 is too long" in event["message"]
        assert is_ready(await pods.get("b"))
