"""Writes a tree of the default dialect as T-SQL, which has no boolean type: each part is a condition or a value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

from ruleroute.model.expression import Node, Op
from ruleroute_sqlserver.language import patterns
from ruleroute_sqlserver.text import BY_CODE_POINT, literal, quote
from ruleroute_sqlserver.translating import constants, inward_dates, inward_functions
from ruleroute_sqlserver.translating.common import (
    COMPARISONS,
    ORDERED,
    QUOTIENTS,
    UNTYPED,
    Printer,
    Value,
    is_condition,
)
from ruleroute_sqlserver.types import MOMENTS, NUMBERS, OLD_LONG_TYPES, TEXTS, Family, own_type

_MATCHES = ("~", "~*", "!~", "!~*", "~~", "!~~", "~~*", "!~~*")
_BITWISE = {"&": "&", "|": "|", "#": "^"}
_AS_FUNCTION = {("@", 1): "abs", ("|/", 1): "sqrt", ("^", 2): "power"}
# A result keeps its operands' type. In these it would overflow or be rounded, where in PostgreSQL's it is not.
_WIDER = {"tinyint": "int", "money": "decimal(19, 4)", "smallmoney": "decimal(10, 4)"}
_WIDER |= {"datetime": "datetime2", "smalldatetime": "datetime2"}
_BLANKS = "without column types, text is compared as SQL Server does, ignoring trailing blanks; give --db or --ddl"
_BESIDE_CHAR = "beside a char(n), PostgreSQL ignores the trailing blanks of a varchar; here they count, as a text's do"
_FILTERED = "an index filter compares text by the column's collation, and ignores trailing blanks"


def _is_test(node: Node) -> bool:
    names = {Op.OPERATOR: _MATCHES, Op.SPECIAL: ("symmetric", "any", "all"), Op.CALL: ("starts_with", "regexp_like")}
    return is_condition(node) or (node.op in names and node.text in names[node.op])


def _compare(symbol: str, left: Node, right: Node) -> Node:
    return Node(Op.OPERATOR, (symbol,), (left, right), left.start)


def _like(value: str, pattern: str, must: bool) -> str:
    """Whether LIKE ignores trailing blanks turns on the types. With a last character there are none."""
    if not pattern.endswith("%"):
        value, pattern = f"({value} + N'.')", f"{pattern}."
    return f"{value} {'' if must else 'NOT '}LIKE {literal(pattern)} {BY_CODE_POINT}"


def _can_raise(node: Node) -> bool:
    def risky(part: Node) -> bool:
        if part.name in (("/",), ("%",), ("mod",)):
            return part.args[-1].op is not Op.NUMBER and part.args[-1].name != ("nullif",)
        return (part.op is Op.CAST and part.args[0].op is not Op.STRING) or part.name in (
            ("sqrt",),
            ("|/",),
            ("ln",),
            ("log",),
        )

    return any(risky(part) for part in node.walk() if part.args)


@dataclass
class Inward(Printer):
    engine = "SQL Server"

    # Whether the value in hand is part of an operand of arithmetic.
    is_operand: bool = False

    @contextmanager
    def operand(self, is_operand: bool = True) -> Iterator[None]:
        before, self.is_operand = self.is_operand, is_operand
        try:
            yield
        finally:
            self.is_operand = before

    def quote(self, name: str) -> str:
        return quote(name)

    def condition(self, node: Node) -> str:
        if node.op is Op.NOT and node.args[0].op in (Op.OWN, Op.INNER):
            return f"{self.truth(node.args[0])} = 0"
        with self.operand(False):
            return super().condition(node)

    def junction(self, op: Op, args: Sequence[Node]) -> str:
        """Only CASE keeps the order, on which a guard such as `b = 0 OR a / b > 1` relies."""
        if not any(map(_can_raise, args[1:])):
            return super().junction(op, args)
        tests, decisive = [self.condition(arg) for arg in args], int(op is Op.OR)
        settling, other = (tests, [f"NOT ({test})" for test in tests])[:: 1 if decisive else -1]
        arms = " ".join(f"WHEN {test} THEN {decisive}" for test in settling)
        return f"CASE {arms} WHEN {' AND '.join(f'({test})' for test in other)} THEN {1 - decisive} END = 1"

    def truth(self, node: Node) -> str:
        value = self.value(node, Family.BOOLEAN)
        if value.family not in (Family.BOOLEAN, Family.UNKNOWN):
            raise self.refuse(node, "a value that is not a bit, as a condition,")
        return value.sql

    def test(self, node: Node) -> str:
        args = node.args
        match node.op, node.name:
            case Op.IS, (word,):
                test = self.condition(args[0])
                tests = {"true": [test], "false": [f"NOT ({test})"], "unknown": [test, f"NOT ({test})"]}[word]
                return f"CASE {' '.join(f'WHEN {t} THEN 1' for t in tests)} ELSE 0 END = {int(word != 'unknown')}"
            case Op.DISTINCT, _:
                missing = Node(Op.AND, (), tuple(Node(Op.IS_NULL, (), (arg,)) for arg in args))
                both = f" WHEN {self.condition(missing)} THEN 0" * all(a.op not in (Op.STRING, Op.NUMBER) for a in args)
                return f"CASE WHEN {self.test(_compare('=', *args))} THEN 0{both} ELSE 1 END = 1"
            case Op.OPERATOR, (symbol,) if symbol in COMPARISONS:
                with self.operand():
                    span = inward_dates.span_comparison(self, node)
                return span or f" {symbol} ".join(self.operands(node, symbol))
            case Op.IN, _:
                first, *listed = self.operands(node, "IN")
                return f"{first} IN ({', '.join(listed)})"
            case Op.BETWEEN, _:
                return "{} BETWEEN {} AND {}".format(*self.operands(node, "BETWEEN"))
            case Op.SPECIAL, ("symmetric",):
                ways = (Node(Op.BETWEEN, (), (args[0], *bounds)) for bounds in (args[1:], args[:0:-1]))
                return f"({self.junction(Op.OR, list(ways))})"
            case Op.SPECIAL, (symbol, "any" | "all" as word) if args[1].name == ("array",) and args[1].args:
                each = [_compare(symbol, args[0], item) for item in args[1].args]
                return f"({self.junction(Op.OR if word == 'any' else Op.AND, each)})"
            case Op.SPECIAL, (_, "any" | "all" as word):
                raise self.refuse(node, f"{word.upper()} over an array that is not written as ARRAY[...]")
            case _ if _is_test(node):
                return self.matching(node)
        return f"{self.truth(node)} = 1"

    def operands(self, node: Node, symbol: str) -> list[str]:
        values, family = self.values(node.args)
        families, equality = {value.family for value in values}, symbol in ("=", "<>", "IN")
        if (family is Family.UUID and not equality) or (Family.ZONED in families and families & {*MOMENTS[:2]}):
            what = (
                "the order of UUIDs"
                if family is Family.UUID
                else "comparing a time that has a zone with one that has none"
            )
            raise self.refuse(node, what)
        if family in TEXTS:
            return self.texts(node.args, values, equality=equality)
        # There a real is widened to meet a constant, where here the constant would be narrowed.
        widen = Family.REAL in families and len(families - {Family.UNKNOWN}) > 1 and not self.context.is_filter
        widen = widen and (symbol != "IN" or len(values) == 2)
        return [f"CAST({v.sql} AS float)" if widen and v.family is Family.REAL else v.sql for v in values]

    def texts(self, nodes: tuple[Node, ...], values: list[Value], *, equality: bool) -> list[str]:
        """`=` ignores trailing blanks whatever the collation, so both sides get a last character."""
        sqls = [value.sql for value in values]
        kinds = {value.family for node, value in zip(nodes, values, strict=True) if node.op not in (Op.STRING, Op.NULL)}
        joins = self.depth and all(node.op in (Op.OWN, Op.INNER) for node in nodes)
        if not equality or self.context.is_filter or joins:
            self.by_collation(*values) if equality and joins else self.note(_FILTERED if equality else ORDERED)
            return sqls
        if kinds >= {*TEXTS}:
            self.note(_BESIDE_CHAR)
        if Family.UNKNOWN in kinds:
            self.note(_BLANKS)
        elif Family.TEXT in kinds:
            sqls = [
                literal(f"{n.text}.")
                if n.op is Op.STRING
                else v.sql
                if n.op is Op.NULL
                else f"({inward_functions.text(self, n)} + N'.')"
                for n, v in zip(nodes, values, strict=True)
            ]
        # On a constant where there is one: on a varchar it would change the code page.
        at = next((at for at, node in enumerate(nodes) if node.op is Op.STRING and len(nodes) == 2), 0)
        if nodes[at].op is not Op.STRING and kinds != {Family.TEXT}:
            sqls[at] = f"(N'' + {sqls[at]})"
        sqls[at] += f" {BY_CODE_POINT}" * (nodes[at].op is not Op.NULL)
        return sqls

    def matching(self, node: Node) -> str:
        subject, pattern, *more = node.args
        symbol = "~~" if node.op is Op.LIKE else node.text
        if pattern.name == ("similar_to_escape",):
            raise self.refuse(node, "SIMILAR TO")
        if any(arg.op is not Op.STRING for arg in (pattern, *more)):
            raise self.refuse(node, "a pattern that is not a constant")
        if symbol == "regexp_like":
            if [arg.text for arg in more] not in ([], ["c"], ["i"]):
                raise self.refuse(more[0], "a flag other than i")
            symbol = "~*" if more and more[0].text == "i" else "~"
        value, folds = self.value(subject, Family.TEXT), symbol.endswith("*")
        if value.family not in (*TEXTS, Family.UNKNOWN):
            raise self.refuse(subject, "taking this value as text")
        text, sql = (pattern.text.lower(), f"LOWER({value.sql})") if folds else (pattern.text, value.sql)
        if symbol == "starts_with":
            likes, sql = [[(True, patterns.escaped(text) + "%")]], inward_functions.text(self, subject)
        elif "~~" in symbol:
            like = patterns.like_for_t_sql(text, more[0].text if more else "\\")
            likes = [] if like is None else [[(True, like)]]
        else:  # in lower case \D would be \d
            likes = (patterns.regex_as_likes(pattern.text) and patterns.regex_as_likes(text)) or []
        tests = [" AND ".join(_like(sql, like, must) for must, like in branch) for branch in likes]
        if not tests:
            what = f"the {'pattern' if '~~' in symbol else 'regular expression'} '{pattern.text}'"
            if "~~" in symbol or not patterns.shared_regex(pattern.text):
                raise self.refuse(pattern, what)
            self.require_version(2025, pattern, what, level=170)
            tests = [f"REGEXP_LIKE({value.sql}, {literal(pattern.text)}, '{'i' if folds else 'c'}s')"]
        whole = " OR ".join(tests)
        return f"NOT ({whole})" if symbol.startswith("!") else f"({whole})" if sum(map(len, likes)) > 1 else whole

    def value(self, node: Node, like: Family = Family.UNKNOWN) -> Value:
        if _is_test(node):
            test = self.condition(node)
            unknown = (
                f"WHEN NOT ({test}) THEN 0"
                if node.op not in (Op.IS_NULL, Op.IS_NOT_NULL, Op.IS, Op.EXISTS)
                else "ELSE 0"
            )
            return Value(f"CASE WHEN {test} THEN 1 {unknown} END", Family.BOOLEAN)
        match node.op:
            case Op.OWN | Op.INNER if (column := self.column(node)).family not in (Family.OTHER, Family.BINARY):
                kind = (OLD_LONG_TYPES | (_WIDER if self.is_operand else {})).get(own_type(node.type))
                return Value(f"CAST({column.sql} AS {kind})", column.family) if kind else column
            case Op.NUMBER if constants.NUMBER.fullmatch(node.text):
                return self.number(node)
            case Op.STRING:
                return self.constant(node, like)
            case Op.BOOLEAN:
                return Value("1" if node.text == "true" else "0", Family.BOOLEAN)
            case Op.NULL | Op.STAR if not node.name:
                return Value("NULL" if node.op is Op.NULL else "*")
            case Op.OPERATOR if (node.text, len(node.args)) in _AS_FUNCTION:
                return inward_functions.call(
                    self, Node(Op.CALL, (_AS_FUNCTION[node.text, len(node.args)],), node.args, node.start), like
                )
            case Op.OPERATOR if node.name == ("||",):
                left, right = (inward_functions.as_text(self, arg) for arg in node.args)
                return Value(f"(CAST({left} AS nvarchar(max)) + {right})", Family.TEXT)
            case Op.OPERATOR if len(node.name) == 1 and node.text in (*"+-*/%", *_BITWISE):
                with self.operand():
                    return inward_dates.with_interval(self, node, like) or self.arithmetic(node)
            case Op.CLOCK:
                return inward_dates.clock(self, node, like)
            case Op.CAST:
                return inward_functions.cast(self, node)
            case Op.CALL:
                return inward_functions.call(self, node, like)
            case Op.CASE:
                return self.case(node, like)
            case Op.WINDOW:
                return self.window(node)
            case Op.SELECT:
                query = self.query(node)
                return Value(f"({query.sql})", query.family)
        raise self.refuse(node)

    def arithmetic(self, node: Node) -> Value:
        values, family = self.values(node.args)
        if node.text in "+-" and len(values) == 2 and (dated := inward_dates.with_days(self, node, *values)):
            return dated
        families, sqls = {value.family for value in values}, [value.sql for value in values]
        if not families <= {*NUMBERS, Family.UNKNOWN} or (
            node.text in _BITWISE and families - {Family.INTEGER, Family.UNKNOWN}
        ):
            raise self.refuse(node, f"the operator {node.text} on these types")
        if Family.UNKNOWN in families and node.text in "+-" and all(arg.op is not Op.NULL for arg in node.args):
            self.note(UNTYPED)
        if Family.REAL in families and len(families) > 1:
            sqls, family = [f"CAST({sql} AS float)" for sql in sqls], Family.FLOAT
        if node.text == "/" and family is Family.DECIMAL:
            self.note(QUOTIENTS)
        symbol = _BITWISE.get(node.text, node.text)
        return Value(
            f"({' '.join([*sqls[:-1], symbol, sqls[-1]])})", Family.UNKNOWN if Family.UNKNOWN in families else family
        )

    def number(self, node: Node) -> Value:
        """T-SQL takes 1e6 for a float, and a whole number beyond 32 bits for a decimal."""
        number = Decimal(node.text)
        if len((written := f"{number:f}").strip("-0").replace(".", "")) > 38 or number.adjusted() > 37:
            raise self.refuse(node)
        if not node.text.lstrip("+-").isdecimal() or abs(number) >= 2**63:
            return Value(written if "." in written else f"{written}.0", Family.DECIMAL)
        return Value(
            written if abs(number) < 2**31 or self.context.is_filter else f"CAST({written} AS bigint)", Family.INTEGER
        )

    def constant(self, node: Node, like: Family) -> Value:
        text = node.text
        if like in TEXTS or (like is Family.UNKNOWN and constants.is_wordy(text)):
            if like is Family.UNKNOWN and text.lower() in (
                "now",
                "today",
                "yesterday",
                "tomorrow",
                "infinity",
                "-infinity",
            ):
                raise self.refuse(node)
            return Value(literal(text), Family.TEXT)
        if like in MOMENTS or (like is Family.UNKNOWN and "-" in text and constants.moment(text)):
            return inward_dates.constant(self, node, like)
        if like is Family.UNKNOWN:
            self.note(_BLANKS)
            return Value(literal(text))
        if like in NUMBERS and constants.NUMBER.fullmatch(text):
            return Value(self.number(Node(Op.NUMBER, (text,), (), node.start)).sql, like)
        if like is Family.BOOLEAN and text.lower() in constants.TRUTH:
            return Value(str(int(constants.TRUTH[text.lower()])), like)
        if (like is Family.TIME and constants.TIME.fullmatch(text)) or (like is Family.UUID and constants.uuid(text)):
            return Value(f"'{constants.uuid(text) or text}'", like)
        raise self.refuse(node)
