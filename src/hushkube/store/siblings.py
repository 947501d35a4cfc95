"""Lets the objects of one controller share what they have in common."""

from collections import OrderedDict

from hushkube.api.objects import Object, controller_of, share
from hushkube.base.dicts import tight_where_unlike
from hushkube.base.memo import memos

REMEMBERED_OWNERS = 4096
_ALL_ALIKE = ("Node", "Lease")
"""The kinds whose objects are much alike even with no controller."""


class Siblings:
    """The last object of each controller, to share parts with."""

    def __init__(self) -> None:
        self._latest: OrderedDict[str, Object] = OrderedDict()
        memos.add(self)

    def cache_clear(self) -> None:
        self._latest.clear()

    def share(self, obj: Object, part: Object | None = None) -> Object:
        """The object, or a part meant for it, reusing what is equal in the last one given for its controller."""
        value = obj if part is None else part
        owner = controller_of(obj)
        family = owner.get("uid") if owner else obj.get("kind")
        if family is None or (owner is None and family not in _ALL_ALIKE):
            return value
        sibling = self._latest.pop(family, None)
        if sibling is not None:
            value = share(value, sibling)
            if owner is None:
                value = tight_where_unlike(value, sibling)
        self._latest[family] = value
        if len(self._latest) > REMEMBERED_OWNERS:
            self._latest.popitem(last=False)
        return value
