"""Runs `async def` tests, and fails any test during which the product logs an error."""

import asyncio
import inspect
import logging
import os
import signal
import tempfile
import uuid
from pathlib import Path

import pytest
import uvloop
from hypothesis import settings

from hushkube.node.keeper.id_maps import remove_tree
from tests.rigs.virtual_time import VirtualLoop

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_FILES = (
    "bench/",
    "cli/test_backup",
    "controllers/test_convergence",
    "controllers/test_restarts",
    "differential/",
    "interop/",
    "limits/test_users",
    "node/bootstrap/",
    "node/runtimes/cri/",
    "node/test_programs",
    "server/peers/test_faults",
    "server/peers/test_servers",
    "store/test_crashes",
    "store/test_etcd",
    "store/test_linearizability",
    "testing/explorer/test_examples",
    "testing/explorer/test_runs",
)
SLOW_PARAMETERS = ("containerd", "etcd", "upstream")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` leaves the slow tests out, and `make test-all` adds them."""
    for item in items:
        parameters = item.name.partition("[")[2]
        if item.nodeid.removeprefix("tests/").startswith(SLOW_FILES) or any(
            word in parameters for word in SLOW_PARAMETERS
        ):
            item.add_marker(pytest.mark.slow)


def pytest_configure(config):
    os.environ.pop("SUDO_UID", None)  # or each cluster would write a kubeconfig in that user's home
    config.addinivalue_line("markers", "logs_errors: the test makes the product log an error on purpose")
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:  # as under nohup; the programs that tests start would inherit it
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    virtual = pyfuncitem.get_closest_marker("virtual_time")
    with asyncio.Runner(loop_factory=VirtualLoop if virtual else uvloop.new_event_loop) as runner:
        runner.run(pyfuncitem.obj(**arguments))
    return True


@pytest.fixture(scope="session", autouse=True)
def image_stores():
    """A folder for stores, open to the other users that tests become. No pull leaves loopback or sees a real login."""
    folder = Path(tempfile.mkdtemp(prefix="hushkube-images-"))
    folder.chmod(0o1777)
    (folder / "registries.yaml").write_text("offline: true\n")
    (folder / "registries.yaml").chmod(0o644)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUSHKUBE_IMAGE_STORE", str(folder / "shared"))  # for fixtures that outlive a test
        patch.setenv("HUSHKUBE_REGISTRIES", str(folder / "registries.yaml"))
        patch.setenv("DOCKER_CONFIG", str(folder / "docker"))
        yield folder
    remove_tree(folder)


@pytest.fixture(autouse=True)
def image_store_folder(image_stores):
    """The image store of this test and of the processes that it starts. The first to write makes it, and owns it."""
    folder = image_stores / uuid.uuid4().hex
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUSHKUBE_IMAGE_STORE", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def no_logged_errors(request, caplog):
    """A crash that is logged and retried would otherwise pass unseen."""
    yield
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    if errors and not request.node.get_closest_marker("logs_errors"):
        pytest.fail(logging.Formatter().format(errors[0]), pytrace=False)
