"""From the text of an expression to its tree."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator

from hushkube.api.cel.errors import CompileError, Issue
from hushkube.api.cel.syntax import Call, ListLiteral, Literal, Logic, Loop, MapLiteral, Name, Node, Select
from hushkube.api.cel.tokens import RESERVED, Token, tokenize, unquote
from hushkube.api.cel.values import checked_int, checked_uint

MAX_LENGTH = 16 * 1024
MAX_DEPTH = 100
"""Every later step recurses over the tree, on Python's stack."""
BIND = "cel.bind()"
"""Among the dotted names, it switches that macro on."""

_PRECEDENCE = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in"), 3),
    **dict.fromkeys("+-", 4),
    **dict.fromkeys("*/%", 5),
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_NUMBERS = ("integer", "double")
_MACROS = {
    **{(name, 2): 1 for name in ("all", "exists", "exists_one", "map", "filter", "optMap", "optFlatMap", "sortBy")},
    ("map", 3): 1,
    **{(name, 3): 2 for name in ("all", "exists", "exists_one", "existsOne")},
    **{(name, count): 2 for name in ("transformList", "transformMap", "transformMapEntry") for count in (3, 4)},
}
"""By a macro's name and its number of arguments, how many of those are variables."""
_TOO_DEEP = f"expression recursion limit exceeded: {MAX_DEPTH}"


def parse(source: str, dotted_names: Container[str] = (), *, as_released: bool = False) -> Node:
    """`dotted_names` are those whose dots select nothing, such as `net.IP` and `sets.contains()`.

    `as_released` also allows what an earlier release did: quoted fields, protobuf literals, `0X1` and `rb''`.
    """
    if len(source) > MAX_LENGTH:
        raise CompileError(f"compilation failed: an expression may have at most {MAX_LENGTH} characters")
    parser = _Parser(source, dotted_names, as_released)
    root = parser.expression()
    parser.expect("end")
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [operand for node in level for operand in node.operands]
        if not level:
            return root
    raise parser.error(0, _TOO_DEEP)


def _dotted(node: Node, last: str) -> str:
    """`a.last` or `a.b.last`, since no dotted name is longer. Empty if the node is neither `a` nor `a.b`."""
    match node:
        case Name(name=first):
            return f"{first}.{last}"
        case Select(operands=[Name(name=first)], field=second):
            return f"{first}.{second}.{last}"
    return ""


