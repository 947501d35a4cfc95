import time

import pytest

from hushkube.auth.pki import Pki
from hushkube.base.errors import FatalError
from hushkube.client.kubeconfig import load_kubeconfig

TWO_CONTEXTS = """\
current-context: b
clusters: [{name: a, cluster: {server: "https://a"}}, {name: b, cluster: {server: "https://b/"}}]
users: [{name: a, user: {exec: {command: login}}}, {name: b, user: {tokenFile: token}}]
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: b}}]
"""
NO_FILE = TWO_CONTEXTS.replace("tokenFile: token", "token: inline")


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
        ("", "it has no context"),
        ("- a list", "not a kubeconfig"),
        ("clusters: 5", "not a kubeconfig"),
        (TWO_CONTEXTS.replace("tokenFile: token", "as-groups: [a]"), "and no `as`"),
        (TWO_CONTEXTS.replace("tokenFile: token", 'as: "a\\nb"'), "not one line"),
        (NO_FILE.replace('b/"', 'b/", proxy-url: "ftp://me:secret@proxy"'), "proxy-url must begin"),
        (NO_FILE.replace('b/"', 'b/", certificate-authority-data: bm9uc2Vuc2U='), "has no certificate in PEM form"),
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


def test_a_token_file_with_a_second_line_is_named_and_not_quoted(tmp_path):
    (tmp_path / "token").write_text("first-secret\nsecond-secret\n")
    (tmp_path / "config").write_text(TWO_CONTEXTS)
    with pytest.raises(FatalError, match=r"tokenFile, .*token, must hold one line") as refusal:
        load_kubeconfig(tmp_path / "config")
    assert "-secret" not in str(refusal.value)


@pytest.mark.parametrize("password", ["secret/word", "secret#word", "[secret]"])
def test_a_proxys_password_is_not_quoted(tmp_path, password):
    (tmp_path / "config").write_text(NO_FILE.replace('b/"', f'b/", proxy-url: "http://me:{password}@proxy:port"'))
    with pytest.raises(FatalError, match="proxy-url has a bad host or port") as refusal:
        load_kubeconfig(tmp_path / "config")
    assert "secret" not in str(refusal.value)


def test_a_token_file_wins_over_a_token_unless_it_is_missing(tmp_path):
    (tmp_path / "config").write_text(TWO_CONTEXTS.replace("tokenFile", "token: inline, tokenFile"))
    assert load_kubeconfig(tmp_path / "config").token == "inline"
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsaved\r\n")
    assert load_kubeconfig(tmp_path / "config").token == "saved"


def test_of_several_files_the_first_to_name_a_thing_decides(tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/token").write_text("beside its own file")
    (tmp_path / "empty").write_text("")
    (tmp_path / "first").write_text(
        "current-context: mine\ncontexts: [{name: mine, context: {cluster: b, user: b, namespace: shop}}]\n"
        'clusters: [{name: b, cluster: {server: "https://first"}}]'
    )
    (tmp_path / "other/second").write_text(TWO_CONTEXTS)
    credentials = load_kubeconfig(*(tmp_path / name for name in ("absent", "empty", "first", "other/second")))
    assert credentials.server == "https://first"
    assert credentials.token == "beside its own file"
    assert credentials.namespace == "shop"


def test_a_ca_file_may_have_comments(tmp_path):
    ca_pem = Pki(tmp_path / "pki", time.time()).ca_pem
    (tmp_path / "ca.pem").write_text(f"\ufeff# Főtanúsítvány\n{ca_pem}# the end\n".replace("\n", "\r\n"))
    (tmp_path / "config").write_text(NO_FILE.replace('b/"', 'b/", certificate-authority: ca.pem'))
    assert load_kubeconfig(tmp_path / "config").ca_pem == ca_pem
