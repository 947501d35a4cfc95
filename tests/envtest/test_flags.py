"""From kube-apiserver's flags to settings, or to a refusal."""

import pytest

from hushkube.base.errors import FatalError
from hushkube.cluster import envtest_defaults
from hushkube.controllers.names import NAMES
from hushkube.envtest.extras import Extras, parse_extras
from hushkube.envtest.flags import read_flags
from hushkube.envtest.settings import api_settings

ADDRESS = ("127.0.0.1", 1234)
ISSUER = "--service-account-issuer=https://127.0.0.1:1234/"


def settings(*words):
    return api_settings(read_flags([ISSUER, *words]), ADDRESS)


def test_the_test_kits_mode_is_what_envtests_flags_say():
    words = "--allow-privileged=true --authorization-mode=RBAC --disable-admission-plugins=ServiceAccount"
    assert settings(*words.split(), "--service-cluster-ip-range=10.0.0.0/24") == envtest_defaults(ADDRESS)


def test_lists_add_up_and_flags_are_spelled_as_go_allows():
    found = settings(
        *("--disable-admission-plugins=ServiceAccount", "", "--disable_admission_plugins", "Priority,PodSecurity"),
        *("--allow-privileged", "-v", "4", "--service-node-port-range=1-2", "--service-node-port-range=80-90"),
        "--api-audiences=a,b",
    )
    assert found.disable_admission_plugins == ("ServiceAccount", "Priority", "PodSecurity")
    assert (found.allow_privileged, found.node_ports, found.audiences) == (True, range(80, 91), ("a", "b"))


@pytest.mark.parametrize(
    "flag",
    [
        "--feature-gates=SidecarContainers=true,kube:WatchList=True,ImageVolume=false,AllAlpha=false",
        "--runtime-config=api/alpha=false,apps/v1,batch/v1/jobs=true,resource.k8s.io/v1beta1=false",
        "--anonymous-auth",
        "--emulated-version=1.34",
        "--max-requests-inflight=800",
    ],
)
def test_what_changes_nothing_is_accepted(flag):
    assert settings(flag) == settings()


@pytest.mark.parametrize(
    "flag",
    [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--feature-gates=WatchList=false",
        "--feature-gates=Unheard=false",
        "--runtime-config=api/all=true",
        "--runtime-config=api/all=false",
        "--runtime-config=batch/v1=false",
        "--runtime-config=admissionregistration.k8s.io/v1beta1",
        "--anonymous-auth=false",
        "--authorization-mode=Webhook",
        "--service-cluster-ip-range=10.0.0.0/24,fd00::/108",
        "--service-cluster-ip-range=10.0.0.0/31",
        "--service-node-port-range=9-1",
        "--advertise-address=here",
        "--client-ca-file=/absent",
        "--token-auth-file=tokens.csv",
        "--oidc-issuer-url=https://issuer.test",
        "stray",
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(flag):
    with pytest.raises(FatalError, match=flag.partition("=")[0]):
        settings(flag)


def test_extras():
    assert parse_extras("") == Extras()
    assert parse_extras("nodes, faults,job") == Extras(frozenset({"job"}), 1, faults=True)
    assert parse_extras("controllers,gc,nodes=30") == Extras(NAMES, 30)


@pytest.mark.parametrize(
    "word", ["true", "nodes=", "nodes=-1", "nodes=10001", "nodes=" + "9" * 5000], ids=lambda word: word[:12]
)
def test_a_mistake_in_the_extras_is_named(word):
    with pytest.raises(FatalError, match=f"HUSHKUBE_ENVTEST has '{word}'"):
        parse_extras(f"gc,{word}")
