"""Questions that runtimes ask of a pod's spec."""

from collections.abc import Iterator, Sequence

from hushkube.api.objects import Object, dig
from hushkube.node.pods.states import containers_of


def spec_of(pod: Object, container: str) -> Object:
    return next(spec for spec, _, _ in containers_of(pod) if spec["name"] == container)


def fields_set(holder: Object, paths: Sequence[str], prefix: str) -> Iterator[str]:
    """Those of the dotted paths that have a value, each with the prefix."""
    return (prefix + path for path in paths if dig(holder, *path.split(".")))
