"""Writes a T-SQL tree in the default dialect."""

import re

from ruleroute.model.expression import Node, Op
from ruleroute_sqlserver.language import patterns
from ruleroute_sqlserver.translating import constants, outward_functions
from ruleroute_sqlserver.translating.common import (
    COMPARISONS,
    ORDERED,
    QUOTIENTS,
    UNTYPED,
    Printer,
    Value,
    is_condition,
)
from ruleroute_sqlserver.translating.outward_functions import AS_DECIMAL, CASE_MATTERS, literal
from ruleroute_sqlserver.translating.outward_types import is_money
from ruleroute_sqlserver.types import MOMENTS, NUMBERS, TEXTS, Family

_BITWISE = {"&": "&", "|": "|", "^": "#"}
_RANGES = "a range in a LIKE pattern follows SQL Server's collation, and here takes only its own code points"
_BLANKS = "SQL Server's LIKE ignores trailing blanks in a varchar, but not in an nvarchar; here they count"


class Outward(Printer):
    engine = "PostgreSQL"

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def test(self, node: Node) -> str:
        match node.op:
            case Op.OPERATOR if node.text in COMPARISONS:
                return f" {node.text} ".join(self.operands(node, equality=node.text in ("=", "<>")))
            case Op.DISTINCT:
                return " IS DISTINCT FROM ".join(self.operands(node, equality=True))
            case Op.IN:
                first, *listed = self.operands(node, equality=True)
                return f"{first} IN ({', '.join(listed)})"
            case Op.BETWEEN:
                return "{} BETWEEN {} AND {}".format(*self.operands(node, equality=False))
            case Op.LIKE:
                return self.like(node)
            case Op.CALL if node.name == ("regexp_like",) and all(arg.op is Op.STRING for arg in node.args[1:]):
                subject, pattern, *flags = node.args
                given = set("".join(flag.text for flag in flags))
                # There a dot takes no line break unless told to.
                if patterns.shared_regex(pattern.text) and given <= {*"cis"} and not given >= {*"ci"}:
                    dots = "(?p)" * ("s" not in given and bool(re.search(r"(?<!\\)\.", pattern.text)))
                    if not (dots and "[^" in pattern.text):
                        return f"{self.value(subject).sql} ~{'*' * ('i' in given)} {literal(dots + pattern.text)}"
        raise self.refuse(node)

    def uncollated(self, nodes: tuple[Node, ...]) -> tuple[list[Node], bool | None]:
        """The values without their COLLATE, and whether that ignores case; None if there is none."""
        ignores, bare = None, []
        for node in nodes:
            if node.op is Op.SPECIAL and node.text == "collate":
                if not re.search(r"_bin2?(_|$)|_c[si]_as", node.name[0]):
                    raise self.refuse(node, f"the collation {node.name[0]}")
                ignores = "_ci_" in node.name[0]
            bare.append(node.args[0] if node.op is Op.SPECIAL and node.text == "collate" else node)
        return bare, ignores

    def operands(self, node: Node, *, equality: bool) -> list[str]:
        nodes, ignores_case = self.uncollated(node.args)
        if nodes[0].op in (Op.OWN, Op.INNER) and all(n.op is Op.NUMBER and n.text in ("0", "1") for n in nodes[1:]):
            column = self.column(nodes[0])
            if column.family is Family.BOOLEAN or (column.family is Family.UNKNOWN and equality):
                return [column.sql, *(f"'{n.text}'" for n in nodes[1:])]  # which a boolean takes, and a number too
        values, family = self.values(nodes)
        families = {value.family for value in values} - {Family.UNKNOWN}
        if family is Family.UUID and not equality:
            raise self.refuse(node, "the order of UUIDs")
        if (families & {*TEXTS} and families - {*TEXTS}) or (families & {*MOMENTS} and families & {*NUMBERS}):
            raise self.refuse(node, "a comparison that converts one type to another")
        if Family.ZONED in families and len(families) > 1:
            raise self.refuse(node, "comparing a time that has a zone with one that has none")
        if family is Family.REAL:
            return [v.sql if v.family is Family.REAL else f"CAST({v.sql} AS real)" for v in values]
        if family is Family.UNKNOWN and not self.depth:
            self.note("without column types, text is compared exactly, where SQL Server may ignore case and blanks")
        if family not in TEXTS:
            return [value.sql for value in values]
        if self.depth and all(n.op in (Op.OWN, Op.INNER) for n in nodes):
            self.by_collation(*values)
            return [value.sql for value in values]
        if not equality or (ignores_case is None and _has_case(nodes)):
            self.note(CASE_MATTERS if equality else ORDERED)
        # Trailing blanks never count there.
        sqls = [
            literal(n.text.rstrip(" ")) if n.op is Op.STRING else v.sql if n.op is Op.NULL else f"rtrim({v.sql})"
            for n, v in zip(nodes, values, strict=True)
        ]
        return [f"lower({sql})" for sql in sqls] if ignores_case else sqls

    def like(self, node: Node) -> str:
        (subject, pattern, *escape), ignores_case = self.uncollated(node.args)
        if any(arg.op is not Op.STRING for arg in (pattern, *escape)):
            raise self.refuse(node, "a pattern that is not a constant")
        regex, value = patterns.like_as_regex(pattern.text, "".join(e.text for e in escape)), self.value(subject)
        if regex is None or value.family not in (*TEXTS, Family.UNKNOWN):
            raise self.refuse(pattern, f"the pattern '{pattern.text}'" if regex is None else "LIKE on this type")
        if ignores_case is None and _has_case([subject, pattern]):
            self.note(CASE_MATTERS)
        if re.search(r"\[[^]]*[^\W\d]-", pattern.text) and not any(
            "_bin" in n.name[0] for n in node.args if n.op is Op.SPECIAL
        ):
            self.note(_RANGES)
        narrow = not pattern.sugared and (value.family is Family.PADDED or subject.type == "sqlserver:varchar")
        if not (pattern.sugared or narrow or regex.endswith(".*") or subject.type == "sqlserver:nvarchar"):
            self.note(_BLANKS)
        regex = f"^{regex}{' *' * narrow}$".removeprefix("^.*").removesuffix(".*$" * (not regex.endswith(r"\.*")))
        return f"{value.sql} ~{'*' * bool(ignores_case)} {literal(regex)}"

    def value(self, node: Node, like: Family = Family.UNKNOWN) -> Value:
        match node.op:
            case Op.OWN | Op.INNER if (column := self.column(node)).family not in (Family.OTHER, Family.BINARY):
                return (
                    Value(f"CAST({column.sql} AS int)", Family.INTEGER) if column.family is Family.BOOLEAN else column
                )
            case Op.NUMBER if "e" in node.text.lower():
                return Value(f"CAST({node.text} AS float8)", Family.FLOAT)
            case Op.NUMBER:
                whole = node.text.lstrip("-").isdecimal()
                if whole and abs(int(node.text)) < 2**31:
                    return Value(node.text, Family.INTEGER)
                return Value(f"{node.text.rstrip('.')}{'.0' * (whole or node.text.endswith('.'))}", Family.DECIMAL)
            case Op.STRING:
                return self.constant(node, like)
            case Op.NULL | Op.STAR:
                return Value("NULL" if node.op is Op.NULL else "*")
            case Op.OPERATOR if not is_condition(node):
                return self.arithmetic(node)
            case Op.CAST:
                return outward_functions.cast(self, node)
            case Op.CALL:
                return outward_functions.call(self, node, like)
            case Op.CASE:
                return self.case(node, like)
            case Op.WINDOW:
                return self.window(node)
            case Op.SELECT:
                query = self.query(node)
                return Value(f"({query.sql})", query.family)
        raise self.refuse(node)

    def constant(self, node: Node, like: Family) -> Value:
        text = node.text
        if like in TEXTS or (like is Family.UNKNOWN and constants.is_wordy(text)):
            return Value(literal(text), Family.TEXT)
        if like in MOMENTS and (found := constants.moment(text)):
            zone = "+00:00" * (like is Family.ZONED and found[0].tzinfo is None)
            return Value(literal(found[0].isoformat(" ").removesuffix(" 00:00:00" * (not zone)) + zone), like)
        readable = {Family.TIME: constants.TIME.fullmatch(text), Family.UUID: constants.uuid(text)}
        if (
            (like is Family.UNKNOWN and "/" not in text)
            or readable.get(like)
            or (like in NUMBERS and constants.NUMBER.fullmatch(text))
        ):
            return Value(literal(text), like)
        raise self.refuse(node)

    def arithmetic(self, node: Node) -> Value:
        values, family = self.values(node.args)
        families, sqls, symbol = {value.family for value in values}, [value.sql for value in values], node.text
        if symbol == "+" and len(sqls) == 2 and family in TEXTS:
            sqls = [outward_functions.with_filling(self, *pair) for pair in zip(node.args, values, strict=True)]
            return Value(f"({sqls[0]} || {sqls[1]})", Family.TEXT)
        if symbol in "+-" and [value.family for value in values] == [Family.TIMESTAMP, Family.INTEGER]:
            return Value(f"({sqls[0]} {symbol} {sqls[1]} * INTERVAL '1 day')", family)
        if not families <= {*NUMBERS, Family.UNKNOWN}:
            raise self.refuse(node, f"the operator {symbol} on these types")
        if Family.UNKNOWN in families and symbol in "+-":
            self.note(UNTYPED)
        if (symbol == "/" and is_money(self, node)) or (symbol == "*" and all(is_money(self, a) for a in node.args)):
            raise self.refuse(node, f"the operator {symbol} on money, which keeps four places,", AS_DECIMAL)
        if symbol == "/" and family is Family.DECIMAL:
            self.note(QUOTIENTS)
        written = " ".join([*sqls[:-1], _BITWISE.get(symbol, symbol), sqls[-1]])
        return Value(f"({written})", Family.UNKNOWN if Family.UNKNOWN in families else family)


def _has_case(nodes: list[Node]) -> bool:
    """Whether a collation that ignores case could find more of them equal."""
    texts = [node.text for node in nodes if node.op is Op.STRING]
    fold = {"upper": str.upper, "lower": str.lower}.get(nodes[0].text) if nodes[0].op is Op.CALL else None
    if len(texts) < len(nodes) - 1:
        return True
    return any(text != fold(text) if fold else text.lower() != text.upper() for text in texts)
