"""What a container takes from its image and what from its pod, and which fields are lost."""

import pytest

from hushkube.node.images.documents import RunConfig
from hushkube.node.runtimes.image.commands import command_of, stop_signal_of
from hushkube.node.runtimes.image.ignored import ignored_fields
from hushkube.node.sandbox.protocol import Blocked, Launch, Run

DEFAULT_CAPABILITIES = 0xA80425FB
"""What `CapBnd` shows in a container of containerd."""


def command(image=None, **spec):
    pod = {"metadata": {"namespace": "default", "name": "a"}, "spec": {}}
    launch = Launch(Run("main", 0), spec, [*spec.get("command", ()), *spec.get("args", ())], {})
    return command_of(pod, launch, image or RunConfig(cmd=("true",)), one_uid=False)


@pytest.mark.parametrize(
    ("spec", "argv"),
    [
        ({}, ["entry", "cmd"]),
        ({"args": ["arg"]}, ["entry", "arg"]),
        ({"command": ["own"]}, ["own"]),
        ({"command": ["own"], "args": ["arg"]}, ["own", "arg"]),
    ],
)
def test_command_and_args_replace_entry_point_and_cmd(spec, argv):
    assert command(RunConfig(entrypoint=("entry",), cmd=("cmd",)), **spec).argv == argv


def test_a_container_with_no_command_at_all_is_blocked():
    with pytest.raises(Blocked, match="no command specified"):
        command(RunConfig(entrypoint=("",)))


@pytest.mark.parametrize(
    ("user", "context", "wanted"),
    [
        (None, {}, ("0", "")),
        ("app:staff", {}, ("app", "staff")),
        ("app:staff", {"runAsUser": 5}, ("5", "")),
        ("7:8", {"runAsGroup": 0, "runAsNonRoot": True}, ("7", "0")),
    ],
)
def test_the_pods_user_replaces_the_images(user, context, wanted):
    assert command(RunConfig(user=user, cmd=("true",)), securityContext=context).privileges[:2] == wanted


def test_an_image_that_runs_as_root_breaks_the_non_root_policy():
    with pytest.raises(Blocked, match="image will run as root"):
        command(securityContext={"runAsNonRoot": True})


@pytest.mark.parametrize(
    ("asked", "bits"),
    [
        ({}, DEFAULT_CAPABILITIES),
        ({"add": ["net_admin"], "drop": ["CHOWN"]}, DEFAULT_CAPABILITIES + (1 << 12) - 1),
        ({"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]}, 1 << 10),
        ({"add": ["ALL"], "drop": ["CHOWN"]}, (1 << 41) - 2),
    ],
)
def test_capabilities_are_added_and_dropped(asked, bits):
    assert command(securityContext={"capabilities": asked}).privileges.capabilities == bits


@pytest.mark.parametrize(("name", "number"), [(None, 15), ("SIGQUIT", 3), ("int", 2), ("28", 28), ("SIGRTMIN+3", 37)])
def test_a_stop_signal_may_be_written_in_any_of_dockers_ways(name, number):
    assert stop_signal_of({}, RunConfig(stop_signal=name)) == number


@pytest.mark.parametrize("name", ["SIGNONE", "0", "99"])
def test_an_unknown_stop_signal_is_named(name):
    with pytest.raises(Blocked, match=name):
        stop_signal_of({}, RunConfig(stop_signal=name))


def test_the_fields_that_are_ignored_depend_on_the_machine():
    container = {"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}, "securityContext": {"privileged": False}}
    security = {"fsGroup": 5, "seccompProfile": {"type": "Unconfined"}}
    pod = {"spec": {"hostPID": True, "securityContext": security, "containers": [container]}}
    assert ignored_fields(pod, networked=True, one_uid=False, limits_cpu=True) == ["spec.hostPID"]
    assert ignored_fields(pod, networked=True, one_uid=True, limits_cpu=False) == [
        "containers[].resources.limits.cpu",
        "spec.hostPID",
        "spec.securityContext.fsGroup",
    ]
