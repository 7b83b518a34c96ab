"""Reads SQL with PostgreSQL's own grammar, and restates it as ruleroute's tree."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pglast import parser

from ruleroute.model.expression import Expression, Node, Op, SqlError, clause
from ruleroute_postgres.sql.text import NAME, clip

MAX_DEPTH = 100

Json = dict[str, Any]

_PREFIX = "SELECT WHERE "
_ONE_EXPRESSION = "Write one boolean expression, as it would stand in a WHERE clause."
DOTTED_NAME = re.compile(rf"{NAME}(?:\s*\.\s*{NAME})*")
_SELECT_CLAUSES = {
    "withClause": "with",
    "fromClause": "from",
    "targetList": "select",
    "whereClause": "where",
    "groupClause": "group",
    "sortClause": "order",
    "distinctClause": "distinct",
}
_CALL_CLAUSES = {"agg_distinct": "distinct", "agg_filter": "filter", "agg_order": "order", "func_variadic": "variadic"}
_FRAME_IS_WRITTEN = 1


def parse_name(text: str) -> tuple[str, ...]:
    if not DOTTED_NAME.fullmatch(text):
        raise SqlError(f"{text!r} is not a name")
    return tuple(clip(_folded(part)) for part in re.findall(NAME, text))


def _folded(part: str) -> str:
    if part.startswith('"'):
        return part[1:-1].replace('""', '"')
    # Only ASCII letters are folded in a UTF-8 database.
    return part.encode().lower().decode()


def parse_expression(text: str) -> Expression:
    text = _without_comments(text).rstrip()
    try:
        (statement,) = parse_statements(_PREFIX + text)
    except SqlError as error:
        offset = min(error.offset - len(_PREFIX), len(text) - 1)
        raise SqlError(error.message, offset, error.remedy or _syntax_remedy(text, offset)) from None
    select = statement["SelectStmt"]
    if set(select) != {"whereClause", "limitOption", "op"}:
        extra = re.search(r"\b(order|group|having|limit|offset|fetch|for|window|union|except|intersect)\b", text, re.I)
        raise SqlError("this is more than one expression", extra.start() if extra else 0, _ONE_EXPRESSION)
    tree = TreeBuilder(_PREFIX + text, len(_PREFIX)).node(select["whereClause"])
    if "$" in text and (marker := next((n for n in tree.walk() if n.op is Op.NAME and n.end < 0), None)):
        raise SqlError(f"a rule has no parameter {marker.text}", marker.start, "Write the value itself.")
    return Expression(text, tree)


def parse_statements(sql: str) -> list[Json]:
    """The JSON form is several times quicker to get than pglast's objects, and checks its own depth."""
    try:
        return [statement["stmt"] for statement in json.loads(parser.parse_sql_json(sql))["stmts"]]
    except (parser.ParseError, RecursionError) as error:
        if isinstance(error, RecursionError) or re.match("stack depth|memory exhausted", error.args[0]):
            raise _too_deep(len(_PREFIX)) from None
        raise SqlError(error.args[0], len(sql) if error.args[1] is None else error.args[1]) from None


def _too_deep(offset: int) -> SqlError:
    return SqlError(f"the SQL is nested deeper than the limit of {MAX_DEPTH} levels", offset, "Split the rule.")


def tokens(text: str) -> list[tuple[int, int]]:
    try:
        return [(token.start, token.end + 1) for token in parser.scan(text) if not token.name.endswith("_COMMENT")]
    except parser.ParseError as error:
        raise SqlError(error.args[0], error.args[1] or 0, "Close every quote and comment.") from None


def _without_comments(text: str) -> str:
    """Blanks stand in for them, so that offsets stay as they are."""
    if not re.search(r"--|/\*|;", text):
        return text
    try:
        tokens = parser.scan(text)
    except parser.ParseError:
        return text  # the parser reports it
    for token in tokens:
        if token.name == "ASCII_59":
            raise SqlError("a predicate has no `;`", token.start, _ONE_EXPRESSION)
        if token.name.endswith("_COMMENT"):
            text = text[: token.start] + " " * (token.end + 1 - token.start) + text[token.end + 1 :]
    return text


def _syntax_remedy(text: str, offset: int) -> str:
    word = re.match(r"\w+", text[offset:])
    if re.match(r"(?i)\s*(select|where|with)\b", text):
        return _ONE_EXPRESSION
    if text.count("(") != text.count(")"):
        return "Close every bracket."
    if "[" in text[offset : offset + 1]:
        return 'PostgreSQL writes names as "name" and lists as (1, 2). For T-SQL, set `dialect: sqlserver`.'
    if word and word[0].lower() in ("order", "group", "end", "desc", "from", "to", "table", "limit", "default"):
        return f'If {word[0]} is a column, write "{word[0].lower()}". {_ONE_EXPRESSION}'
    return _ONE_EXPRESSION


