import pytest

from hushkube.client.informer import Informer
from hushkube.node.ingress.routes import Routes, bad_patterns_of
from hushkube.node.ingress.settings import CONTROLLER, DEFAULT_CLASS_ANNOTATION
from tests.rigs.ingress import backend, nginx, rule
from tests.rigs.limits import stated


def ingress_class(name, controller=CONTROLLER, default="false"):
    metadata = {"name": name, "annotations": {DEFAULT_CLASS_ANNOTATION: default}}
    return {"metadata": metadata, "spec": {"controller": controller}}


def routes_of(*specs, classes=None, annotations=None):
    """The first is the oldest."""
    classes = classes or [ingress_class("hushkube", default="true")]
    ingresses = {}
    for age, spec in enumerate(specs):
        metadata = {"namespace": "default", "name": f"i{9 - age}", "creationTimestamp": str(age)}
        ingresses[metadata["name"]] = {"metadata": {**metadata, "annotations": annotations or {}}, "spec": spec}
    return Routes(
        Informer({"default": ingresses}), Informer({"": {each["metadata"]["name"]: each for each in classes}})
    )


def service_for(routes, host, path="/"):
    route = routes.find(host, path)
    return route and route.backend["service"]["name"]


@pytest.mark.parametrize(
    ("kind", "given", "matching", "others"),
    [
        ("Prefix", "/", ["/", "/a/b"], []),
        ("Exact", "/foo", ["/foo", "//foo", "/a/../foo"], ["/foo/", "/Foo", "/foo/a", "/"]),
        ("Exact", "/foo/", ["/foo/"], ["/foo"]),
        ("Prefix", "/a/bb", ["/a/bb", "/a/bb/", "/a/bb/c"], ["/a/b", "/a/bbb", "/a", "/a/bb/../c"]),
        ("Prefix", "/a/", ["/a", "/a/", "/a/b"], ["/ab"]),
        ("ImplementationSpecific", "/a", ["/a", "/a/b"], ["/ab"]),
        ("ImplementationSpecific", "", ["/", "/a"], []),
    ],
)
def test_path_types(kind, given, matching, others):
    routes = routes_of({"rules": [rule("", (kind, given, "web"))]})
    assert [path for path in (*matching, *others) if routes.find("any", path)] == matching


@pytest.mark.parametrize(
    ("host", "path", "expected"),
    [
        ("shop.test", "/cart", "exact"),
        ("shop.test", "/cart/1", "cart"),
        ("SHOP.test.", "/cart/items/1", "items"),
        ("shop.test", "/other", "shops-default"),
        ("a.test", "/", "wild"),
        ("a.b.test", "/any", "hostless"),
        ("test", "/any", "hostless"),
        ("a.b.test", "/", "catch-all"),
    ],
)
def test_the_closest_host_and_then_the_longest_path_win(host, path, expected):
    routes = routes_of(
        {"rules": [rule("shop.test", ("Prefix", "/cart/", "cart"))], "defaultBackend": backend("shops-default")},
        {"rules": [rule("shop.test", ("Prefix", "/cart", "younger"), ("Exact", "/cart", "exact"))]},
        {"rules": [rule("shop.test", ("Prefix", "/cart/items", "items")), rule("*.test", ("Prefix", "/", "wild"))]},
        {"rules": [rule("", ("Prefix", "/any", "hostless")), {"host": "bare.test"}]},
        {"defaultBackend": backend("catch-all")},
    )
    assert service_for(routes, host, path) == expected


