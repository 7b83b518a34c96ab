"""T-SQL as the language of a rule file. Only what is on a list here counts as deterministic."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import product

from ruleroute.engine.language import Language
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.typed import TypedExpression
from ruleroute.model.value_types import MOMENTS, TEXTS, Family, Type
from ruleroute_sqlserver.language.caveats import key_caveat
from ruleroute_sqlserver.language.phrases import PHRASES
from ruleroute_sqlserver.language.typer import TransactSqlTyper
from ruleroute_sqlserver.language.types import TYPE_PREFIX, cast_family, column_type, family_of
from ruleroute_sqlserver.sql import text

_CLOCKS = frozenset("getdate getutcdate sysutcdatetime sysdatetime sysdatetimeoffset currentdate".split())
_AGGREGATES = frozenset("count sum avg min max stdev stdevp var varp string_agg checksum_agg".split())
_DETERMINISTIC = frozenset(
    """abs ascii binary_checksum bitwisenot ceiling char charindex coalesce collate concat concat_ws datalength dateadd
    datediff datediff_big datefromparts datepart datetime2fromparts datetimefromparts datetrunc distinct eomonth exp
    floor greatest hashbytes hexstring isjson isnull isnumeric json_query json_value least left len log log10 lower
    ltrim nchar nullif patindex power regexp_like replace replicate reverse right round rtrim sign space sqrt square
    stuff substring switchoffset todatetimeoffset translate trim unicode upper""".split()
)
# The styles of CONVERT that spell a month out, or a year with two digits.
_LOCAL_STYLES = frozenset(map(str, [*set(range(101)) - {20, 21, 23}, 106, 107, 109, 113]))
_LOCAL_DATE = re.compile(r"\d\d?[-./]\d\d?[-./]\d{2,4}\b.*|.*\b[A-Za-z]{3,}\b.*")
_OLD_DATES = (f"{TYPE_PREFIX}datetime", f"{TYPE_PREFIX}smalldatetime")
_CONDITIONS = (Op.DISTINCT, Op.AND, Op.OR, Op.NOT, Op.IS_NULL, Op.IN, Op.IN_QUERY, Op.BETWEEN, Op.LIKE, Op.EXISTS)
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")


class TransactSql(Language):
    title = "SQL Server"
    nulls_sort_low = True
    truths = ("0", "1")
    recurses_unasked = True

    def tokens(self, sql: str, /) -> list[tuple[int, int]]:
        from ruleroute_sqlserver.language.tokens import tokenize

        return [(token.start, token.end) for token in tokenize(sql)]

    def parse(self, sql: str, /) -> Expression:
        from ruleroute_sqlserver.language import parser  # sqlglot is slow to import

        return parser.parse_expression(sql)

    def parse_name(self, sql: str, /) -> tuple[str, ...]:
        from ruleroute_sqlserver.language import parser

        return parser.parse_name(sql)

    def split_key(self, sql: str, /) -> tuple[str, str]:
        ordering = re.search(r"(?i)(?=\s)(\s+(ASC|DESC))?(\s+NULLS\s+(FIRST|LAST))?$", sql)
        if not ordering:
            return sql, ""
        return sql[: ordering.start()], " ".join(ordering[0].split())

    def read_query(self, sql: str, /) -> tuple[str, list[tuple[str, ...]]]:
        from ruleroute_sqlserver.language import statements

        return statements.read_query(sql)

    def check_script(self, sql: str, /) -> None:
        from ruleroute_sqlserver.language import statements

        statements.check_script(sql)

    def pin_clock(self, sql: str, moment: datetime, /) -> str:
        from ruleroute_sqlserver.language import statements

        return statements.pin_clock(sql, moment)

    def tidy(self, expression: Expression, table: Table, schema: Schema) -> Expression:
        from ruleroute_sqlserver.language.tidy import tidy

        return tidy(expression)

    def outline(self, expression: Expression, table: Table, schema: Schema) -> Node | None:
        """The catalog keeps constants as they were written, but may restate a function."""
        if any(node.op in (Op.CALL, Op.SPECIAL, Op.CASE, Op.CAST) for node in expression.tree.walk()):
            return None
        return expression.tree

    def column_type(self, column: Column) -> Type:
        return column_type(column)

    def typed(
        self, tree: Node, row: Mapping[str, Column], schema: Schema, *, boolean: bool, lenient: bool = False
    ) -> TypedExpression:
        return TransactSqlTyper(row, schema, lenient=lenient).expression(tree, boolean=boolean)

    def key_caveat(self, types: Sequence[Type], other: str) -> str | None:
        return key_caveat(types, other)

    def name_key(self, name: str) -> str:
        return name.lower()

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def phrase(self, name: str, /, *arguments: str) -> str:
        if name not in PHRASES:
            raise SqlError(f"it needs `{name.replace('_', ' ')}`, which SQL Server 2019 lacks")
        return PHRASES[name].format(*arguments)

    def judge(self, tree: Node, schema: Schema, *, boolean: bool) -> Behaviour:
        if boolean:
            _require_condition(tree)
        calls = [node for node in tree.walk() if node.op in (Op.CALL, Op.SPECIAL)]
        clock = any(node.text in _CLOCKS for node in calls)
        return Behaviour(
            clock="reads the clock" if clock else None,
            unstable=next((doubt for doubt in map(_doubt, tree.walk()) if doubt), None),
            aggregate=any(node.op is Op.CALL and node.text in _AGGREGATES for node in _own_level(tree)),
        )


def _require_condition(node: Node) -> None:
    if node.op in (Op.AND, Op.OR, Op.NOT):
        for arg in node.args:
            _require_condition(arg)
    elif node.op not in _CONDITIONS and node.name[-1:] not in [(name,) for name in (*_COMPARISONS, "regexp_like")]:
        raise SqlError("this is a value, not a condition", node.start, "Compare it with something: `active = 1`.")


def _doubt(node: Node) -> str | None:
    if _converts_date(node):
        return "converting to or from a date can depend on the session's language and DATEFORMAT"
    if node.op is Op.SPECIAL and node.text == "date part":
        part = node.name[0]
        return f"the {part} follows the session's DATEFIRST" if part in ("week", "weekday") else None
    if node.op is Op.CALL and len(node.name) > 1:
        return f"the function {'.'.join(node.name)}() could read other rows or tables"
    if node.op in (Op.CALL, Op.SPECIAL) and node.text not in _DETERMINISTIC | _AGGREGATES:
        return f"{node.text.upper()} is not known to be deterministic"
    return None


def _converts_date(node: Node) -> bool:
    """Whether text may become a date there, or a date text, in a way that the session decides."""
    if node.op is Op.CAST:
        return _casts_date(node)
    if node.op not in (Op.OPERATOR, Op.IN, Op.BETWEEN):
        return False
    kinds = [arg.type for arg in node.args if arg.op is Op.OWN and family_of(arg.type) in MOMENTS]
    texts = [arg.text for arg in node.args if arg.op is Op.STRING]
    return any(_is_local(constant, kind) for constant, kind in product(texts, kinds))


def _casts_date(cast: Node) -> bool:
    value, target, *style = cast.args
    wanted = cast_family(cast)
    given = _family(value)
    if style and style[0].op is Op.NUMBER and style[0].text not in _LOCAL_STYLES:
        return False
    if value.op is Op.STRING:
        return wanted in MOMENTS and _is_local(value.text, TYPE_PREFIX + target.text)
    if wanted in MOMENTS:
        return given in (*TEXTS, Family.UNKNOWN)
    if wanted not in TEXTS:
        return False
    if given is Family.UNKNOWN:
        return [size.text for size in target.args] != ["max"]
    # Only the two old types are printed with the month's name.
    return value.type in _OLD_DATES


def _is_local(text: str, kind: str | None) -> bool:
    return bool(_LOCAL_DATE.fullmatch(text) or (kind in _OLD_DATES and re.fullmatch(r"\d{4}-\d\d-\d\d( .*)?", text)))


def _family(node: Node) -> Family:
    if node.op is Op.CAST:
        return cast_family(node)
    if node.op is Op.CALL and node.text in ("dateadd", "datefromparts", "switchoffset", "eomonth", *_CLOCKS):
        return Family.DATE
    return family_of(node.type) if node.op in (Op.OWN, Op.INNER) else Family.UNKNOWN


def _own_level(node: Node) -> Iterator[Node]:
    """The nodes that are neither in a subquery nor the function of a window."""
    if node.op is not Op.SELECT:
        yield node
        for arg in (*node.args[0].args, *node.args[1:]) if node.op is Op.WINDOW else node.args:
            yield from _own_level(arg)
