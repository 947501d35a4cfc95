"""Giving each node of an expression its type, and each call its overloads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hushkube.api.cel import types as t
from hushkube.api.cel.errors import Issue
from hushkube.api.cel.inference import Inference, more_general
from hushkube.api.cel.library.overloads import Library
from hushkube.api.cel.syntax import Call, ListLiteral, Literal, Logic, Loop, MapLiteral, Name, Node, Select
from hushkube.api.cel.types import BOOL, DYN, ERROR, Type
from hushkube.api.cel.values import type_name

Scope = Mapping[str, Type]


def check(root: Node, variables: Scope, library: Library) -> list[Issue]:
    checker = _Checker(library)
    checker.check(root, variables)
    for node in root.walk():
        node.type = checker.inference.resolved(node.type, finally_=True)
    return checker.issues


def leave_unchecked(root: Node, library: Library) -> None:
    """Let each call choose among all its overloads when it runs."""
    for node in root.walk():
        if isinstance(node, Call):
            node.overloads = library.matching(node.function, node.is_method, len(node.operands))


class _Checker:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.inference = Inference()
        self.issues: list[Issue] = []

    def _report(self, node: Node, message: str) -> Type:
        self.issues.append(Issue(node.offset, message))
        return ERROR

    def _undeclared(self, node: Node, name: str) -> Type:
        return self._report(node, f"undeclared reference to '{name}' (in container '')")

    def _shown(self, given: Type) -> str:
        return str(self.inference.resolved(given, finally_=True))

    def _expect(self, node: Node, wanted: Type) -> None:
        if not self.inference.unify([node.type], [wanted]):
            self._report(node, f"expected type '{self._shown(wanted)}' but found '{self._shown(node.type)}'")

    def check(self, node: Node, scope: Scope) -> Type:
        if isinstance(node, Loop):
            found = self._loop(node, scope)
        else:
            for operand in node.operands:
                self.check(operand, scope)
            found = self._from_operands(node, scope)
        node.type = self.inference.resolved(found)
        return node.type

    def _from_operands(self, node: Node, scope: Scope) -> Type:
        match node:
            case Literal():
                return Type(type_name(node.value))
            case Name(name=name) if name in scope:
                return scope[name]
            case Name(name=name):
                return t.type_of(t.NAMED_TYPES[name]) if name in t.NAMED_TYPES else self._undeclared(node, name)
            case Select():
                return self._select(node)
            case Call():
                return self._call(node)
            case Logic():
                for operand in node.operands:
                    self._expect(operand, BOOL)
                return BOOL
            case ListLiteral():
                return t.list_of(self._joined(node.operands, node.optional))
        assert isinstance(node, MapLiteral)
        keys = self._joined(node.operands[::2], [False] * len(node.optional))
        return t.map_of(keys, self._joined(node.operands[1::2], node.optional))

    def _select(self, node: Select) -> Type:
        holder = node.operands[0].type
        is_optional = node.is_optional or holder.name == t.OPTIONAL
        if holder.name == t.OPTIONAL:
            holder = holder.parameters[0]
        if holder.fields:
            found = holder.fields.types.get(node.field) or self._report(node, f"undefined field '{node.field}'")
        elif holder.name == "map":
            found = holder.parameters[1]
        else:
            found = DYN
            if not self._is_open(holder):
                self._report(node, f"type '{self._shown(holder)}' does not support field selection")
        if node.is_test:
            return BOOL
        return t.optional_of(found) if is_optional else found

    def _is_open(self, given: Type) -> bool:
        """Whether it could be anything. A variable that is used so becomes `dyn`."""
        return given in (DYN, ERROR) or (given.is_variable and self.inference.unify([DYN], [given]))

    def _call(self, node: Call) -> Type:
        if node.function not in self._library:
            return self._undeclared(node, node.function)
        given = [operand.type for operand in node.operands]
        results = []
        overloads = []
        for overload in self._library.matching(node.function, node.is_method, len(given)):
            signature: Sequence[Type] = (overload.result, *overload.parameters)
            if overload.is_generic:
                signature = self.inference.renamed(signature)
            if self.inference.unify(given, signature[1:]):
                overloads.append(overload)
                results.append(self.inference.resolved(signature[0]))
        node.overloads = overloads
        if results:
            return results[0] if len(set(results)) == 1 else DYN
        shown = [self._shown(each) for each in given]
        receiver = f"{shown.pop(0)}." if node.is_method else ""
        applied = f"{receiver}({', '.join(shown)})"
        return self._report(node, f"found no matching overload for '{node.function}' applied to '{applied}'")

    def _joined(self, nodes: Sequence[Node], optional: Sequence[bool]) -> Type:
        """The type that all the entries of a literal have."""
        joined = None
        for node, is_optional in zip(nodes, optional, strict=True):
            found = self._inside_optional(node) if is_optional else node.type
            if joined is None:
                joined = found
            elif self.inference.unify([joined], [found]):
                joined = more_general(joined, found)
            else:
                joined = DYN
        return joined or self.inference.new_variable()

    def _inside_optional(self, node: Node) -> Type:
        if node.type.name == t.OPTIONAL:
            return node.type.parameters[0]
        self._expect(node, t.optional_of(DYN))
        return DYN

    def _loop_variables(self, node: Loop) -> Sequence[Type]:
        subject = node.subject.type
        if node.macro == "bind":
            return [subject]
        if node.macro in ("optMap", "optFlatMap"):
            return [self._inside_optional(node.subject)]
        if subject.name == "list":
            return [t.INT, subject.parameters[0]][-len(node.variables) :]
        if subject.name == "map":
            return subject.parameters
        if self._is_open(subject):
            return [DYN, DYN]
        why = "cannot be range of a comprehension (must be list, map, or dynamic)"
        return [self._report(node.subject, f"expression of type '{self._shown(subject)}' {why}")] * 2

    def _loop(self, node: Loop, scope: Scope) -> Type:
        subject = self.check(node.subject, scope)
        if node.macro == "sortBy" and "sort" not in self._library:
            return self._undeclared(node, node.macro)
        variables = self._loop_variables(node)
        inner = {**scope, **dict(zip(node.variables, variables, strict=False))}
        if node.guard:
            self.check(node.guard, inner)
            self._expect(node.guard, BOOL)
        body = self.check(node.body, inner)
        match node.macro:
            case "map" | "transformList":
                return t.list_of(body)
            case "transformMap":
                return t.map_of(variables[0], body)
            case "transformMapEntry":
                entries = t.map_of(self.inference.new_variable(), self.inference.new_variable())
                self._expect(node.body, entries)
                return entries
            case "optMap":
                return t.optional_of(body)
            case "optFlatMap":
                return t.optional_of(self._inside_optional(node.body))
            case "bind":
                return body
            case "sortBy":
                return subject
        self._expect(node.body, BOOL)
        return t.list_of(variables[0]) if node.macro == "filter" else BOOL
