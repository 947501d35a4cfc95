"""The annotations of ingress-nginx that change where a request goes, and those that have no effect. No I/O."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from hushkube.api.objects import Object, annotations_of
from hushkube.api.values.booleans import BOOLEANS

PREFIX = "nginx.ingress.kubernetes.io/"

_GROUP = re.compile(r"\$([1-9])")
_TARGET = re.compile(r"(?=[/$])(?:\$[1-9]|[!\"%-~])+")
"""A path that names no variable of nginx but the groups of the match."""
_IN_PATH = "/:@!$&'()*+,;="
_TAKES: Mapping[str, Callable[[str], object]] = {
    f"{PREFIX}backend-protocol": lambda text: text.upper() in ("HTTP", "HTTPS"),
    f"{PREFIX}force-ssl-redirect": BOOLEANS.__contains__,
    f"{PREFIX}rewrite-target": _TARGET.fullmatch,
    f"{PREFIX}ssl-redirect": BOOLEANS.__contains__,
    f"{PREFIX}use-regex": BOOLEANS.__contains__,
}
"""For each annotation that is acted on, whether that is so for a value."""
_OTHER_CONTROLLERS = "ingress|nginx|traefik|haproxy|konghq|projectcontour|apisix|gke"
_OF_OTHER_CONTROLLERS = re.compile(rf"[^/]*\b({_OTHER_CONTROLLERS})\b[^/]*/|kubernetes\.io/ingress\.(?!class$)")


class Options(NamedTuple):
    """What one Ingress's annotations ask for."""

    use_regex: bool = False
    rewrite_target: str = ""
    backend_has_tls: bool = False
    redirects_hosts_with_tls: bool = False
    redirects_all: bool = False

    def rewrites(self, path: str) -> bool:
        """`path` is that of a rule."""
        return self.rewrite_target not in ("", path)


def options_of(ingress: Object) -> Options:
    given = {name.removeprefix(PREFIX): text for name, text in annotations_of(ingress).items() if _is_taken(name, text)}
    return Options(
        use_regex=BOOLEANS[given.get("use-regex", "false")],
        rewrite_target=given.get("rewrite-target", ""),
        backend_has_tls=given.get("backend-protocol", "").upper() == "HTTPS",
        redirects_hosts_with_tls=BOOLEANS[given.get("ssl-redirect", "false")],
        redirects_all=BOOLEANS[given.get("force-ssl-redirect", "false")],
    )


def ignored_annotations(ingress: Object) -> list[str]:
    """Those that steer other controllers. One that is acted on with other values comes with its own."""
    return sorted(
        f"{name}={text[:100]!r}" if name in _TAKES else name
        for name, text in annotations_of(ingress).items()
        if _OF_OTHER_CONTROLLERS.match(name) and not _is_taken(name, text)
    )


def rewritten(target: str, groups: tuple[bytes | None, ...]) -> str:
    """The target with its groups filled in and escaped. It may have a query."""

    def filled(text: str, safe: str) -> str:
        def group(name: re.Match[str]) -> str:
            number = int(name[1])
            return quote((groups[number - 1] if number <= len(groups) else None) or b"", safe)

        return _GROUP.sub(group, text)

    path, mark, query = target.partition("?")
    return filled(path, _IN_PATH) + mark + filled(query, "/")


def _is_taken(name: str, text: str) -> bool:
    return name in _TAKES and bool(_TAKES[name](text))
