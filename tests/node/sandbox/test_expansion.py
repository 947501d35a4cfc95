import tracemalloc

import pytest

from hushkube.node.sandbox.expansion import CommandSize, expand, expand_words, probe_command, sub_path_of
from hushkube.node.sandbox.protocol import Blocked
from tests.rigs.limits import stated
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


def test_an_argument_has_the_kernels_limit_in_bytes():
    limit = stated("One argument or variable of a container, after `$(VAR)` is expanded and with a closing NUL")
    assert expand_words(["$(A)"], {"A": "x" * (limit - 1)}, CommandSize()) == ["x" * (limit - 1)]
    for word in ("x" * limit, "é" * (limit // 2)):
        with pytest.raises(Blocked, match="argument 1 is too long"):
            expand_words(["", word], {}, CommandSize())


def test_all_arguments_together_have_the_kernels_limit():
    words = ["x" * (1024 - 9)] * (stated("All of them together, with 8 bytes more for each") // 1024)
    assert expand_words(words, {}, CommandSize()) == words
    with pytest.raises(Blocked, match="up to argument 2047, is too long"):
        expand_words([f"{words[0]}x", *words[1:]], {}, CommandSize())


def test_a_sub_path_has_the_kernels_limit():
    mount = {"mountPath": "/v", "subPathExpr": "$(A)"}
    longest = "x" * (stated("A `subPath`, with a closing NUL") - 1)
    assert sub_path_of(mount, {"A": longest}) == longest
    with pytest.raises(Blocked, match="is too long"):
        sub_path_of(mount, {"A": longest[1:] + "é"})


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
