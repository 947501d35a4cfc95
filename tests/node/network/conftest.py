import pytest

from hushkube.node.network.rootless import pasta


@pytest.fixture
def without_pasta(monkeypatch):
    monkeypatch.setattr(pasta, "TUN", "/absent")
