"""Writes a constraint's expression as a person would, the same whether it came from DDL or the catalog.

Every conversion is first made explicit, as the server does. A cast is then left out only where the
server, given the rest, would choose the same operator or function and so put the same cast back.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import product

from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.schema import Table
from ruleroute_postgres.language.calls import outcomes
from ruleroute_postgres.language.judge import CLOCK_TYPES
from ruleroute_postgres.language.library import CATALOG, Library
from ruleroute_postgres.language.overloads import UNKNOWN, Match, common_type
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.language.pieces import Level, Piece, cast, number, string, type_sql
from ruleroute_postgres.sql.text import quote

_LEVELS = {
    **dict.fromkeys(("=", "<>", "<", "<=", ">", ">="), Level.COMPARISON),
    **dict.fromkeys("+-", Level.SUM),
    **dict.fromkeys("*/%", Level.PRODUCT),
    "^": Level.POWER,
}
_PATTERNS = {"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE"}
_SIMILAR = {"~": "SIMILAR TO", "!~": "NOT SIMILAR TO"}
# The functions that have a keyword syntax, by name and number of arguments.
_KEYWORD_FORMS = {
    ("btrim", 1): "trim({0})",
    ("btrim", 2): "trim({1} FROM {0})",
    ("ltrim", 1): "trim(LEADING FROM {0})",
    ("ltrim", 2): "trim(LEADING {1} FROM {0})",
    ("rtrim", 1): "trim(TRAILING FROM {0})",
    ("rtrim", 2): "trim(TRAILING {1} FROM {0})",
    ("position", 2): "position({1} IN {0})",
    ("substring", 2): "substring({0} FROM {1})",
    ("substring", 3): "substring({0} FROM {1} FOR {2})",
    ("extract", 2): "extract({0} FROM {1})",
}
_MAX_CHOICES = 6
# Among these, a constant comes back from the catalog as it was written.
_VERBATIM = ("text", "varchar", "bpchar", "int2", "int4", "int8", "numeric", "bool")
_TEXT_FUNCTIONS = [(name,) for name in ("lower", "upper", "btrim", "length", "coalesce", "left", "right")]


class _Unfamiliar(Exception):
    """A construct that is not rewritten; the expression then stays as it was written."""


def tidy(expression: Expression, table: Table, library: Library) -> Expression:
    try:
        return parse_expression(_Tidier(table, library).visit(expression.tree).sql)
    except (_Unfamiliar, SqlError):
        return _unbracketed(expression)


def outline(expression: Expression, table: Table, library: Library) -> Node | None:
    """The tidy tree without its casts, and without the constants that a type's own output may respell."""
    tidier = _Tidier(table, library)
    try:
        tree = parse_expression(tidier.visit(expression.tree).sql).tree
    except (_Unfamiliar, SqlError):
        return None
    nodes = list(tree.walk())
    types = {table.columns[node.text].type for node in nodes if node.op is Op.NAME}
    if all(library.base(name) in _VERBATIM or library.base(name) in library.labels for name in types) and not any(
        node.op in (Op.CAST, Op.CALL) and node.name not in _TEXT_FUNCTIONS for node in nodes
    ):
        return tree

    def blurred(node: Node) -> Node:
        if node.op is Op.CAST:
            return blurred(node.args[0])
        if node.op is Op.STRING:
            return Node(Op.STRING, ("",))
        return node.with_args(tuple(map(blurred, node.args)))

    return blurred(tree) if all(map(tidier.known, types)) else None


def _unbracketed(expression: Expression) -> Expression:
    with suppress(SqlError):
        if expression.sql.startswith("(") and (inner := parse_expression(expression.sql[1:-1])) == expression:
            return inner
    return expression


def _piece(sql: str, level: Level, type_name: str | None, parts: Sequence[Piece], symbol: str = "") -> Piece:
    reads_row = any(part.reads_row for part in parts)
    return Piece(sql, level, type_name, parts=tuple(parts), symbol=symbol, reads_row=reads_row)


def _listed(pieces: Sequence[Piece]) -> str:
    return ", ".join(piece.sql for piece in pieces)


def _negated(keyword: str, negated: bool) -> str:
    return f"NOT {keyword}" if negated else keyword


