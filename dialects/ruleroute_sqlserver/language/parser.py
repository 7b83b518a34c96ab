"""Reads T-SQL predicates with sqlglot, and restates them as ruleroute's tree."""

import re
from typing import Any

from sqlglot import Dialect, TokenType, exp

from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.sql.expressions.sqlglot_trees import ONE_EXPRESSION, PREFIX, TreeBuilder

NAME = r'(?:\[(?:[^]]|]])+]|"(?:[^"]|"")+"|[^\W\d][\w@#$]*)'

_LEXEMES = re.compile(r"'[^']*'|\"[^\"]*\"|\[(?:[^]]|]])*]|--[^\n]*|/\*.*?\*/|;|::|\|\|", re.S)
# Forms that sqlglot lacks, each with one of the same length that gives the same tree.
_UNUSUAL = re.compile(r"""'[^']*'|"[^"]*"|\[[^]]*]|(?<![\w@#$])\$(?=[-\d.])|![<>]""")
_T_SQL = Dialect.get_or_raise("tsql")
# sqlglot renames the functions that it knows, and moves, wraps and drops their arguments. This hides them from it.
_DISGUISE = "ruleroute_call_"
_HAVE_SYNTAX = frozenset("CAST TRY_CAST CONVERT TRY_CONVERT TRIM EXISTS AND OR NOT LIKE IN CASE IF ANY ALL".split())
_DATE_PARTS = {
    "yy": "year",
    "yyyy": "year",
    "qq": "quarter",
    "q": "quarter",
    "mm": "month",
    "m": "month",
    "dy": "dayofyear",
    "y": "dayofyear",
    "dd": "day",
    "d": "day",
    "wk": "week",
    "ww": "week",
    "dw": "weekday",
    "w": "weekday",
    "hh": "hour",
    "mi": "minute",
    "n": "minute",
    "ss": "second",
    "s": "second",
    "ms": "millisecond",
    "mcs": "microsecond",
    "ns": "nanosecond",
    "tz": "tzoffset",
    "isowk": "iso_week",
    "isoww": "iso_week",
}
_TAKE_DATE_PART = ("dateadd", "datediff", "datediff_big", "datepart", "datename", "datetrunc", "date_bucket")
_TYPE_NAMES = {"integer": "int", "numeric": "decimal"}


def parse_name(text: str) -> tuple[str, ...]:
    if not re.fullmatch(rf"{NAME}(?:\s*\.\s*{NAME})*", text):
        raise SqlError(f"{text!r} is not a name")
    return tuple(map(_unquoted, re.findall(NAME, text)))


def _unquoted(part: str) -> str:
    closer = {"[": "]", '"': '"'}.get(part[0])
    return part[1:-1].replace(closer + closer, closer) if closer else part


def parse_expression(text: str) -> Expression:
    text = _LEXEMES.sub(_screen, text).rstrip()
    if scripted := re.search(r"(?im)\$\(|^[ \t]*(go\b|:\w|!!)", text):
        remedy = "Build the text from pieces, as in N'$' + N'(', or move the line break."
        raise SqlError("sqlcmd would take this for one of its own commands", scripted.start(), remedy)
    return _Builder().expression(text)


def _parse(sql: str) -> exp.Expr | None:
    tokens = _T_SQL.tokenize(sql)
    parser = _T_SQL.parser()
    for at, token in enumerate(tokens[:-1]):
        word = token.text.upper()
        before = [earlier.text.upper() for earlier in tokens[max(at - 2, 0) : at]]
        is_type = before[-1:] == ["AS"] or before in (["CONVERT", "("], ["TRY_CONVERT", "("])
        known = (word in parser.FUNCTIONS or word in parser.FUNCTION_PARSERS) and word not in _HAVE_SYNTAX
        is_word = sql[token.start : token.end + 1] == token.text
        is_call = known and is_word and not is_type and tokens[at + 1].token_type is TokenType.L_PAREN
        if is_call or (is_type and word == "REAL"):  # which it would take for float
            token.token_type = TokenType.VAR
            token.text = _DISGUISE + token.text
    return parser.parse(tokens, sql)[0]


def _screen(found: re.Match[str]) -> str:
    """Blanks out a comment, and refuses what sqlglot would take but SQL Server would not."""
    if found[0] in (";", "::", "||"):
        raise SqlError(f"a T-SQL predicate has no `{found[0]}`", found.start(), ONE_EXPRESSION)
    is_comment = found[0].startswith(("--", "/*"))
    return " " * len(found[0]) if is_comment else found[0]


def _usual(found: re.Match[str]) -> str:
    return {"$": " ", "!<": ">=", "!>": "<="}.get(found[0], found[0])


class _Builder(TreeBuilder):
    def parse(self, text: str) -> exp.Expr | None:
        return _parse(PREFIX + _UNUSUAL.sub(_usual, text))

    def own(self, node: Any) -> Node | None:
        match node:
            case exp.Convert():  # as which the catalog keeps a CAST
                name = ("try",) if node.args.get("safe") else ()
                style = self.children(node.args.get("style"))
                return self.make(node, Op.CAST, self.node(node.expression), self.node(node.this), *style, name=name)
            case exp.DataType():
                word, *sizes = re.findall(r"\w+", node.sql("tsql").lower().replace(_DISGUISE, ""))
                numbers = (Node(Op.NUMBER, (size,)) for size in sizes)
                return self.make(node, Op.TYPE, *numbers, name=(_TYPE_NAMES.get(word, word),))
            case exp.Dot() if isinstance(node.expression, exp.Func):
                call = self.node(node.expression)
                function = node.expression.name.removeprefix(_DISGUISE) or call.text
                return self.make(node, Op.CALL, *call.args, name=(node.this.name, function))
            case exp.Anonymous():
                return _call(
                    node.name.removeprefix(_DISGUISE).lower(), self.children(node.expressions), self.start(node)
                )
            case exp.CurrentTimestamp():
                return self.make(node, Op.CALL, *self.parts(node), name=("getdate",))
        return None


def _call(name: str, args: tuple[Node, ...], start: int) -> Node:
    """In the form in which the catalog keeps it."""
    if name == "iif" and len(args) == 3:
        return Node(Op.CASE, (), args, start)
    if name in ("year", "month", "day"):
        args = (Node(Op.NAME, (name,)), *args)
        name = "datepart"
    if name in _TAKE_DATE_PART and args and args[0].name:
        part = args[0].text.lower()
        args = (Node(Op.SPECIAL, (_DATE_PARTS.get(part, part), "date part"), (), args[0].start), *args[1:])
    return Node(Op.CALL, ("count" if name == "count_big" else name,), args, start)
