"""The rows of the kinds that make or guard pods."""

from hushkube.api import kinds
from hushkube.api.builtin.conversion import convert
from hushkube.api.objects import (
    EMPTY,
    Object,
    controller_of,
    dig,
    has_condition,
    is_deleting,
    labels_of,
    parse_time,
)
from hushkube.api.printers.table import (
    NONE,
    Row,
    containers_and_images,
    labels_text,
    qualified_kind,
    selector_text,
    since,
    table,
)

_WIDE = "Containers+|Images+|Selector+"
_JOB_STATES = ("Complete", "Failed", "Suspended", "FailureTarget", "SuccessCriteriaMet")


def _counts(workload: Object, fields: str) -> list[int]:
    return [workload["status"].get(field, 0) for field in fields.split()]


def _wide(spec: Object) -> list[str]:
    return [*containers_and_images(spec["template"]), selector_text(spec.get("selector"))]


def _ready(workload: Object) -> str:
    return f"{workload['status'].get('readyReplicas', 0)}/{workload['spec']['replicas']}"


@table("Name|Containers|Images|Pod Labels", kinds.POD_TEMPLATES)
def _template(template: Object, now: float) -> Row:
    return [*containers_and_images(template["template"]), labels_text(labels_of(template["template"]))]


@table(f"Name|Desired:integer|Current:integer|Ready:integer|Age|{_WIDE}", kinds.REPLICATION_CONTROLLERS)
def _controller(controller: Object, now: float) -> Row:
    spec = controller["spec"]
    wide = [*containers_and_images(spec["template"]), labels_text(spec["selector"])]
    return [spec["replicas"], *_counts(controller, "replicas readyReplicas"), *wide]


@table(f"Name|Desired:integer|Current:integer|Ready:integer|Age|{_WIDE}", kinds.REPLICA_SETS)
def _replica_set(replica_set: Object, now: float) -> Row:
    spec = replica_set["spec"]
    return [spec["replicas"], *_counts(replica_set, "replicas readyReplicas"), *_wide(spec)]


@table(f"Name|Ready|Up-to-date|Available|Age|{_WIDE}", kinds.DEPLOYMENTS)
def _deployment(deployment: Object, now: float) -> Row:
    return [_ready(deployment), *_counts(deployment, "updatedReplicas availableReplicas"), *_wide(deployment["spec"])]


@table("Name|Ready|Age|Containers+|Images+", kinds.STATEFUL_SETS)
def _stateful_set(stateful_set: Object, now: float) -> Row:
    return [_ready(stateful_set), *containers_and_images(stateful_set["spec"]["template"])]


@table(
    f"Name|Desired:integer|Current:integer|Ready:integer|Up-to-date:integer|Available:integer|"
    f"Node Selector|Age|{_WIDE}",
    kinds.DAEMON_SETS,
)
def _daemon_set(daemon_set: Object, now: float) -> Row:
    spec = daemon_set["spec"]
    counts = "desiredNumberScheduled currentNumberScheduled numberReady updatedNumberScheduled numberAvailable"
    return [*_counts(daemon_set, counts), labels_text(spec["template"]["spec"].get("nodeSelector")), *_wide(spec)]


@table("Name|Controller|Revision|Age", kinds.CONTROLLER_REVISIONS)
def _revision(revision: Object, now: float) -> Row:
    owner = controller_of(revision)
    if owner:
        kind = qualified_kind(owner["kind"].lower(), owner["apiVersion"].rpartition("/")[0])
        return [f"{kind}/{owner['name']}", revision["revision"]]
    return [NONE, revision["revision"]]


@table(f"Name|Status|Completions|Duration|Age|{_WIDE}", kinds.JOBS)
def _job(job: Object, now: float) -> Row:
    spec = job["spec"]
    status = job["status"]
    states = [state for state in _JOB_STATES if has_condition(job, state)]
    state = states[0] if states else "Running"
    if is_deleting(job) and state not in ("Complete", "Failed"):
        state = "Terminating"
    wanted = spec.get("completions", f"1 of {spec['parallelism']}" if spec["parallelism"] > 1 else 1)
    end = parse_time(status["completionTime"]) if "completionTime" in status else now
    took = since(status["startTime"], end) if "startTime" in status else ""
    return [state, f"{status.get('succeeded', 0)}/{wanted}", took, *_wide(spec)]


@table(f"Name|Schedule|Timezone|Suspend:boolean|Active:integer|Last Schedule|Age|{_WIDE}", kinds.CRON_JOBS)
def _cron_job(cron_job: Object, now: float) -> Row:
    spec = cron_job["spec"]
    status = cron_job["status"]
    last = since(status["lastScheduleTime"], now) if "lastScheduleTime" in status else NONE
    timing = [spec["schedule"], spec.get("timeZone", NONE), str(spec["suspend"]), len(status.get("active", ())), last]
    return [*timing, *_wide(spec["jobTemplate"]["spec"])]


@table("Name|Min Available|Max Unavailable|Allowed Disruptions:integer|Age", kinds.POD_DISRUPTION_BUDGETS)
def _budget(budget: Object, now: float) -> Row:
    bounds = [str(budget["spec"].get(field, "N/A")) for field in ("minAvailable", "maxUnavailable")]
    return [*bounds, budget["status"]["disruptionsAllowed"]]


@table(
    "Name|Reference|Targets|MinPods|MaxPods|Replicas|Age",
    kinds.HORIZONTAL_POD_AUTOSCALERS,
    kinds.HORIZONTAL_POD_AUTOSCALERS_V1,
)
def _autoscaler(scaler: Object, now: float) -> Row:
    if "currentMetrics" not in scaler["status"]:
        scaler = convert(scaler, kinds.HORIZONTAL_POD_AUTOSCALERS_V1, kinds.HORIZONTAL_POD_AUTOSCALERS)
    spec = scaler["spec"]
    seen = dict(enumerate(scaler["status"]["currentMetrics"] or ()))
    targets = [_metric(metric, seen.get(index, EMPTY)) for index, metric in enumerate(spec["metrics"])]
    return [
        f"{spec['scaleTargetRef']['kind']}/{spec['scaleTargetRef']['name']}",
        ", ".join(targets[:2]) + (f" + {len(targets) - 2} more..." if len(targets) > 2 else ""),
        str(spec["minReplicas"]),
        spec["maxReplicas"],
        scaler["status"].get("currentReplicas", 0),
    ]


def _metric(metric: Object, seen: Object) -> str:
    source = metric["type"][0].lower() + metric["type"][1:]
    target = metric[source]["target"]
    measure = next(name for name in ("averageValue", "averageUtilization", "value") if name in target)
    unit = "%" if measure == "averageUtilization" else ""
    current = dig(seen, source, "current", measure)
    text = f"{'<unknown>' if current is None else f'{current}{unit}'}/{target[measure]}{unit}"
    if "name" in metric[source]:
        return f"{metric[source]['name']}: {text}"
    return f"{text} (avg)" if measure == "averageValue" and source != "pods" else text


@table("Name|Desired:integer|Available:integer|Age", kinds.SCALE)
def _scale(scale: Object, now: float) -> Row:
    return [scale["spec"].get("replicas", 0), scale["status"]["replicas"]]
