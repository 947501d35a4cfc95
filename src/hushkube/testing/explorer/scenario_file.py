"""Reading a scenario from a file or a mapping. A mistake is refused with its line."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from hushkube.api.objects import Object, dig
from hushkube.api.values.durations import parse_duration
from hushkube.api.values.names import dns_label
from hushkube.base.errors import FatalError, no_such
from hushkube.client.manifest_files import Document, read_values
from hushkube.client.manifests import Manifest, read_manifests
from hushkube.controllers.names import select
from hushkube.node.runtimes.table import TEST_RUNTIMES
from hushkube.testing.explorer import scenario as s
from hushkube.testing.processes import Command

MAX_BYTES = 1 << 20
MAX_STEPS = 100
MAX_SECONDS = 366 * 86400
QUIET_SECONDS = 4
PATIENCE_SECONDS = 20
_FIELDS = (
    *("operator", "setup", "steps", "check", "env", "serviceAccount", "namespace", "webhooks"),
    *("nodes", "runtime", "images", "controllers", "ignore", "quiet", "patience"),
)
_ACTIONS = ("apply", "delete", "patch", "run", "advance", "call")
_STEP_FIELDS = (*_ACTIONS, "with", "namespace", "check")
_IN_WORDS = {str: "text", int: "a whole number", Mapping: "a mapping"}


def read_scenario(source: str | os.PathLike[str] | Mapping[str, Any]) -> s.Scenario:
    """Raises FatalError."""
    if isinstance(source, Mapping):
        return _Reader(None, Path.cwd()).scenario(source)
    name = os.fspath(source)
    try:
        with open(name, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FatalError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise FatalError(f"{name} is larger than the {MAX_BYTES} bytes that a scenario may have")
    documents = read_values(data, name, is_strict=True)
    if not documents:
        raise FatalError(f"{name}:1: the scenario is empty: it needs `operator` and `steps`")
    if len(documents) > 1:
        raise FatalError(f"{name}:{documents[1][1].get('', 1)}: a scenario is one document, and a second begins here")
    value, lines = documents[0]
    return _Reader(Document({}, name, lines), Path(name).absolute().parent).scenario(value)


class _Reader:
    """Each method takes a value and its path in the scenario, such as `steps[1].apply`."""

    def __init__(self, document: Document | None, folder: Path) -> None:
        self._document = document
        self._folder = folder

    def scenario(self, value: object) -> s.Scenario:
        given = self._fields(value, "", _FIELDS)
        for name in ("operator", "steps"):
            if not given.get(name):
                raise self._mistake(name, "a scenario needs this")
        namespace = self._typed(given.get("namespace", "default"), "namespace", str)
        for fault in dns_label(namespace):
            raise self._mistake("namespace", fault)
        runtime = given.get("runtime", "hollow")
        if runtime not in TEST_RUNTIMES:
            raise self._mistake("runtime", no_such("runtime", str(runtime), TEST_RUNTIMES))
        return s.Scenario(
            name=self._document.source if self._document else "scenario",
            folder=self._folder,
            operator=self._command(given["operator"], "operator"),
            setup=self._steps(given.get("setup", ()), "setup", namespace),
            steps=self._steps(given["steps"], "steps", namespace),
            check=self._check(given.get("check"), "check"),
            env=self._variables(given.get("env", {})),
            service_account=self._typed(given.get("serviceAccount", ""), "serviceAccount", str),
            account_place=self._place("serviceAccount"),
            namespace=namespace,
            nodes=self._number(given.get("nodes", 1), "nodes", 10_000),
            runtime=runtime,
            images=tuple(self._path(*item) for item in _items(given.get("images", ()), "images")),
            controllers=self._controllers(given.get("controllers", "*")),
            webhook_port=self._webhook_port(given.get("webhooks", False)),
            ignored=tuple(self._ignored(*item) for item in _items(given.get("ignore", ()), "ignore")),
            quiet=self._seconds(given.get("quiet", QUIET_SECONDS), "quiet"),
            patience=self._seconds(given.get("patience", PATIENCE_SECONDS), "patience"),
        )

    def _controllers(self, value: object) -> str:
        text: str = self._typed(value, "controllers", str)
        try:
            select(text)
        except FatalError as error:
            raise self._mistake("controllers", str(error)) from None
        return text

    def _variables(self, value: object) -> dict[str, str]:
        variables = {}
        for name, text in self._typed(value, "env", Mapping).items():
            path = f"env.{name}"
            if name == "" or "=" in self._word(name, path):
                raise self._mistake(path, "that is not a variable's name: write NAME: VALUE")
            variables[str(name)] = self._word(text, path)
        return variables

    def _steps(self, value: object, path: str, namespace: str) -> tuple[s.Step, ...]:
        steps: list[s.Step] = []
        for item, where in _items(value, path):
            if callable(item):
                item = {"call": item}
            elif path == "setup" and (not isinstance(item, Mapping) or "apiVersion" in item):
                steps.append(s.Step(self._apply(item, where), "apply", self._place(where), namespace))
                continue
            given = self._fields(item, where, _STEP_FIELDS)
            if "check" in given and path == "setup":
                raise self._mistake(f"{where}.check", "the set-up is not checked: move this to `steps`")
            if given.keys() == {"check"} and steps and steps[-1].check is None:
                steps[-1] = steps[-1]._replace(check=self._check(given["check"], f"{where}.check"))
            else:
                steps.append(self._step(given, where, namespace))
        if len(steps) > MAX_STEPS:
            raise self._mistake(path, f"there can be at most {MAX_STEPS}")
        return tuple(steps)

    def _step(self, given: Object, path: str, namespace: str) -> s.Step:
        verbs = [name for name in _ACTIONS if name in given]
        if len(verbs) != 1:
            raise self._mistake(path, f"a step needs exactly one of {', '.join(_ACTIONS[:-1])}: begin each with a dash")
        verb = verbs[0]
        if ("with" in given) != (verb == "patch"):
            raise self._mistake(path, "`patch` names an object, and `with` has the fields to set: they go together")
        action = self._action(verb, given, path)
        return s.Step(
            action,
            f"{verb} {_title(given[verb])}",
            self._place(path),
            self._typed(given.get("namespace", namespace), f"{path}.namespace", str),
            self._check(given.get("check"), f"{path}.check"),
        )

    def _action(self, verb: str, given: Object, step: str) -> s.Action:
        value = given[verb]
        path = f"{step}.{verb}"
        if value in ([], ()):
            raise self._mistake(path, "the list is empty, so the step would do nothing")
        match verb:
            case "apply":
                return self._apply(value, path)
            case "delete":
                return s.Delete(tuple(each for item in _items(value, path) for each in self._targets(*item)))
            case "patch":
                return s.Patch(self._target(value, path), self._typed(given["with"], f"{step}.with", Mapping))
            case "advance":
                return s.Advance(self._seconds(value, path))
            case "run":
                return s.Execute(self._command(value, path))
        if not callable(value):
            raise self._mistake(path, "must be a Python function: in a file, use `run`")
        return s.Call(value)

    def _apply(self, value: object, path: str) -> s.Apply:
        sources: list[Path | Object] = []
        for item, where in _items(value, path):
            self._manifests(item, where)  # so that a mistake in them shows before anything runs
            sources.append(item if isinstance(item, Mapping) else self._path(item, where))
        return s.Apply(tuple(sources))

    def _manifests(self, value: object, path: str) -> list[Manifest]:
        if not isinstance(value, Mapping):
            return read_manifests([str(self._path(value, path))])
        try:
            return [Manifest.given(value)]
        except FatalError as error:
            raise self._mistake(path, str(error)) from None

    def _targets(self, value: object, path: str) -> list[tuple[str, str]]:
        if isinstance(value, str) and not os.path.exists(self._folder / value):
            return [(self._target(value, path), "")]
        targets = []
        for manifest in self._manifests(value, path):
            obj = manifest.obj
            group = obj["apiVersion"].rpartition("/")[0]
            kind = f"{obj['kind']}.{group}" if group else obj["kind"]
            targets.append((f"{kind}/{dig(obj, 'metadata', 'name') or ''}", dig(obj, "metadata", "namespace") or ""))
        return targets

    def _target(self, value: object, path: str) -> str:
        text: str = self._typed(value, path, str)
        kind, _, name = text.partition("/")
        if not kind or not name or "/" in name:
            raise self._mistake(path, f"{text!r} is not KIND/NAME, as in site/blog, and no file has that name")
        return text

    def _check(self, value: object, path: str) -> s.Execute | s.Call | None:
        if value is None:
            return None
        return s.Call(value) if callable(value) else s.Execute(self._command(value, path))

    def _command(self, value: object, path: str) -> Command:
        if isinstance(value, str) and value.strip():
            return self._word(value, path)
        if isinstance(value, list | tuple) and value:
            return [self._word(*item) for item in _items(value, path)]
        raise self._mistake(path, "must be a line for the shell, or a list of a program and its arguments")

    def _ignored(self, value: object, path: str) -> s.Ignored:
        given = self._fields({"field": value} if isinstance(value, str) else value, path, s.Ignored._fields)
        ignored = s.Ignored(*(self._typed(given.get(name, ""), f"{path}.{name}", str) for name in s.Ignored._fields))
        if not any(ignored):
            raise self._mistake(path, "give a kind, a name or a field, or nothing would be compared")
        return ignored._replace(field=ignored.field.removeprefix("."))

    def _webhook_port(self, value: object) -> int | None:
        if isinstance(value, bool):
            return 0 if value else None
        return self._number(value, "webhooks", 65535)

    def _seconds(self, value: object, path: str) -> float:
        seconds = parse_duration(str(value))
        if not seconds or seconds > MAX_SECONDS:
            raise self._mistake(path, f"{value!r} is not a duration such as 500ms, 30s or 1h5m, of at most a year")
        return seconds

    def _number(self, value: object, path: str, most: int) -> int:
        if type(value) is not int or not 0 <= value <= most:
            raise self._mistake(path, f"must be a number from 0 to {most}, not {value!r}")
        return value

    def _word(self, value: object, path: str) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike) or "\0" in str(value):
            raise self._mistake(path, f"must be text, not {value!r}: put it in quotes")
        return str(value)

    def _path(self, value: object, path: str) -> Path:
        found = self._folder / self._word(value, path)
        if not os.path.exists(found):
            raise self._mistake(path, f"there is no file {found}")
        return found

    def _fields(self, value: object, path: str, known: Collection[str]) -> Object:
        if not isinstance(value, Mapping):
            raise self._mistake(path, f"expected a mapping with fields such as `{next(iter(known))}:`")
        for name in value:
            if name not in known:
                raise self._mistake(f"{path}.{name}".removeprefix("."), no_such("field", str(name), known))
        return {name: part for name, part in value.items() if part is not None}

    def _typed(self, value: object, path: str, wanted: Any) -> Any:
        if not isinstance(value, wanted):
            raise self._mistake(path, f"must be {_IN_WORDS[wanted]}, not {value!r}")
        return value

    def _place(self, path: str) -> str:
        return f"{self._document.source}:{self._document.line_of(path)}" if self._document else "scenario"

    def _mistake(self, path: str, what: str) -> FatalError:
        return FatalError(": ".join(filter(None, (self._place(path), path, what))))


def _items(value: object, path: str) -> Sequence[tuple[object, str]]:
    """A single value counts as a list of one."""
    if isinstance(value, list | tuple):
        return [(item, f"{path}[{index}]") for index, item in enumerate(value)]
    return [(value, path)]


def _title(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{str(value.get('kind')).lower()}/{dig(value, 'metadata', 'name')}"
    if isinstance(value, list | tuple):
        return shlex.join(map(_title, value))
    if isinstance(value, os.PathLike):
        return Path(value).name
    return " ".join(str(getattr(value, "__name__", value)).split())
