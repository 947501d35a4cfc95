"""Jobs."""

from hushkube.api.builtin.groups.batch.job_status import status_faults
from hushkube.api.builtin.groups.core.templates import selects_template
from hushkube.api.objects import EMPTY, Object, labels_of, with_fields, with_metadata
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import invalid, required, unsupported
from hushkube.api.values import names
from hushkube.api.values.selectors import from_label_selector

book = Rulebook("batch.v1")

MAX_INDEXED_PARALLELISM = 100_000

_UID_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid")
_NAME_LABELS = ("batch.kubernetes.io/job-name", "job-name")
_COUNTS = "parallelism completions activeDeadlineSeconds backoffLimit backoffLimitPerIndex maxFailedIndexes"
_IMMUTABLE = "selector completionMode podFailurePolicy backoffLimitPerIndex managedBy successPolicy"

book.fields("JobSpec", **dict.fromkeys((*_COUNTS.split(), "ttlSecondsAfterFinished"), c.non_negative))
book.fields("JobStatus", **dict.fromkeys(("active", "succeeded", "failed", "ready", "terminating"), c.non_negative))
book.fields("JobSpec", managedBy=c.all_of(c.text(names.domain_path), c.max_bytes(63)))
book.free("JobCondition")


@book.fill("Job")
def _job_defaults(job: Draft) -> None:
    """These are not filled in for the template in a CronJob."""
    spec = job["spec"]
    defaults = {
        "parallelism": 1,
        "backoffLimit": c.MAX_INT32 if "backoffLimitPerIndex" in spec else 6,
        "completionMode": "NonIndexed",
        "suspend": False,
        "manualSelector": False,
        "podReplacementPolicy": "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
    }
    if not spec.keys() & {"completions", "parallelism"}:
        defaults["completions"] = 1
    if defaults.keys() - spec.keys():
        job["spec"] = defaults | spec
    if "labels" not in job["metadata"] and labels_of(spec["template"]):
        job.update(with_metadata(job, labels=labels_of(spec["template"])))


@book.check("JobSpec")
def _job_spec(spec: Object) -> Faults:
    policy = spec["template"]["spec"]["restartPolicy"]
    if policy == "Always":
        yield required("template.spec.restartPolicy", 'valid values: "OnFailure", "Never"')
    elif policy not in ("OnFailure", "Never"):
        yield unsupported("template.spec.restartPolicy", policy, ("OnFailure", "Never"))
    elif policy != "Never" and "podFailurePolicy" in spec:
        yield invalid("template.spec.restartPolicy", policy, 'only "Never" is supported with a podFailurePolicy')
    if "podFailurePolicy" in spec and spec.get("podReplacementPolicy") == "TerminatingOrFailed":
        yield unsupported("podReplacementPolicy", spec["podReplacementPolicy"], ["Failed"])


@book.check("JobSpec")
def _indexes(spec: Object) -> Faults:
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        yield required("backoffLimitPerIndex", "when maxFailedIndexes is specified")
    if spec.get("completionMode") != "Indexed":
        is_known = spec.get("completionMode", "NonIndexed") == "NonIndexed"
        for name in ("backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"):
            if name in spec and (is_known or name == "successPolicy"):
                yield invalid(name, spec[name], "requires indexed completion mode")
        return
    if "completions" not in spec:
        yield required("completions", "when completion mode is Indexed")
    elif spec.get("maxFailedIndexes", 0) > max(spec["completions"], 0):
        yield invalid("maxFailedIndexes", spec["maxFailedIndexes"], "must be less than or equal to completions")
    if spec.get("parallelism", 0) > MAX_INDEXED_PARALLELISM:
        yield invalid("parallelism", spec["parallelism"], f"must be at most {MAX_INDEXED_PARALLELISM} when Indexed")


def _own_labels(job: Object) -> dict[str, str]:
    name = job["metadata"].get("name", "")
    uid = job["metadata"].get("uid", "")
    return dict.fromkeys(_NAME_LABELS, name) | dict.fromkeys(_UID_LABELS, uid)


def _prepare(job: Object, old: Object | None, subresource: str) -> Object:
    spec = job["spec"]
    if old is not None or spec["manualSelector"]:
        return job
    given = labels_of(spec["template"])
    selector = spec.get("selector", EMPTY)
    labels = {**_own_labels(job), **given}
    matched = {_UID_LABELS[0]: job["metadata"].get("uid", ""), **selector.get("matchLabels", EMPTY)}
    spec = {**spec, "selector": {**selector, "matchLabels": matched}}
    job = {**job, "spec": {**spec, "template": with_metadata(spec["template"], labels=labels)}}
    # Labels that were defaulted from the template follow it.
    return with_metadata(job, labels=labels) if labels_of(job) is given or not labels_of(job) else job


def _check(job: Object, old: Object | None, subresource: str) -> Faults:
    spec = job["spec"]
    if subresource == "status":
        yield from status_faults(job, old or job)
        return
    if "selector" not in spec:
        yield required("spec.selector")
    yield from c.under("spec", selects_template(from_label_selector(spec.get("selector")), spec["template"]))
    if spec["completionMode"] == "Indexed" and spec.get("completions", 0) > 0:
        name = job["metadata"].get("name", "")
        if names.dns_label(f"{name}-{spec['completions'] - 1}"):
            yield invalid("metadata.name", name, "must be a DNS label when the last index is added to it")
    if old is not None:
        yield from _update(job, old)
    elif not spec["manualSelector"]:
        labels = labels_of(spec["template"])
        for key, value in _own_labels(job).items():
            if labels.get(key, value) != value:  # an imported Job from before 1.27 has only the short labels
                yield invalid(f"spec.template.metadata.labels[{key}]", labels, f"must be '{value}'")
        if not from_label_selector(spec["selector"]).matches(_own_labels(job)):
            yield invalid("spec.selector", spec["selector"], "`selector` not auto-generated")


def _update(job: Object, old: Object) -> Faults:
    spec = job["spec"]
    was = old["spec"]
    if spec.get("completions") != was.get("completions"):
        if spec["completionMode"] != "Indexed":
            yield invalid("spec.completions", spec.get("completions"), "field is immutable")
        elif spec.get("completions") != spec["parallelism"]:
            why = "can only be modified in tandem with spec.parallelism"
            yield invalid("spec.completions", spec.get("completions"), why)
    if not spec["manualSelector"] and "selector" in spec:
        for key, value in _own_labels(job).items():
            if key in labels_of(was["template"]) and key not in labels_of(spec["template"]):
                yield required(f"spec.template.metadata.labels[{key}]", f"must be '{value}'")
    template = spec["template"]
    before = was["template"]
    if was["suspend"] and "startTime" not in old["status"]:
        template = _without_placement(template)
        before = _without_placement(before)
    if template != before:
        yield invalid("spec.template", spec["template"], "field is immutable")


def _without_placement(template: Object) -> Object:
    """A Job that has never run may still be told where to."""
    spec = with_fields(template["spec"], nodeSelector=None, tolerations=None, schedulingGates=None)
    return {**spec, "affinity": with_fields(spec.get("affinity", EMPTY), nodeAffinity=None)}


book.kind(
    "Job",
    KindRules(
        generation=("spec",),
        immutable=tuple(f"spec.{name}" for name in _IMMUTABLE.split()),
        prepare=_prepare,
        check=_check,
        fields={"status.successful": field_reader("status.succeeded", "0")},
    ),
)
