"""CronJobs."""

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import invalid, unsupported
from hushkube.api.values.cron import parse_schedule, time_zone

book = Rulebook("batch.v1")

MAX_NAME = 52
"""Leaves room for the suffix in the names of its Jobs."""


def _schedule(text: str) -> Faults:
    try:
        parse_schedule(text)
    except ValueError as error:
        yield invalid("", text, str(error))


def _time_zone(name: str) -> Faults:
    try:
        time_zone(name)
    except ValueError as error:
        yield invalid("", name, str(error))


@book.check("JobTemplateSpec")
def _generated_selector(template: Object) -> Faults:
    if "selector" in template["spec"]:
        yield invalid("spec.selector", template["spec"]["selector"], "`selector` will be auto-generated")
    if template["spec"].get("manualSelector"):
        yield unsupported("spec.manualSelector", True, ("nil", "false"))


def _short_name(cron_job: Object, old: Object | None, subresource: str) -> Faults:
    name = cron_job["metadata"].get("name", "")
    if len(name) > MAX_NAME:
        yield invalid("metadata.name", name, f"must be no more than {MAX_NAME} characters")


book.defaults(
    "CronJobSpec", concurrencyPolicy="Allow", suspend=False, successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1
)
book.fields(
    "CronJobSpec",
    schedule=_schedule,
    timeZone=_time_zone,
    startingDeadlineSeconds=c.non_negative,
    successfulJobsHistoryLimit=c.non_negative,
    failedJobsHistoryLimit=c.non_negative,
)
book.kind("CronJob", KindRules(generation=("spec",), check=_short_name))
