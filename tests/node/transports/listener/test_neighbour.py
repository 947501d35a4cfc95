"""Processes of the test's own that call themselves kube-apiserver, each listening and then calling the test."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from hushkube.node.transports.listener.neighbour import is_bare_api_server
from tests.rigs.lan import own_lan
from tests.rigs.process import UNPRIVILEGED

_PROCESS = """
import pathlib, socket, sys
pathlib.Path("/proc/self/comm").write_text(sys.argv[1])
listener = socket.create_server((sys.argv[2], 6443), family=socket.AF_INET6 if ":" in sys.argv[2] else socket.AF_INET)
call = socket.create_connection(("127.0.0.1", 10250))
sys.stdin.read()
"""


@pytest.fixture
def is_let_in(monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    with ExitStack() as stack:
        stack.enter_context(own_lan())
        node = stack.enter_context(socket.create_server(("127.0.0.1", 10250)))
        node.settimeout(30)

        def call(name, host, *flags, user=()):
            command = [*user, sys.executable, "-Sc", _PROCESS, name, host, *flags]
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            accepted, caller = node.accept()
            with accepted:
                return is_bare_api_server("https://127.0.0.1:6443", caller, node.getsockname())

        yield call


def test_the_server_is_known_and_a_namesake_at_the_same_port_is_not(is_let_in):
    assert is_let_in("kube-apiserver", "127.0.0.1")
    assert not is_let_in("kube-apiserver", "::")


@pytest.mark.parametrize(
    "process",
    [
        ("envoy", "127.0.0.1"),
        ("kube-apiserver", "127.0.0.2"),
        ("kube-apiserver", "127.0.0.1", "--kubelet-client-certificate=own.crt"),
    ],
)
def test_another_program_or_server_or_one_with_a_certificate_is_not(is_let_in, process):
    assert not is_let_in(*process)


def test_a_server_of_another_user_is_not(is_let_in):
    assert not is_let_in("kube-apiserver", "127.0.0.1", user=UNPRIVILEGED)
