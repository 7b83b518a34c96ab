"""Reads T-SQL predicates with sqlglot, and restates them as ruleroute's tree."""

import re
import sys
from dataclasses import replace
from itertools import chain
from typing import Any

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from ruleroute.model.expression import Expression, Node, Op, SqlError, clause

NAME = r'(?:\[(?:[^]]|]])+]|"(?:[^"]|"")+"|[^\W\d][\w@#$]*)'

_PREFIX = "SELECT 1 WHERE "
_ONE_EXPRESSION = "Write one condition, as it would stand in a WHERE clause."
_LEXEMES = re.compile(r"'[^']*'|\"[^\"]*\"|\[(?:[^]]|]])*]|--[^\n]*|/\*.*?\*/|;|::|\|\|", re.S)
# Forms that sqlglot lacks, each with one of the same length that gives the same tree.
_UNUSUAL = re.compile(r"""'[^']*'|"[^"]*"|\[[^]]*]|(?<![\w@#$])\$(?=[-\d.])|![<>]""")
_OPERATORS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Neg: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
}
_PLAIN: dict[type[exp.Expr], Op] = {
    exp.And: Op.AND,
    exp.Or: Op.OR,
    exp.Not: Op.NOT,
    exp.Between: Op.BETWEEN,
    exp.Exists: Op.EXISTS,
    exp.Null: Op.NULL,
    exp.Star: Op.STAR,
}
# sqlglot takes some 25 for each level of nesting, and the default dialect allows 100 levels.
_FRAMES = 3000
_T_SQL = Dialect.get_or_raise("tsql")
# sqlglot renames the functions that it knows, and moves, wraps and drops their arguments. This hides them from it.
_DISGUISE = "ruleroute_call_"
_HAVE_SYNTAX = frozenset("CAST TRY_CAST CONVERT TRY_CONVERT TRIM EXISTS AND OR NOT LIKE IN CASE IF ANY ALL".split())
_SYNONYMS = {"currenttimestamp": "getdate"}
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
_CLAUSES = {"expressions": "select", "from_": "from", "joins": "from", "with_": "with"}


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
    try:
        select: Any = _parse(_PREFIX + _UNUSUAL.sub(_usual, text))
        if not isinstance(select, exp.Select) or {k for k, v in select.args.items() if v} != {"expressions", "where"}:
            raise SqlError("this is more than one expression", 0, _ONE_EXPRESSION)
        return Expression(text, _node(select.args["where"].this))
    except ParseError as error:
        detail = error.errors[0] if error.errors else {}
        near = detail.get("highlight") or ""
        offset = text.find(near)
        if len(text) < 80:  # sqlglot cuts a longer context short
            offset = len(detail.get("start_context") or "") - len(_PREFIX)
        raise SqlError(f'syntax error at or near "{near}"', max(offset, 0), _ONE_EXPRESSION) from None
    except SqlglotError:
        raise SqlError("a quote or bracket is not closed", 0, _ONE_EXPRESSION) from None
    except RecursionError:
        raise SqlError("the SQL is nested too deeply", 0, "Split the rule.") from None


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
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES)
    try:
        return parser.parse(tokens, sql)[0]
    finally:
        sys.setrecursionlimit(limit)


def _screen(found: re.Match[str]) -> str:
    """Blanks out a comment, and refuses what sqlglot would take but SQL Server would not."""
    if found[0] in (";", "::", "||"):
        raise SqlError(f"a T-SQL predicate has no `{found[0]}`", found.start(), _ONE_EXPRESSION)
    is_comment = found[0].startswith(("--", "/*"))
    return " " * len(found[0]) if is_comment else found[0]


def _usual(found: re.Match[str]) -> str:
    return {"$": " ", "!<": ">=", "!>": "<="}.get(found[0], found[0])


def _start(node: exp.Expr) -> int:
    starts = [part.meta["start"] for part in node.walk() if "start" in part.meta]
    return max(min(starts, default=0) - len(_PREFIX), 0)


