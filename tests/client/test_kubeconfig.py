import pytest

from hushkube.client.kubeconfig import load_kubeconfig
from hushkube.errors import FatalError

TWO_CONTEXTS = """\
current-context: b
clusters: [{name: a, cluster: {server: "https://a"}}, {name: b, cluster: {server: "https://b/"}}]
users: [{name: a, user: {exec: {command: login}}}, {name: b, user: {tokenFile: token}}]
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: b}}]
"""


@pytest.mark.parametrize("text", [TWO_CONTEXTS, "\ufeff" + TWO_CONTEXTS.replace("\n", "\r\n")])
def test_the_current_context_is_used_and_files_are_found_beside_it(tmp_path, text):
    (tmp_path / "token").write_text("secret\n")
    (tmp_path / "config").write_bytes(text.encode())
    credentials = load_kubeconfig(tmp_path / "config")
    assert (credentials.server, credentials.token) == ("https://b", "secret")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (None, "hushkube up"),
        ("", "not a kubeconfig"),
        ("clusters: [", "line 1|line 2"),
        (TWO_CONTEXTS, "token: No such file"),
        (TWO_CONTEXTS.replace("context: b", "context: a"), "`exec`"),
        (TWO_CONTEXTS.replace("context: b", "context: c"), "no context named 'c'"),
    ],
)
def test_a_kubeconfig_that_cannot_be_used_says_why(tmp_path, text, why):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(FatalError, match=why):
        load_kubeconfig(tmp_path / "config")
