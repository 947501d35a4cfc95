"""Lets the objects of one controller share what they have in common."""

from collections import OrderedDict

from hushkube.api.objects import Object, controller_of, share

REMEMBERED_OWNERS = 4096


class Siblings:
    def __init__(self) -> None:
        self._latest: OrderedDict[str, Object] = OrderedDict()

    def share(self, obj: Object) -> Object:
        """An equal object that reuses the parts of the last one with the same controller."""
        owner = controller_of(obj)
        if owner is None or "uid" not in owner:
            return obj
        if (sibling := self._latest.pop(owner["uid"], None)) is not None:
            obj = share(obj, sibling)
        self._latest[owner["uid"]] = obj
        if len(self._latest) > REMEMBERED_OWNERS:
            self._latest.popitem(last=False)
        return obj
