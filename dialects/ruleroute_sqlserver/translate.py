"""Writes a tree that was read as standard SQL in T-SQL. What is not on the allow-list here is refused."""

import re
from dataclasses import dataclass, replace

from ruleroute.model.expression import Node, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute_sqlserver.text import literal, qualified, quote

_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
_ARITHMETIC = ("+", "-", "*", "%")
# By name and number of arguments; None is any number from two.
_FUNCTIONS = {
    ("abs", 1): "ABS({})",
    ("floor", 1): "FLOOR({})",
    ("ceil", 1): "CEILING({})",
    ("ceiling", 1): "CEILING({})",
    ("lower", 1): "LOWER({})",
    ("upper", 1): "UPPER({})",
    ("btrim", 1): "TRIM({})",
    ("ltrim", 1): "LTRIM({})",
    ("rtrim", 1): "RTRIM({})",
    # LEN leaves out trailing blanks.
    ("length", 1): "(LEN({} + N'x') - 1)",
    ("char_length", 1): "(LEN({} + N'x') - 1)",
    ("nullif", 2): "NULLIF({})",
    ("coalesce", None): "COALESCE({})",
    ("now", 0): "SYSDATETIME()",
    ("count", 1): "COUNT_BIG({})",
    ("sum", 1): "SUM({})",
    ("min", 1): "MIN({})",
    ("max", 1): "MAX({})",
}
_CLOCKS = {
    "current_date": "CAST(SYSDATETIME() AS date)",
    "current_timestamp": "SYSDATETIME()",
    "localtimestamp": "SYSDATETIME()",
}
# LIKE follows the collation, which by default ignores case.
_BY_CODE_POINT = "COLLATE Latin1_General_100_BIN2"
_TRUTH_VALUES = {"true": 1, "false": 0, "unknown": -1}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CONDITIONS = (
    Op.AND,
    Op.OR,
    Op.NOT,
    Op.IS_NULL,
    Op.IS_NOT_NULL,
    Op.IS,
    Op.DISTINCT,
    Op.IN,
    Op.IN_QUERY,
    Op.BETWEEN,
    Op.LIKE,
    Op.EXISTS,
)


