"""Sample objects, ways to damage them, and a write as the registry makes it."""

from pathlib import Path

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import BUILT_IN
from hushkube.api.objects import with_metadata
from hushkube.api.status import Invalid
from hushkube.client.manifest_files import read_documents

NAMESPACE = "samples"
NOW = "2025-01-02T03:04:05Z"
REMOVE = object()


def _read(name):
    return [document.obj for document in read_documents(Path(__file__).with_name(name).read_bytes(), name)]


WIDGETS, WIDGET = _read("widgets.yaml")
SAMPLES = [*_read("samples.yaml"), WIDGETS]


def sample(kind_name):
    return next(obj for obj in SAMPLES if obj["kind"] == kind_name)


def sample_id(obj):
    return f"{obj['kind']}-{obj['metadata']['name']}"


def kind_of(obj):
    return next(kind for kind in BUILT_IN if (kind.api_version, kind.name) == (obj["apiVersion"], obj["kind"]))


def write(body, old=None, subresource="", *, rules=None, writer=None):
    """The object that would be stored. Raises ApiError."""
    rules = rules or strategy_for(kind_of(old or body))
    new = rules.conform(body, old).obj
    if writer:
        new = rules.track(new, old, writer)
    return finish(rules, new, old, subresource)


def finish(rules, new, old, subresource=""):
    new = with_metadata(new, uid="1234", creationTimestamp=NOW, namespace=NAMESPACE if rules.kind.namespaced else None)
    new = rules.prepare(new, old, subresource)
    if faults := rules.validate(new, old, subresource):
        raise Invalid.of(rules.kind, new["metadata"].get("name", ""), faults)
    return new


def faults(body, old=None, subresource="", *, rules=None):
    """The reason for each faulty field, without its common prefix."""
    try:
        write(body, old, subresource, rules=rules)
    except Invalid as error:
        return {cause["field"]: cause["reason"].removeprefix("FieldValue") for cause in error.details["causes"]}
    return {}


def changed(value, path, new):
    """A copy with one place changed. `path` is a tuple of steps, or a text such as `spec.containers.0.name`."""
    if isinstance(path, str):
        path = [int(step) if step.isdigit() else step for step in path.split(".")]
    copy = value.copy()
    step = path[0]
    if len(path) > 1:
        copy[step] = changed(value[step] if isinstance(value, list) else value.get(step, {}), path[1:], new)
    elif new is REMOVE:
        del copy[step]
    else:
        copy[step] = new
    return copy


def mutations(value, path=()):
    """For each place in an object, the ways to damage it that keep its type: `(path, new value)`."""
    if isinstance(value, dict | list):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            if path or step not in ("apiVersion", "kind"):
                yield (*path, step), REMOVE
                yield from mutations(part, (*path, step))
        if isinstance(value, list) and value:
            yield path, [*value, value[0]]
    elif isinstance(value, bool):
        yield path, not value
    else:
        yield from (
            (path, new) for new in (("", "Not/../valid!", "other") if isinstance(value, str) else (-1, 0, 70000))
        )
