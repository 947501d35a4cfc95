"""Which objects a list or a watch is about."""

from __future__ import annotations

from hushkube.api.objects import Object, labels_of
from hushkube.api.status import BadRequest
from hushkube.api.strategy import Presentation
from hushkube.api.values.selectors import parse_fields, parse_labels
from hushkube.store.collection import Scope


class Selection:
    """A namespace with label and field selectors, parsed for one kind."""

    def __init__(self, presentation: Presentation, namespace: str = "", labels: str = "", fields: str = "") -> None:
        self.labels = parse_labels(labels)
        terms = parse_fields(fields)
        for term in terms:
            if term.field not in presentation.fields:
                raise BadRequest(f"field label not supported: {term.field}")
        self._terms = [(presentation.fields[term.field], term.value, term.equal) for term in terms]
        self._namespace = namespace
        exact = {term.field: term.value for term in terms if term.equal}
        self.scope = Scope(
            namespace or exact.get("metadata.namespace", ""),
            exact.get("metadata.name", ""),
            exact.get("spec.nodeName", ""),
        )
        self.is_whole = self.labels.empty and not terms
        """Whether it is all of a namespace, or all there is."""
        choices = (each for each in self.labels.requirements if each.operator == "In")
        self.anchor = None if self.scope.name or self.scope.node else next(choices, None)
        """A requirement by which an index of labels can narrow down what the scope does not."""

    def matches_metadata(self, obj: Object) -> bool:
        """The part of `matches` that is the same in every version."""
        in_namespace = not self._namespace or obj["metadata"].get("namespace") == self._namespace
        return in_namespace and self.labels.matches(labels_of(obj))

    def matches(self, obj: Object) -> bool:
        for read, value, equal in self._terms:
            if (read(obj) == value) != equal:
                return False
        return self.matches_metadata(obj)
