"""The ConfigMaps and Secrets that a node's pods use."""

from collections.abc import Iterable

from hushkube.api.kinds import CONFIG_MAPS, SECRETS
from hushkube.api.objects import Object, key_of
from hushkube.api.semantics.references import Source


def as_source(obj: Object) -> Source:
    return SECRETS if obj["kind"] == SECRETS.name else CONFIG_MAPS, obj["metadata"]["name"]


class Sources:
    """A node's copies of ConfigMaps and Secrets, by UID and by name."""

    __slots__ = ("_by_name", "_by_uid")

    def __init__(self) -> None:
        self._by_uid: dict[str, Object] = {}
        self._by_name: dict[tuple[str, Source], Object] = {}

    def all(self) -> Iterable[Object]:
        return self._by_uid.values()

    def get(self, namespace: str, source: Source) -> Object | None:
        return self._by_name.get((namespace, source))

    def put(self, obj: Object) -> None:
        self._by_uid[obj["metadata"]["uid"]] = self._by_name[key_of(obj)[0], as_source(obj)] = obj

    def pop(self, uid: str) -> Object | None:
        obj = self._by_uid.pop(uid, None)
        if obj is not None and self.get(key_of(obj)[0], as_source(obj)) is obj:
            del self._by_name[key_of(obj)[0], as_source(obj)]
        return obj