@pytest.mark.parametrize(
    ("name", "annotation", "default", "is_served"),
    [
        ("hushkube", None, "other", True),
        ("alias", None, "other", True),
        ("other", None, "hushkube", False),
        ("missing", None, "hushkube", False),
        (None, "hushkube", "other", True),
        (None, "nginx", "hushkube", False),
        (None, None, "hushkube", True),
        (None, None, "other", False),
        (None, None, None, False),
    ],
)
def test_only_ingresses_of_our_classes_are_served(name, annotation, default, is_served):
    controllers = {"hushkube": CONTROLLER, "alias": CONTROLLER, "other": "other.test/ingress"}
    classes = [ingress_class(each, controllers[each], str(each == default).lower()) for each in controllers]
    spec = {"rules": [rule("a", ("Prefix", "/", "web"))], "defaultBackend": backend(), "ingressClassName": name}
    routes = routes_of(spec, classes=classes, annotations=annotation and {"kubernetes.io/ingress.class": annotation})
    assert [service_for(routes, host) for host in "ab"] == ["web" if is_served else None] * 2


@pytest.mark.parametrize(
    ("given", "target", "path", "expected"),
    [
        ("/api(/|$)(.*)", "/$2", "/api", "/"),
        ("/api(/|$)(.*)", "/$2", "/API/a/b/", "/a/b/"),
        ("/api(/|$)(.*)", "/v1/$2", "/api/a/../b", "/v1/b"),
        ("/api(/|$)(.*)", "/$2", "/api/a%20b%3Fc%25%0D%FF%C3%BC", "/a%20b%3Fc%25%0D%FF%C3%BC"),
        ("/api/(.*)", "/find?name=$1$7", "/api/a&b=c", "/find?name=a%26b%3Dc"),
        ("/grüße/(.*)", "/$1", "/GR%C3%BC%C3%9Fe/a", "/a"),
        ("/shop", "/", "/shopping/cart", "/"),
        ("/", "/", "/cart", None),
    ],
)
def test_a_rewrite_target_replaces_the_whole_path(given, target, path, expected):
    spec = {"rules": [rule("", ("ImplementationSpecific", given, "web"))]}
    assert routes_of(spec, annotations=nginx(rewrite_target=target)).find("a", path).target == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/a/123", "number"),
        ("/A/1x", "number"),
        ("/a/x", "short"),
        ("/ab", "short"),
        ("/b/a/1", None),
        ("/a/../b", None),
    ],
)
def test_of_regular_expressions_the_longest_that_matches_the_beginning_wins(path, expected):
    kind = "ImplementationSpecific"
    paths = ("Exact", "/a", "short"), (kind, "/a/[0-9]+", "number"), (kind, "/(?!unsupported)", "bad")
    assert (
        service_for(routes_of({"rules": [rule("", *paths)]}, annotations=nginx(use_regex="true")), "a", path)
        == expected
    )


def test_an_expression_that_could_take_long_to_match_is_refused():
    length = stated("A path that is a regular expression")
    groups = stated("Its groups that capture")
    steps = stated("Its RE2 instructions: one for a character, and a few for each repeat")
    for allowed, refused, why in (
        ("/" + "(?:)" * (length // 4 - 1) + "aaa", "/" + "(?:)" * (length // 4), "bytes"),
        ("/" + "(.*)" * groups, "/" + "(.*)" * (groups + 1), "groups"),
        (f"/[ab]{{{steps - 10}}}", f"/[ab]{{{steps}}}", "instructions"),
        ("/[^/]{1,255}", "/" + r"\pL{1000}" * 100, "too large"),
    ):
        spec = {"rules": [rule("", *(("ImplementationSpecific", path, "web") for path in (allowed, refused)))]}
        [(path, fault)] = bad_patterns_of(
            {"metadata": {"name": "a", "annotations": nginx(use_regex="true")}, "spec": spec}
        )
        assert path == refused and why in fault


def test_a_name_picks_its_secret_as_a_host_picks_rules():
    routes = routes_of(
        {"tls": [{"hosts": ["*.test"], "secretName": "wild"}, {"hosts": ["a.test"], "secretName": "a"}, {}]},
        {"tls": [{"secretName": "of-rules"}], "rules": [{"host": "b.test"}]},
    )
    found = [[name for _, name in routes.secrets_for(host)] for host in ("a.test", "b.test", "c.test", "other", "")]
    assert found == [["a"], ["of-rules"], ["wild"], [], []]
