"""The schemas of the rules. They have the form of CustomResourceDefinitions, but are not stored."""

from __future__ import annotations

from typing import Any

from hushkube.api.kinds import POD_RULES, STATUS_RULES, Kind
from hushkube.api.objects import Object

MAX_ITEMS = 100
PURPOSES = ("startup", "liveness", "readiness", "postStart", "preStop")

_SPAN = "A duration such as 3s, or a range such as 1s..5s from which one is drawn."


def _text(description: str, *choices: str) -> Object:
    return {"type": "string", "description": description, **({"enum": list(choices)} if choices else {})}


def _integer(description: str, least: int = -(2**31), most: int = 2**31 - 1) -> Object:
    return {"type": "integer", "description": description, "minimum": least, "maximum": most}


def _amount(description: str) -> Object:
    either = [{"type": "integer"}, {"type": "string"}]
    return {"x-kubernetes-int-or-string": True, "anyOf": either, "description": description}


def _list(description: str, items: Object) -> Object:
    return {"type": "array", "description": description, "items": items, "minItems": 1, "maxItems": MAX_ITEMS}


def _texts(description: str, *choices: str) -> Object:
    return _list(description, {"type": "string", **({"enum": list(choices)} if choices else {})})


def _map(description: str) -> Object:
    return {"type": "object", "description": description, "additionalProperties": {"type": "string"}}


def _struct(description: str, *required: str, **properties: Object) -> Object:
    needed = {"required": list(required)} if required else {}
    return {"type": "object", "description": description, "properties": properties, **needed}


def _chance(of_what: str) -> Object:
    return {"type": "number", "description": f"From 0 to 1, for {of_what}. By default 1.", "minimum": 0, "maximum": 1}


_NAMESPACES = _texts("Only in these namespaces.")
_SELECTOR = _struct(
    "Only with labels that this selects.",
    matchLabels=_map("Labels that must all be there."),
    matchExpressions=_list(
        "Requirements that must all be met.",
        _struct(
            "A requirement on one label.",
            "key",
            "operator",
            key=_text("The label."),
            operator=_text("How it relates to the values.", "In", "NotIn", "Exists", "DoesNotExist"),
            values=_texts("For In and NotIn."),
        ),
    ),
)
_PRIORITY = _integer("Where rules disagree, the highest wins, and then the first by name. By default 0.")
_SEED = _integer("With a seed, the chances and ranges come out the same each time.", 0, 2**53)
_MISHAP_TIME = _text(f"How long after its start. {_SPAN} By default when it would end, or else after 0.2s.")

_POD_RULE = _struct(
    "Which pods, and how they behave. A pod's own annotations take precedence.",
    match=_struct(
        "All that is given must hold. With nothing, the rule is for every pod.",
        namespaces=_NAMESPACES,
        selector=_SELECTOR,
        images=_texts("Only containers with one of these images. Registry and tag may be left out; * is any text."),
        containers=_texts("Only containers of these names. Init containers and sidecars match only if named here."),
    ),
    priority=_PRIORITY,
    seed=_SEED,
    real={"type": "boolean", "description": "Whether a new pod runs for real, on a node with --simulate-pods."},
    startDelay=_text(f"How long a container stays in ContainerCreating. {_SPAN}"),
    runTime=_text(f"How long it runs before it exits. {_SPAN} Also: forever."),
    exitCode=_integer("The code of that exit. Without runTime, it comes after 0.2s.", 0, 255),
    stopTime=_text(f"How long it takes to stop after SIGTERM. {_SPAN}"),
    failProbes=_texts("The probes and hooks that fail.", *PURPOSES),
    failure=_struct(
        "The container exits with an error.",
        chance=_chance("each run"),
        after=_MISHAP_TIME,
        exitCode=_integer("By default 1.", 1, 255),
    ),
    oomKill=_struct("The container is OOMKilled.", chance=_chance("each run"), after=_MISHAP_TIME),
    pullFailure=_struct("The image cannot be pulled.", chance=_chance("each attempt")),
    usage=_struct(
        "What the container reports that it uses. Above its memory limit it is OOMKilled.",
        "steps",
        since=_text("When the steps begin. By default ContainerStart.", "ContainerStart", "RuleCreation"),
        repeat=_text("The steps begin again at this interval, of at least 1s."),
        steps=_list(
            "In order of time. An amount holds until a later step changes it.",
            _struct(
                "One change of the usage.",
                after=_text("A duration from the beginning. By default 0s."),
                cpu=_amount("Such as 250m."),
                memory=_amount("Such as 64Mi."),
                disk=_amount("Such as 1Gi."),
            ),
        ),
    ),
    logs=_list(
        "What the container prints.",
        _struct(
            "One or more lines.",
            "text",
            text=_text("What is printed."),
            after=_text("A duration from the container's start. By default 0s."),
            every=_text("It is printed again at this interval, of at least 100ms."),
            stream=_text("By default Stdout.", "Stdout", "Stderr"),
        ),
    ),
    exec=_list(
        "What kubectl exec, exec probes and exec hooks get. The first that matches answers.",
        _struct(
            "The answer to one command.",
            "command",
            command=_text("The command's words, joined by spaces; * is any text."),
            stdout=_text("Its standard output."),
            stderr=_text("Its standard error."),
            exitCode=_integer("By default 0.", 0, 255),
        ),
    ),
)

_STATUS_RULE = _struct(
    "Which objects, and the status that they get.",
    "match",
    match=_struct(
        "All that is given must hold.",
        "kind",
        apiGroup=_text("Such as cert-manager.io. By default the core group."),
        kind=_text("Such as Certificate."),
        namespaces=_NAMESPACES,
        selector=_SELECTOR,
        fields=_map("Values by path, such as spec.type or status.conditions.Ready. An empty one means absent."),
    ),
    priority=_PRIORITY,
    seed=_SEED,
    delay=_text(f"How long after an object matches it gets the status. {_SPAN}"),
    status={
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
        "description": "Merged into the status. Texts may have $(NAME), $(NAMESPACE), $(IP), $(NOW) and $(GENERATION).",
    },
    conditions=_list(
        "Set in status.conditions, with their times and the observed generation. Others stay.",
        _struct(
            "One condition.",
            "type",
            type=_text("Such as Ready."),
            status=_text("By default True.", "True", "False", "Unknown"),
            reason=_text("By default Simulated."),
            message=_text("It may have the same variables as the status."),
        ),
    ),
)


def _definition(kind: Kind[Any], description: str, spec: Object, **columns: str) -> Object:
    shown = [{"name": name, "type": "string", "jsonPath": path} for name, path in columns.items()]
    shown.append({"name": "Priority", "type": "integer", "jsonPath": ".spec.priority"})
    shown.append({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
    schema = {"openAPIV3Schema": _struct(description, "spec", spec=spec)}
    version = {"name": kind.version, "served": True, "schema": schema, "additionalPrinterColumns": shown}
    return {"metadata": {"name": kind.resource}, "spec": {"versions": [version]}}


DEFINITIONS = {
    POD_RULES: _definition(
        POD_RULES,
        "A PodRule says how simulated pods behave.",
        _POD_RULE,
        Namespaces=".spec.match.namespaces",
        Labels=".spec.match.selector.matchLabels",
        Images=".spec.match.images",
    ),
    STATUS_RULES: _definition(
        STATUS_RULES,
        "A StatusRule moves the status of objects after a delay, in place of a controller that is missing.",
        _STATUS_RULE,
        Kind=".spec.match.kind",
        Delay=".spec.delay",
    ),
}