def _barest(full: Sequence[Piece], holds: Callable[[tuple[str, ...]], bool]) -> Sequence[Piece]:
    """The pieces with as many outer casts left out as `holds` allows of their types."""
    options = [(piece.inner, piece) if piece.inner and piece.inner.type else (piece,) for piece in full]
    choices: Sequence[Sequence[Piece]]
    if sum(len(option) > 1 for option in options) > _MAX_CHOICES:
        bare = [option[0] for option in options]
        choices = [bare, [full[0], *bare[1:]]]
    else:
        choices = sorted(product(*options), key=lambda choice: sum(a is b for a, b in zip(choice, full, strict=True)))
    return next((choice for choice in choices if holds(tuple(piece.type or "" for piece in choice))), full)


class _Tidier:
    def __init__(self, table: Table, library: Library) -> None:
        self.table = table
        self.library = library

    def known(self, name: str) -> str | None:
        """An extension's types are not known offline, so they count as unknown on a server too."""
        base = self.library.base(name)
        found = self.library.type(base.removesuffix("[]"))
        # An enum's operators do not take a domain over it.
        if found is None:
            return None
        is_builtin = "." not in base
        return base if is_builtin or (found.kind == "e" and base == name) else None

    def visit(self, node: Node) -> Piece:
        match node.op:
            case Op.NAME | Op.OWN if node.text in self.table.columns:
                return Piece(
                    quote(node.text), Level.ATOM, self.known(self.table.columns[node.text].type), reads_row=True
                )
            case Op.STRING:
                return string(node.text)
            case Op.NUMBER if re.fullmatch(r"-?[\d.]+(e[-+]?\d\d?)?", node.text, re.I):
                plain = f"{Decimal(node.text):f}"
                return cast(string(plain), "numeric") if re.search("[.eE]", node.text) else number(plain)
            case Op.BOOLEAN:
                return Piece(node.text, Level.ATOM, "bool")
            case Op.NULL:
                return Piece("NULL", Level.ATOM, UNKNOWN)
            case Op.CLOCK if not node.args:
                return Piece(node.text, Level.ATOM, CLOCK_TYPES[node.text])
            case Op.CAST:
                return self.cast(*node.args)
            case Op.NOT if node.sugared and node.args[0].op is not Op.DISTINCT:
                return self.test(node.args[0], negated=True)
            case Op.NOT:
                inner = self.visit(node.args[0])
                if inner.symbol == "IS DISTINCT FROM":
                    return self.infix("IS NOT DISTINCT FROM", inner.parts, Level.IS, "bool")
                return _piece(f"NOT {inner.at(Level.CAST)}", Level.NOT, "bool", [inner])
            case Op.AND | Op.OR:
                return self.connect(node.op.upper(), self.visit_all(node.args))
            case Op.OPERATOR if len(node.name) == 1:
                return self.operator(node.text, self.visit_all(node.args))
            case Op.CASE:
                return self.case(node)
            case Op.CALL if not node.clauses():
                return self.call(node)
            case Op.SPECIAL:
                return self.special(node)
        return self.test(node, negated=False)

    def visit_all(self, nodes: Sequence[Node]) -> list[Piece]:
        return [self.visit(node) for node in nodes]

    def test(self, node: Node, *, negated: bool) -> Piece:
        if not node.args:
            raise _Unfamiliar
        value, *rest = self.visit_all(node.args)
        match node.op:
            case Op.IS_NULL | Op.IS_NOT_NULL | Op.IS:
                words = node.op.upper()
                if node.op is Op.IS:
                    words += f" {_negated(node.text.upper(), negated)}"
                return _piece(f"{value.at(Level.OTHER)} {words}", Level.IS, "bool", [value])
            case Op.DISTINCT if rest[0].sql == "NULL":
                raise _Unfamiliar
            case Op.DISTINCT:
                return self.infix("IS DISTINCT FROM", self.resolved("=", [value, *rest])[0], Level.IS, "bool")
            case Op.BETWEEN:
                low, high = rest
                if negated:
                    return self.connect("OR", [self.operator("<", [value, low]), self.operator(">", [value, high])])
                return self.connect("AND", [self.operator(">=", [value, low]), self.operator("<=", [value, high])])
            case Op.LIKE:
                pattern = self.function(("like_escape",), rest) if len(rest) > 1 else rest[0]
                return self.operator("!~~" if negated else "~~", [value, pattern])
            case Op.IN:
                return self.among(value, rest, negated=negated)
        raise _Unfamiliar

    def cast(self, value: Node, type_node: Node) -> Piece:
        key = self.library.type_named(type_node.name)
        target = self.known(key)
        modifiers = _listed(self.visit_all(type_node.args))
        if modifiers and (key.endswith("[]") or key == "interval"):
            raise _Unfamiliar
        if target == key and key.endswith("[]") and value.op is Op.SPECIAL and value.text == "array" and value.args:
            elements = self.visit_all(value.args)
            if not any((element.type or "").endswith("[]") for element in elements):
                return self.array([cast(element, key[:-2]) for element in elements])
        inner = self.visit(value)
        if target == key and not modifiers:
            return cast(inner, key)
        sql = f"{inner.at(Level.CAST)}::{type_sql(key)}"
        if modifiers:
            sql += f"({modifiers})"
        return _piece(sql, Level.CAST, target, [inner])

    def match(self, name: Sequence[str], types: Sequence[str | None], *, operator: bool) -> Match | None:
        known = tuple(frozenset([one]) for one in types if one)
        if len(known) < len(types):
            return None
        found = outcomes(self.library, tuple(name), known, operator=operator)
        return found[0].match if found else None

    def resolved(
        self, name: str | Sequence[str], args: Sequence[Piece], *, operator: bool = True
    ) -> tuple[Sequence[Piece], str | None]:
        """A call's arguments without the casts that go without saying, and its result's type."""
        parts = (name,) if isinstance(name, str) else name
        found = self.match(parts, [arg.type for arg in args], operator=operator)
        if found is None or not all(wanted == UNKNOWN or self.known(wanted) for wanted in found.args):
            return args, None
        full = [cast(arg, wanted) for arg, wanted in zip(args, found.args, strict=True)]
        barest = _barest(full, lambda types: self.match(parts, types, operator=operator) == found)
        return barest, self.known(found.result)

    def infix(self, symbol: str, args: Sequence[Piece], level: Level, result: str | None) -> Piece:
        left, right = args
        # Brackets are saved only where everyone knows the precedence.
        arithmetic = level in (Level.SUM, Level.PRODUCT)
        chained = arithmetic or (level is Level.OTHER and left.symbol in (symbol, "->"))
        tight: int = Level.SIGN
        if arithmetic:
            tight = level + 1
        elif level < Level.OTHER:
            tight = Level.OTHER
        on_left = level if chained and left.level == level else tight
        sql = f"{left.at(on_left)} {symbol} {right.at(tight)}"
        return _piece(sql, level, result, args, symbol)

    def operator(self, symbol: str, given: Sequence[Piece]) -> Piece:
        if any(piece.symbol == "ROW" for piece in given):
            raise _Unfamiliar
        args, result = self.resolved(symbol, given)
        if len(args) == 1:
            operand = args[0].at(Level.ATOM)
            if symbol in "+-":
                return _piece(symbol + operand, Level.SIGN, result, args)
            return _piece(f"{symbol} {operand}", Level.OR, result, args)
        value, pattern = args
        escaper = "like_escape" if symbol in _PATTERNS else "similar_to_escape"
        if symbol in _PATTERNS or (symbol in _SIMILAR and pattern.symbol == escaper):
            texts = [part.at(Level.SUM) for part in (pattern.parts if pattern.symbol == escaper else [pattern])]
            sql = f"{value.at(Level.OTHER)} {(_PATTERNS | _SIMILAR)[symbol]} {' ESCAPE '.join(texts)}"
            return _piece(sql, Level.PATTERN, "bool", args)
        level = _LEVELS.get(symbol, Level.OTHER)
        if result is None and level is Level.COMPARISON:
            result = "bool"
        return self.infix(symbol, args, level, result)

    def connect(self, word: str, operands: list[Piece]) -> Piece:
        """The grammar joins `(a AND b) AND c` into one list, so what reaches here from DDL must be joined too."""
        if operands[0].symbol == word:
            operands = [*operands[0].parts, *operands[1:]]
        low = operands[0]
        high = operands[-1]
        symbols = (">=", "<=") if word == "AND" else ("<", ">")
        if len(operands) == 2 and (low.symbol, high.symbol) == symbols and low.parts[0] == high.parts[0]:
            value, bottom, top = (piece.at(Level.OTHER) for piece in (*low.parts, high.parts[1]))
            sql = f"{value} {_negated('BETWEEN', word == 'OR')} {bottom} AND {top}"
            return _piece(sql, Level.PATTERN, "bool", operands, word)
        return _piece(f" {word} ".join(piece.at(Level.NOT) for piece in operands), Level[word], "bool", operands, word)

    def common(self, pieces: Sequence[Piece]) -> str | None:
        types = [piece.type for piece in pieces if piece.type]
        found = common_type(self.library, types) if len(types) == len(pieces) else None
        return "text" if found == UNKNOWN else found

    def unified(self, pieces: Sequence[Piece]) -> tuple[Sequence[Piece], str | None]:
        target = self.common(pieces)
        if target is None:
            return pieces, None
        allowed = (target, UNKNOWN) if target == "text" else (target,)
        return _barest([cast(p, target) for p in pieces], lambda t: common_type(self.library, t) in allowed), target

    def array(self, elements: Sequence[Piece]) -> Piece:
        bare, element = self.unified(elements)
        full = [cast(piece, element) for piece in elements] if element else elements
        array_type = element.removesuffix("[]") + "[]" if element and elements else None
        return _piece(f"ARRAY[{_listed(bare)}]", Level.ATOM, array_type, full, "ARRAY")

    def among(self, value: Piece, items: list[Piece], *, negated: bool) -> Piece:
        """IN as the server stores it: the constants as one array, and a comparison for each other item."""
        symbol = "<>" if negated else "="
        constants = [item for item in items if not item.reads_row]
        target = self.common([value, *constants])
        if len(constants) < 2:
            tests = [self.operator(symbol, [value, item]) for item in items]
        elif target:
            word = "ALL" if negated else "ANY"
            listed = self.quantified(symbol, word, value, self.array([cast(item, target) for item in constants]))
            tests = [listed, *(self.operator(symbol, [value, item]) for item in items if item.reads_row)]
        else:
            sql = f"{value.at(Level.OTHER)} {_negated('IN', negated)} ({_listed(items)})"
            return _piece(sql, Level.PATTERN, "bool", [value, *items])
        if len(tests) == 1:
            return tests[0]
        return self.connect("AND" if negated else "OR", tests)

    def quantified(self, symbol: str, word: str, value: Piece, array: Piece) -> Piece:
        element = array.type.removesuffix("[]") if array.type else None
        found = self.match((symbol,), [value.type, element], operator=True)
        if found and all(map(self.known, found.args)):
            left = cast(value, found.args[0])
            if (symbol, word) in (("=", "ANY"), ("<>", "ALL")) and (listed := self.as_list(symbol, left, array, found)):
                return listed
            if array.symbol == "ARRAY":
                array = self.array([cast(item, found.args[1]) for item in array.parts])
            full = [left, cast(array, f"{found.args[1]}[]")]
            value, array = _barest(
                full, lambda t: self.match((symbol,), [t[0], t[1].removesuffix("[]")], operator=True) == found
            )
        sql = f"{value.at(Level.SUM)} {_PATTERNS.get(symbol, symbol)} {word} ({array.sql})"
        return _piece(sql, Level.IS, "bool", [value, array])

    def as_list(self, symbol: str, left: Piece, array: Piece, found: Match) -> Piece | None:
        """`x IN (a, b)`, if that would compare the same values by the same operator."""
        if array.symbol != "ARRAY" or len(array.parts) < 2 or array.reads_row:
            return None
        wanted = found.args[1]
        items = []
        for item in (cast(part, found.args[1]) for part in array.parts):
            bare = item.inner or item
            # text and varchar hold the same values, so a constant may pass through either.
            if wanted == "text" and item.inner and item.inner.type == "varchar":
                bare = item.inner.inner or item.inner
            items.append(bare)
        for value in [left.inner, left] if left.inner else [left]:
            common = self.common([value, *items])
            same_values = common == wanted or (common, wanted) == ("varchar", "text")
            if same_values and self.match((symbol,), [value.type, common], operator=True) == found:
                sql = f"{value.at(Level.OTHER)} {_negated('IN', symbol == '<>')} ({_listed(items)})"
                return _piece(sql, Level.PATTERN, "bool", [value, *items])
        return None

    def case(self, node: Node) -> Piece:
        *arms, otherwise = self.visit_all(node.args)
        operand = arms.pop(0) if node.name else None
        tests = arms[::2]
        if operand:
            compared = [self.resolved("=", [operand, test])[0] for test in tests]
            tests = [pair[1] if pair[0] == operand else test for pair, test in zip(compared, tests, strict=True)]
        (otherwise, *results), result = self.unified([otherwise, *arms[1::2]])
        words = ["CASE"]
        parts = [*arms, otherwise]
        if operand:
            words.append(operand.sql)
            parts.append(operand)
        words += (f"WHEN {test.sql} THEN {value.sql}" for test, value in zip(tests, results, strict=True))
        if otherwise.sql != "NULL":
            words.append(f"ELSE {otherwise.sql}")
        return _piece(" ".join([*words, "END"]), Level.CAST, result, parts)

    def function(self, name: tuple[str, ...], given: Sequence[Piece]) -> Piece:
        args, result = self.resolved(name, given, operator=False)
        # A user's function is always given its schema, so that the rule does not rest on a search path.
        schemas = {routine.schema for routine in self.library.visible(self.library.functions, name)}
        if len(schemas) == 1 and CATALOG not in schemas:
            name = (*schemas, name[-1])
        bare = len(name) == 1 and name[0] in ("left", "right", "substring")
        written = name[0] if bare else ".".join(map(quote, name))
        sql = f"{written}({_listed(args)})"
        return _piece(sql, Level.ATOM, result, args, name[-1])

    def call(self, node: Node) -> Piece:
        given = self.visit_all(node.args)
        if node.name in (("coalesce",), ("greatest",), ("least",)):
            args, result = self.unified(given)
            return _piece(f"{node.text}({_listed(args)})", Level.ATOM, result, args)
        if node.name == ("nullif",):
            found = self.match(("=",), [piece.type for piece in given], operator=True)
            args = self.resolved("=", given)[0]
            result = self.known(found.args[0]) if found else None
            return _piece(f"nullif({_listed(args)})", Level.ATOM, result, args)
        call = self.function(node.name, given)
        if not node.sugared:
            return call
        texts = [arg.at(Level.SUM) for arg in call.parts]
        if node.text == "timezone" and len(texts) == 2:
            zone, moment = call.parts
            return replace(call, sql=f"{moment.at(Level.SIGN)} AT TIME ZONE {zone.at(Level.SIGN)}", level=Level.ZONE)
        if node.text == "extract" and (given[0].text or "").isalpha() and (given[0].text or "").islower():
            texts[0] = given[0].text or ""
        is_pattern = node.text == "substring" and len(texts) == 3 and call.parts[1].type in ("text", UNKNOWN)
        if (node.text, len(texts)) not in _KEYWORD_FORMS or is_pattern:
            raise _Unfamiliar
        return replace(call, sql=_KEYWORD_FORMS[node.text, len(texts)].format(*texts))

    def special(self, node: Node) -> Piece:
        args = self.visit_all(node.args)
        match node.name:
            case (symbol, "any" | "all" as word):
                return self.quantified(symbol, word.upper(), *args)
            case ("array",):
                return self.array(args)
            case ("row",):
                return _piece(f"ROW({_listed(args)})", Level.ATOM, None, args, "ROW")
            case (*collation, "collate"):
                name = ".".join(map(quote, self.library.collation_named(collation)))
                return _piece(f"{args[0].at(Level.CAST)} COLLATE {name}", Level.COLLATE, args[0].type, args)
            case ("element",) if node.args[0].op in (Op.NAME, Op.OWN) and (args[0].type or "").endswith("[]"):
                return _piece(f"{args[0].sql}[{args[2].sql}]", Level.ATOM, (args[0].type or "")[:-2], args)
        raise _Unfamiliar