class _Parser:
    def __init__(self, source: str, dotted_names: Container[str], as_released: bool) -> None:
        self._source = source
        self._dotted_names = dotted_names
        self._as_released = as_released
        self._tokens = tokenize(source)[::-1]
        self._depth = 0

    def error(self, offset: int, message: str) -> CompileError:
        return CompileError.of(self._source, [Issue(offset, message)])

    def _accept(self, kind: str) -> Token | None:
        return self._tokens.pop() if self._tokens[-1].kind == kind else None

    def expect(self, kind: str) -> Token:
        token = self._tokens.pop()
        if token.kind != kind:
            wanted = {"end": "<EOF>", "name": "IDENTIFIER"}.get(kind, f"'{kind}'")
            raise self.error(token.offset, f"Syntax error: mismatched input '{token.text}' expecting {wanted}")
        return token

    def expression(self) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.error(0, _TOO_DEEP)
        node = self._binary(1)
        question = self._accept("?")
        if question:
            if_true = self._binary(1)
            self.expect(":")
            node = Call(question.offset, [node, if_true, self.expression()], "_?_:_")
        self._depth -= 1
        return node

    def _binary(self, lowest: int) -> Node:
        left = self._unary()
        while _PRECEDENCE.get(self._tokens[-1].kind, 0) >= lowest:
            operator = self._tokens.pop()
            tighter = _PRECEDENCE[operator.kind] + 1
            operands = [left, self._binary(tighter)]
            if operator.kind in ("&&", "||"):
                while self._accept(operator.kind):
                    operands.append(self._binary(tighter))
                left = Logic(operator.offset, operands, decisive=operator.kind == "||")
            else:
                left = Call(operator.offset, operands, "@in" if operator.kind == "in" else f"_{operator.kind}_")
        return left

    def _unary(self) -> Node:
        first = self._tokens[-1]
        count = 0
        if first.kind == "!" or (first.kind == "-" and self._tokens[-2].kind not in _NUMBERS):
            while self._accept(first.kind):
                count += 1
        node = self._primary()
        while self._tokens[-1].kind in (".", "["):
            token = self._tokens.pop()
            node = self._member(node, token) if token.kind == "." else self._index(node, token)
        return Call(first.offset, [node], f"{first.kind}_") if count % 2 else node

    def _index(self, operand: Node, bracket: Token) -> Node:
        function = "_[?_]" if self._accept("?") else "_[_]"
        index = self.expression()
        self.expect("]")
        return Call(bracket.offset, [operand, index], function)

    def _member(self, operand: Node, dot: Token) -> Node:
        is_optional = bool(self._accept("?"))
        quoted = self._as_released and self._accept("quoted")
        name = quoted.text[1:-1] if quoted else self.expect("name").text
        if is_optional:
            return Select(dot.offset, [operand], name, is_optional=True)
        dotted = _dotted(operand, name)
        if self._as_released and self._accept("{"):
            return Call(dot.offset, [self._message_fields(dot)], dotted)
        bracket = self._accept("(")
        if not bracket:
            if dotted in self._dotted_names:
                return Name(dot.offset, [], dotted)
            return Select(dot.offset, [operand], name)
        arguments = self._arguments()
        if (name, len(arguments)) in _MACROS:
            return self._macro(name, operand, arguments, bracket.offset)
        if dotted == "cel.bind" and BIND in self._dotted_names and len(arguments) == 3:
            return self._bind(*arguments)
        if f"{dotted}()" in self._dotted_names:
            return Call(bracket.offset, arguments, dotted)
        return Call(bracket.offset, [operand, *arguments], name, is_method=True)

    def _macro(self, name: str, subject: Node, arguments: list[Node], offset: int) -> Loop:
        count = _MACROS[name, len(arguments)]
        variables: list[str] = []
        for argument in arguments[:count]:
            if not isinstance(argument, Name):
                raise self.error(argument.offset, "argument must be a simple name")
            if argument.name in variables:
                raise self.error(argument.offset, f"duplicate variable name: {argument.name}")
            variables.append(argument.name)
        return Loop(offset, [subject, *arguments[count:]], name.replace("existsOne", "exists_one"), variables)

    def _bind(self, variable: Node, value: Node, body: Node) -> Loop:
        if not isinstance(variable, Name):
            raise self.error(variable.offset, "cel.bind() variable names must be simple identifiers")
        return Loop(variable.offset, [value, body], "bind", [variable.name])

    def _arguments(self) -> list[Node]:
        if self._accept(")"):
            return []
        arguments = [self.expression()]
        while self._accept(","):
            arguments.append(self.expression())
        self.expect(")")
        return arguments

    def _primary(self) -> Node:
        token = self._tokens.pop()
        match token.kind:
            case "name":
                return self._name(token)
            case ".":
                return self._name(self.expect("name"))
            case "(":
                inner = self.expression()
                self.expect(")")
                return inner
            case "[":
                return self._list(token)
            case "{":
                return self._map(token)
            case "true" | "false" | "null":
                return Literal(token.offset, [], _CONSTANTS[token.kind])
            case "raw" | "text":
                if token.text[:2].lower() == "rb" and not self._as_released:
                    raise self.error(token.offset, "Syntax error: the prefix of raw bytes is br")
                try:
                    return Literal(token.offset, [], unquote(token))
                except ValueError as error:
                    raise self.error(token.offset, f"Syntax error: {error}") from None
            case "integer" | "double":
                return self._number(token, 1)
            case "-" if self._tokens[-1].kind in _NUMBERS:
                return self._number(self._tokens.pop(), -1)
        raise self.error(token.offset, f"Syntax error: mismatched input '{token.text}' expecting an expression")

    def _name(self, token: Token) -> Node:
        if token.text in RESERVED:
            raise self.error(token.offset, f"reserved identifier: {token.text}")
        bracket = self._accept("(")
        if not bracket:
            return Name(token.offset, [], token.text)
        arguments = self._arguments()
        if token.text != "has" or len(arguments) != 1:
            return Call(bracket.offset, arguments, token.text)
        tested = arguments[0]
        if not isinstance(tested, Select) or tested.is_optional:
            raise self.error(tested.offset, "invalid argument to has() macro")
        return Select(bracket.offset, tested.operands, tested.field, is_test=True)

    def _number(self, token: Token, sign: int) -> Literal:
        if token.kind == "double":
            if math.isinf(float(token.text)):
                raise self.error(token.offset, "invalid double literal")
            return Literal(token.offset, [], sign * float(token.text))
        digits = token.text.rstrip("uU")
        checked = checked_int if digits == token.text else checked_uint
        if self._as_released:
            digits = digits.lower()
        try:
            return Literal(token.offset, [], checked(sign * int(digits, 16 if "x" in digits else 10)))
        except ValueError:
            raise self.error(token.offset, "invalid int literal") from None

    def _entries(self, closing: str) -> Iterator[bool]:
        """Stops before each entry of a literal, and says whether it is optional. A last comma is allowed."""
        while not self._accept(closing):
            yield bool(self._accept("?"))
            if not self._accept(","):
                self.expect(closing)
                return

    def _list(self, bracket: Token) -> Node:
        node = ListLiteral(bracket.offset, [], [])
        for is_optional in self._entries("]"):
            node.optional.append(is_optional)
            node.operands.append(self.expression())
        return node

    def _message_fields(self, start: Token) -> Node:
        node = MapLiteral(start.offset, [], [])
        for is_optional in self._entries("}"):
            name = self.expect("name")
            self.expect(":")
            node.optional.append(is_optional)
            node.operands += [Literal(name.offset, [], name.text), self.expression()]
        return node

    def _map(self, brace: Token) -> Node:
        node = MapLiteral(brace.offset, [], [])
        for is_optional in self._entries("}"):
            node.optional.append(is_optional)
            node.operands.append(self.expression())
            self.expect(":")
            node.operands.append(self.expression())
        return node