def _children(value: Any) -> tuple[Node, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(_node(item) for item in items if isinstance(item, exp.Expr))


def _node(node: Any) -> Node:
    def make(op: Op, *args: Node, name: tuple[str, ...] = ()) -> Node:
        start = args[0].start if args else _start(node)
        made = Node(op, name, args, start)
        return Node(Op.NOT, (), (made,), made.start) if node.args.get("negate") else made

    def parts() -> tuple[Node, ...]:
        return tuple(chain.from_iterable(_children(node.args.get(key)) for key in node.arg_types))

    match node:
        case exp.Paren() | exp.Alias() | exp.Where() | exp.From():
            return _node(node.this)
        case exp.Cast():
            name: tuple[str, ...] = ("try",) if isinstance(node, exp.TryCast) else ()
            return make(Op.CAST, _node(node.this), _node(node.to), name=name)
        case exp.Convert():  # as which the catalog keeps a CAST
            name = ("try",) if node.args.get("safe") else ()
            return make(
                Op.CAST, _node(node.expression), _node(node.this), *_children(node.args.get("style")), name=name
            )
        case exp.Case():
            arms = []
            for arm in node.args["ifs"]:
                arms += [_node(arm.this), _node(arm.args["true"])]
            otherwise = _children(node.args.get("default")) or (Node(Op.NULL),)
            name = ("simple",) if node.this else ()
            return make(Op.CASE, *_children(node.this), *arms, *otherwise, name=name)
        case exp.Collate():
            return make(Op.SPECIAL, _node(node.this), name=(node.expression.name.lower(), "collate"))
        case exp.Escape():
            return _with_escape(_node(node.this), _node(node.expression))
        case exp.NullSafeNEQ():
            return make(Op.DISTINCT, *parts())
        case exp.NullSafeEQ():
            return make(Op.NOT, make(Op.DISTINCT, *parts()))
        case exp.Trim():
            return make(
                Op.CALL,
                *parts(),
                name=({"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(node.args.get("position")), "trim"),),
            )
        case exp.Subquery() if node.alias:
            return make(Op.DERIVED, _node(node.this), name=(node.alias,))
        case exp.Subquery():
            return _node(node.this)
        case exp.Column() if not node.is_star:
            return make(Op.NAME, name=tuple(part.name for part in node.parts))
        case exp.National() | exp.Literal():
            literal = make(Op.NUMBER if node.is_number else Op.STRING, name=(node.name,))
            return replace(literal, sugared=isinstance(node, exp.National))
        case exp.Neg() if node.this.is_number and isinstance(node.this, exp.Literal):
            return make(Op.NUMBER, name=(f"-{node.this.name}",))
        case exp.Is() if isinstance(node.expression, exp.Null):
            return make(Op.IS_NULL, _node(node.this))
        case exp.In():
            return make(Op.IN_QUERY if node.args.get("query") else Op.IN, *parts())
        case exp.Like():
            return make(Op.LIKE, *parts())
        case exp.Window():
            return make(Op.WINDOW, _node(node.this), *_window_clauses(node))
        case exp.Select():
            return Node(Op.SELECT, (), _select_clauses(node))
        case exp.Join():
            return clause("join", *parts())
        case exp.Table() if isinstance(node.this, exp.Identifier) and not node.catalog:
            aliases = [Node(Op.ALIAS, (node.alias,))] if node.alias else []
            span = (node.parts[0].meta["start"], node.this.meta["end"] + 1)
            return Node(
                Op.TABLE, tuple(part.name for part in node.parts), tuple(aliases), *(n - len(_PREFIX) for n in span)
            )
        case exp.Table() | exp.With():
            raise SqlError("only plain tables of this database can be read here", _start(node), "Use a view.")
        case exp.DataType():
            word, *sizes = re.findall(r"\w+", node.sql("tsql").lower().replace(_DISGUISE, ""))
            return make(Op.TYPE, *(Node(Op.NUMBER, (size,)) for size in sizes), name=(_TYPE_NAMES.get(word, word),))
        case exp.Dot() if isinstance(node.expression, exp.Func):
            call = _node(node.expression)
            return make(
                Op.CALL, *call.args, name=(node.this.name, node.expression.name.removeprefix(_DISGUISE) or call.text)
            )
        case exp.Anonymous():
            return _call(node.name.removeprefix(_DISGUISE).lower(), _children(node.expressions), _start(node))
        case _ if type(node) in _PLAIN:
            return make(_PLAIN[type(node)], *parts())
        case _ if type(node) in _OPERATORS:
            return make(Op.OPERATOR, *parts(), name=(_OPERATORS[type(node)],))
        case exp.Func():
            return make(Op.CALL, *parts(), name=(_SYNONYMS.get(node.key, node.key),))
    settings = (str(value) for value in node.args.values() if isinstance(value, str | bool))
    return make(Op.SPECIAL, *parts(), name=(*settings, node.key))


def _with_escape(like: Node, escape: Node) -> Node:
    if like.op is Op.NOT:
        (negated,) = like.args
        return like.with_args((negated.with_args((*negated.args, escape)),))
    return like.with_args((*like.args, escape))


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


def _window_clauses(window: Any) -> list[Node]:
    keys = []
    for key in window.args.get("partition_by") or ():
        node = _node(key)
        end = key.this.meta["end"] + 1 - len(_PREFIX) if isinstance(key, exp.Column) else 0
        keys.append(Node(node.op, node.name, node.args, node.start, end))
    found = {
        "partition": tuple(keys),
        "order": _children(window.args.get("order")),
        "frame": _children(window.args.get("spec")),
    }
    return [clause(name, *nodes) for name, nodes in found.items() if nodes]


def _select_clauses(select: Any) -> tuple[Node, ...]:
    clauses: dict[str, tuple[Node, ...]] = {}
    for key, value in select.args.items():
        if children := _children(value):
            name = _CLAUSES.get(key, key)
            clauses[name] = clauses.get(name, ()) + children
    return tuple(clause(name, *children) for name, children in clauses.items())
