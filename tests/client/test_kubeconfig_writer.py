import pytest

from hushkube.base.errors import FatalError
from hushkube.client.credentials import Credentials
from hushkube.client.kubeconfig import read_kubeconfig
from hushkube.client.kubeconfig_writer import add_context, admin_kubeconfig, update_kubeconfig

BEFORE = Credentials("https://127.0.0.1:1", "old CA", "old token")
AFTER = Credentials("https://127.0.0.1:2", "new CA", "new token")
OTHERS = """\
- name: work
  context: {cluster: work, user: work, namespace: "y", extensions: [{name: "1e3", extension: {when: "2020-01-01"}}]}
preferences: {colors: true}
"""


@pytest.fixture
def edited(tmp_path):
    """As after `kubectl config set-context` and `use-context`."""
    text = admin_kubeconfig(BEFORE).decode().replace('namespace: "default"', "namespace: shop")
    path = tmp_path / "kubeconfig"
    path.write_text("# mine\n" + text.replace("current-context: hushkube", "current-context: work") + OTHERS)
    return path


def test_only_our_own_entries_change(edited):
    expected = read_kubeconfig(edited)
    expected["clusters"][0]["cluster"] = {"server": AFTER.server, "certificate-authority-data": "bmV3IENB"}
    expected["users"][0]["user"] = {"token": AFTER.token}
    edited.chmod(0o640)
    update_kubeconfig(edited, AFTER)
    assert read_kubeconfig(edited) == expected
    assert edited.stat().st_mode & 0o777 == 0o640


def test_a_file_that_is_right_keeps_its_comments(edited):
    before = edited.read_bytes()
    update_kubeconfig(edited, BEFORE)
    assert edited.read_bytes() == before


def test_entries_that_were_removed_come_back_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "real").write_text("clusters: null\ncontexts:\n" + OTHERS)
    (tmp_path / "link").symlink_to("real")
    update_kubeconfig(tmp_path / "link", AFTER)
    config = read_kubeconfig(tmp_path / "real")
    assert [context["name"] for context in config["contexts"]] == ["work", "hushkube"]
    assert config["users"] == [{"name": "hushkube-admin", "user": {"token": AFTER.token}}]
    assert (tmp_path / "link").is_symlink()


def test_a_damaged_file_is_kept_aside(tmp_path, caplog):
    path = tmp_path / "kubeconfig"
    for text in ("users: [first", "users: [second"):
        path.write_text(text)
        update_kubeconfig(path, AFTER)
    assert path.read_bytes() == admin_kubeconfig(AFTER)
    assert [file.read_text() for file in sorted(tmp_path.glob("*.damaged-*"))] == ["users: [first", "users: [second"]
    assert "kubeconfig.damaged-2" in caplog.text


@pytest.mark.parametrize("first", ["", "preferences: {}\n"])
def test_a_file_with_a_further_document_is_never_written_without_it(tmp_path, first):
    path = tmp_path / "config"
    text = f"---\n{first}---\ncontexts:\n{OTHERS}"
    path.write_text(text)
    with pytest.raises(FatalError, match="several YAML documents"):
        add_context(path, "hushkube-shop", AFTER)
    assert path.read_text() == text