def _strings(items: list[Json]) -> tuple[str, ...]:
    return tuple(item["String"]["sval"] for item in items)


def _builtin(name: tuple[str, ...]) -> tuple[str, ...]:
    """The grammar and the catalog put pg_catalog before names that users write bare."""
    return name[1:] if name[0] == "pg_catalog" and len(name) > 1 else name


def _negated(node: Node) -> Node:
    return Node(Op.NOT, (), (node,), node.start, sugared=True)


class TreeBuilder:
    """Converts one parse tree. A construct that it does not know keeps its whole content, as SPECIAL."""

    def __init__(self, sql: str, origin: int = 0) -> None:
        self.sql = sql
        self.origin = origin
        # The parser counts bytes. These are the ones that start no character.
        self.continuations = [] if sql.isascii() else [m.start() for m in re.finditer(rb"[\x80-\xbf]", sql.encode())]
        self.depth = 0
        self.ctes: frozenset[str] = frozenset()

    def offset(self, body: Json) -> int:
        location: int = body.get("location", 0)
        return max(location - bisect_left(self.continuations, location) - self.origin, 0)

    def node(self, wrapped: Json) -> Node:
        if not wrapped:
            return Node(Op.NULL)
        ((kind, body),) = wrapped.items()
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _too_deep(self.offset(body))
        restate = getattr(self, f"_{kind.lower()}", None)
        node: Node = restate(body) if restate else self.opaque(kind, body)
        self.depth -= 1
        return node

    def nodes(self, value: Any) -> tuple[Node, ...]:
        return tuple(self._children(value))

    def _children(self, value: Any) -> Iterator[Node]:
        if isinstance(value, list):
            for item in value:
                yield from self._children(item)
        elif isinstance(value, dict) and len(value) == 1 and next(iter(value))[0].isupper():
            yield self.node(value)
        elif isinstance(value, dict):
            yield self.opaque("", value)

    def make(self, op: Op, body: Json, *args: Node, name: tuple[str, ...] = ()) -> Node:
        return Node(op, name, args, self.offset(body))

    def special(self, name: str, body: Json, *args: Node) -> Node:
        return self.make(Op.SPECIAL, body, *args, name=(name,))

    def opaque(self, kind: str, body: Json) -> Node:
        settings = (
            f"{key}={value}"
            for key, value in body.items()
            if not isinstance(value, dict | list) and not key.endswith(("location", "_start", "_end"))
        )
        return self.make(Op.SPECIAL, body, *self.nodes(list(body.values())), name=(*settings, kind))

    def _columnref(self, body: Json) -> Node:
        if "A_Star" in body["fields"][-1]:
            return self.make(Op.STAR, body, name=_strings(body["fields"][:-1]))
        return self.make(Op.NAME, body, name=_strings(body["fields"]))

    def _paramref(self, body: Json) -> Node:
        return Node(Op.NAME, (f"${body.get('number', 0)}",), (), self.offset(body), end=-1)

    def _a_const(self, body: Json) -> Node:
        if "sval" in body:
            return self.make(Op.STRING, body, name=(body["sval"].get("sval", ""),))
        if "ival" in body:
            return self.make(Op.NUMBER, body, name=(str(body["ival"].get("ival", 0)),))
        if "fval" in body:
            return self.make(Op.NUMBER, body, name=(body["fval"]["fval"],))
        if "boolval" in body:
            return self.make(Op.BOOLEAN, body, name=("true" if body["boolval"].get("boolval") else "false",))
        if "bsval" in body:
            return self.make(Op.SPECIAL, body, name=(body["bsval"]["bsval"], "bits"))
        return self.make(Op.NULL, body)

    def _boolexpr(self, body: Json) -> Node:
        return self.make(Op(body["boolop"].removesuffix("_EXPR").lower()), body, *self.nodes(body["args"]))

    def _nulltest(self, body: Json) -> Node:
        return self.make(
            Op.IS_NULL if body["nulltesttype"] == "IS_NULL" else Op.IS_NOT_NULL, body, self.node(body["arg"])
        )

    def _booleantest(self, body: Json) -> Node:
        words = body["booltesttype"].lower().split("_")
        test = self.make(Op.IS, body, self.node(body["arg"]), name=(words[-1],))
        return _negated(test) if "not" in words else test

    def _a_expr(self, body: Json) -> Node:
        kind = body["kind"].removeprefix("AEXPR_")
        name = _builtin(_strings(body["name"]))
        listed = "List" in body["rexpr"]
        args = self.nodes([body.get("lexpr"), body["rexpr"]["List"]["items"] if listed else body["rexpr"]])
        negated = kind.startswith("NOT_") or (kind, name) in (("IN", ("<>",)), ("LIKE", ("!~~",)))
        match kind.removeprefix("NOT_"):
            case "IN" | "BETWEEN" | "DISTINCT" as plain:
                node = self.make(Op(plain.lower()), body, *args)
            case "BETWEEN_SYM":
                node = self.special("symmetric", body, *args)
            case "LIKE":
                escaped = args[1].op is Op.CALL and args[1].name == ("like_escape",)
                node = self.make(Op.LIKE, body, args[0], *(args[1].args if escaped else args[1:]))
            case "NULLIF":
                node = self.make(Op.CALL, body, *args, name=("nullif",))
            case "OP_ANY" | "OP_ALL":
                node = self.make(Op.SPECIAL, body, *args, name=(*name, kind[3:].lower()))
            case _:
                node = self.make(Op.OPERATOR, body, *args, name=name)
        return _negated(node) if negated else node

    def _caseexpr(self, body: Json) -> Node:
        arms = [[when["CaseWhen"]["expr"], when["CaseWhen"]["result"]] for when in body["args"]]
        args = (*self.nodes([body.get("arg"), arms]), self.node(body.get("defresult", {})))
        return self.make(Op.CASE, body, *args, name=("simple",) if "arg" in body else ())

    def _typecast(self, body: Json) -> Node:
        return self.make(Op.CAST, body, self.node(body["arg"]), self.type(body["typeName"]))

    def type(self, body: Json) -> Node:
        *schema, name = _builtin(_strings(body["names"]))
        if "arrayBounds" in body:
            name += "[]"
        return self.make(Op.TYPE, body, *self.nodes(body.get("typmods")), name=(*schema, name))

    def _funccall(self, body: Json) -> Node:
        args = (self.make(Op.STAR, body),) if body.get("agg_star") else self.nodes(body.get("args"))
        clauses = (clause(name, *self.nodes(body[key])) for key, name in _CALL_CLAUSES.items() if key in body)
        call = self.make(Op.CALL, body, *args, *clauses, name=_builtin(_strings(body["funcname"])))
        if "over" not in body:
            return replace(call, sugared=True) if body.get("funcformat") == "COERCE_SQL_SYNTAX" else call
        over = body["over"]
        parts = {"partition": self.nodes(over.get("partitionClause")), "order": self.nodes(over.get("orderClause"))}
        if over.get("frameOptions", 0) & _FRAME_IS_WRITTEN or "name" in over or "refname" in over:
            frame = {key: value for key, value in over.items() if not key.endswith("Clause")}
            parts["frame"] = (self.opaque("frame", frame),)
        elif parts["partition"] and not parts["order"]:
            spans = self._partition_spans(self.offset(over) + self.origin)
            parts["partition"] = tuple(
                Node(key.op, key.name, key.args, *span) for key, span in zip(parts["partition"], spans, strict=True)
            )
        return self.make(Op.WINDOW, body, call, *(clause(name, *nodes) for name, nodes in parts.items() if nodes))

    def _partition_spans(self, opening: int) -> list[tuple[int, int]]:
        """Where each item stands in `(PARTITION BY a, b)`."""
        base = opening - self.origin
        spans: list[tuple[int, int]] = []
        depth = 0
        starts_item = True
        for token in parser.scan(self.sql[opening:])[3:]:
            char = self.sql[opening + token.start] if token.name.startswith("ASCII_") else " "
            depth += (char in "([") - (char in ")]")
            if depth < 0:
                break
            if char == "," and not depth:
                starts_item = True
            else:
                start = base + token.start if starts_item else spans.pop()[0]
                spans.append((start, base + token.end + 1))
                starts_item = False
        return spans

    def _coalesceexpr(self, body: Json) -> Node:
        return self.make(Op.CALL, body, *self.nodes(body["args"]), name=("coalesce",))

    def _minmaxexpr(self, body: Json) -> Node:
        return self.make(Op.CALL, body, *self.nodes(body["args"]), name=(body["op"].removeprefix("IS_").lower(),))

    def _sqlvaluefunction(self, body: Json) -> Node:
        name = body["op"].removeprefix("SVFOP_").removesuffix("_N").lower()
        if "time" not in name and "date" not in name:
            return self.make(Op.SPECIAL, body, name=(name, "session"))
        precision = [Node(Op.NUMBER, (str(body.get("typmod", 0)),))] if body["op"].endswith("_N") else []
        return self.make(Op.CLOCK, body, *precision, name=(name,))

    def _a_arrayexpr(self, body: Json) -> Node:
        return self.special("array", body, *self.nodes(body.get("elements")))

    def _rowexpr(self, body: Json) -> Node:
        return self.special("row", body, *self.nodes(body.get("args")))

    def _collateclause(self, body: Json) -> Node:
        return self.make(Op.SPECIAL, body, self.node(body["arg"]), name=(*_strings(body["collname"]), "collate"))

    def _a_indirection(self, body: Json) -> Node:
        node = self.node(body["arg"])
        for step in body["indirection"]:
            if indices := step.get("A_Indices"):
                bounds = (self.node(indices.get(bound, {})) for bound in ("lidx", "uidx"))
                node = Node(Op.SPECIAL, ("slice" if "is_slice" in indices else "element",), (node, *bounds), node.start)
            else:
                node = Node(Op.SPECIAL, (step.get("String", {}).get("sval", "*"), "field"), (node,), node.start)
        return node

    def _sublink(self, body: Json) -> Node:
        kind = body["subLinkType"]
        args = self.nodes([body.get("testexpr"), body["subselect"]])
        operator = _strings(body.get("operName", []))
        if kind == "EXPR_SUBLINK":
            return args[0]
        if kind == "EXISTS_SUBLINK":
            return self.make(Op.EXISTS, body, *args)
        if kind == "ANY_SUBLINK" and operator in ((), ("=",)):
            return self.make(Op.IN_QUERY, body, *args)
        if kind == "ALL_SUBLINK" and operator == ("<>",):
            return self.make(Op.NOT, body, self.make(Op.IN_QUERY, body, *args))
        return self.make(Op.SPECIAL, body, *args, name=(*operator, kind))

    def _selectstmt(self, body: Json) -> Node:
        outer = self.ctes
        clauses = []
        for cte in body.get("withClause", {}).get("ctes", ()):
            name = {cte["CommonTableExpr"]["ctename"]}
            # Only a recursive one can read itself; otherwise its own name means the table.
            if body["withClause"].get("recursive"):
                self.ctes |= name
            clauses.append(clause("with", self.node(cte)))
            self.ctes |= name
        for key, value in body.items():
            if key in ("larg", "rarg"):
                clauses.append(clause(f"{body['op']} {body.get('all', '')}", self.node({"SelectStmt": value})))
            elif isinstance(value, dict | list) and key != "withClause":
                clauses.append(clause(_SELECT_CLAUSES.get(key, key), *self.nodes(value)))
        self.ctes = outer
        return Node(Op.SELECT, (), tuple(clauses))

    def _restarget(self, body: Json) -> Node:
        return self.node(body.get("val", {}))

    def _rangevar(self, body: Json) -> Node:
        name = tuple(body[key] for key in ("schemaname", "relname") if key in body)
        alias = body.get("alias")
        if len(name) == 1 and name[0] in self.ctes:
            return self.make(Op.DERIVED, body, name=(*name, alias["aliasname"]) if alias else name)
        aliases = []
        if alias:
            aliases.append(Node(Op.ALIAS, (alias["aliasname"], *_strings(alias.get("colnames", [])))))
        start = self.offset(body)
        written = DOTTED_NAME.match(self.sql, start + self.origin)
        # After ONLY or TABLE, nothing but a table may stand.
        fixed = "inh" not in body or re.search(r"(?i)\btable\s*$", self.sql[: start + self.origin][-40:])
        end = written.end() - self.origin if written and not fixed else 0
        table = Node(Op.TABLE, name, tuple(aliases), start, end)
        return table if "inh" in body else clause("join", table, self.special("only", body))

    def _joinexpr(self, body: Json) -> Node:
        sides = self.nodes([body["larg"], body["rarg"]])
        rest = {key: value for key, value in body.items() if key not in ("larg", "rarg")}
        names = [Node(Op.DERIVED, (body[k]["aliasname"],)) for k in ("alias", "join_using_alias") if k in body]
        return clause("join", *sides, *names, self.opaque("on", rest))

    def _derived(self, body: Json) -> Node:
        functions = re.findall(r"'sval': '(\w+)'", str(body.get("functions", "")))
        name = body.get("alias", {}).get("aliasname") or next(iter(functions), "")
        return self.make(Op.DERIVED, body, self.opaque("from", body), name=(name,))

    _rangesubselect = _rangefunction = _rangetablefunc = _jsontable = _derived

    def _rangetablesample(self, body: Json) -> Node:
        rest = {key: value for key, value in body.items() if key != "relation"}
        table = {key: value for key, value in body["relation"]["RangeVar"].items() if key != "inh"}
        return clause("join", self._rangevar(table), self.opaque("sample", rest))