@dataclass(frozen=True)
class Translator:
    """T-SQL has no boolean type, so a tree is written either as a condition or as a value."""

    # Inside a subquery, the row's own columns need the table's name.
    row: str
    qualify: bool = False

    def condition(self, node: Node) -> str:
        args = node.args
        match node.op:
            case Op.AND | Op.OR:
                parts = (
                    f"({self.condition(arg)})" if arg.op in (Op.AND, Op.OR) else self.condition(arg) for arg in args
                )
                return f" {node.op.upper()} ".join(parts)
            case Op.NOT:
                return f"NOT ({self.condition(args[0])})"
            case Op.IS_NULL | Op.IS_NOT_NULL:
                return f"{self.value(args[0])} {node.op.upper()}"
            case Op.IS:
                return f"COALESCE({self.value(args[0])}, -1) = {_TRUTH_VALUES[node.text]}"
            case Op.DISTINCT:
                left, right = map(self.value, args)
                return f"CASE WHEN {left} = {right} OR ({left} IS NULL AND {right} IS NULL) THEN 0 ELSE 1 END = 1"
            case Op.OPERATOR if _is_condition(node):
                return f"{self.value(args[0])} {node.text} {self.value(args[1])}"
            case Op.IN:
                return f"{self.value(args[0])} IN ({', '.join(map(self.value, args[1:]))})"
            case Op.BETWEEN:
                return "{} BETWEEN {} AND {}".format(*map(self.value, args))
            case Op.LIKE:
                return f"{self.value(args[0])} {_BY_CODE_POINT} LIKE {_pattern(node)}"
            case Op.EXISTS:
                return f"EXISTS ({self.query(args[0])})"
            case Op.IN_QUERY:
                return f"{self.value(args[0])} IN ({self.query(args[1])})"
        return f"{self.value(node)} = 1"

    def value(self, node: Node) -> str:
        args = node.args
        if _is_condition(node):
            test = self.condition(node)
            return f"CASE WHEN {test} THEN 1 WHEN NOT ({test}) THEN 0 END"
        match node.op:
            case Op.OWN:
                return f"{quote(self.row)}.{quote(node.text)}" if self.qualify else quote(node.text)
            case Op.INNER:
                return ".".join(quote(part) for part in node.name if part)
            case Op.NUMBER if re.fullmatch(r"-?[\d.]+", node.text):  # 1e6 would be a float
                return node.text
            case Op.STRING if not _ISO_DATE.match(node.text):
                return literal(node.text)
            case Op.STRING if _ISO_DATE.fullmatch(node.text):
                # A datetime reads 'YYYY-MM-DD' by the session's language. A date does not.
                return f"CAST({literal(node.text)} AS date)"
            case Op.CAST if args[0].op is Op.STRING and args[1].name == ("date",) and _ISO_DATE.fullmatch(args[0].text):
                return self.value(args[0])
            case Op.BOOLEAN:
                return "1" if node.text == "true" else "0"
            case Op.NULL:
                return "NULL"
            case Op.STAR:
                return "*"
            case Op.OPERATOR if node.name in [(symbol,) for symbol in _ARITHMETIC]:
                return f"({' '.join([*map(self.value, args[:-1]), node.text, self.value(args[-1])])})"
            case Op.CLOCK if node.text in _CLOCKS and not args:
                return _CLOCKS[node.text]
            case Op.CASE:
                *arms, otherwise = args[len(node.name) :]
                when = self.value if node.name else self.condition
                cases = " ".join(
                    f"WHEN {when(a)} THEN {self.value(b)}" for a, b in zip(arms[::2], arms[1::2], strict=True)
                )
                return f"CASE {self.value(args[0]) + ' ' if node.name else ''}{cases} ELSE {self.value(otherwise)} END"
            case Op.CALL if len(node.name) == 1 and not node.clauses():
                if form := _FUNCTIONS.get((node.text, len(args))) or (
                    len(args) > 1 and _FUNCTIONS.get((node.text, None))
                ):
                    return form.format(", ".join(map(self.value, args)))
            case Op.WINDOW if set(node.clauses()) <= {"partition"}:
                keys = ", ".join(map(self.value, node.clauses().get("partition", ())))
                return f"{self.value(args[0])} OVER ({'PARTITION BY ' if keys else ''}{keys})"
            case Op.SELECT:
                return f"({self.query(node)})"
        raise _refusal(node)

    def query(self, node: Node) -> str:
        clauses, inner = node.clauses(), replace(self, qualify=True)
        tables = clauses.get("from", ())
        if set(clauses) - {"select", "from", "where"} or any(table.op is not Op.TABLE for table in tables):
            raise SqlError(
                "only a subquery of SELECT, FROM and WHERE is translated for SQL Server", node.start, _REMEDY
            )
        sources = [qualified(TableName(*t.name)) + "".join(f" AS {quote(a.name[0])}" for a in t.args) for t in tables]
        return (
            f"SELECT {', '.join(map(inner.value, clauses.get('select', ()))) or 1}"
            + (f" FROM {', '.join(sources)}" if sources else "")
            + "".join(f" WHERE {inner.condition(test)}" for test in clauses.get("where", ()))
        )


_REMEDY = "Rewrite the rule without it, or keep a rule file in `dialect: sqlserver` for that engine."


def _is_condition(node: Node) -> bool:
    return node.op in _CONDITIONS or (node.op is Op.OPERATOR and len(node.name) == 1 and node.text in _COMPARISONS)


def _refusal(node: Node) -> SqlError:
    what = {
        Op.CALL: "the function {}()",
        Op.OPERATOR: "the operator {}",
        Op.STRING: "the constant '{}'",
        Op.NUMBER: "the number {}",
    }.get(node.op, "{}")
    name = f"the cast to {node.args[1].text}" if node.op is Op.CAST else node.text if node.name else node.op.value
    return SqlError(f"{what.format(name)} has no faithful translation for SQL Server", node.start, _REMEDY)


def _pattern(like: Node) -> str:
    """Standard LIKE has an escape character and no classes; T-SQL's has classes, which serve to escape."""
    if any(arg.op is not Op.STRING for arg in like.args[1:]):
        raise SqlError("only a constant LIKE pattern is translated for SQL Server", like.start, _REMEDY)
    escape = like.args[2].text if len(like.args) > 2 else "\\"
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", like.args[1].text, re.S)
    return literal("".join(f"[{p[-1]}]" if p == "[" or (len(p) > 1 and p[-1] in "%_[") else p[-1] for p in pieces))
