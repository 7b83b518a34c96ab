"""The shapes that other tools' tests take, each as a rule and as a query for what that tool counts."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from ruleroute.engine import registry
from ruleroute.engine.binding import Binder
from ruleroute.engine.capabilities import ReadsFiles
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Context, Language
from ruleroute.interop.importers.draft import Settings
from ruleroute.interop.importers.items import Item
from ruleroute.model.batch import DAY, HOUR
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.sql.expressions.translation import translate

SOURCE = "{{source}}"
# Constants and comments, in which nothing is replaced.
INERT = r"'[^']*'|--[^\n]*|(?s:/\*.*?\*/)"
SECONDS = {"second": 1, "minute": 60, "hour": HOUR, "day": DAY, "week": 7 * DAY}

_OPERAND = "ruleroute_operand"
_WHOLE = (Op.NAME, Op.NUMBER, Op.STRING, Op.BOOLEAN, Op.NULL, Op.CALL, Op.CAST, Op.CLOCK, Op.CASE, Op.WINDOW)
_CLAUSES = r"where|group|order|having|limit|union|except|intersect|join|inner|left|right|full|cross|natural|on|using"


@dataclass(frozen=True)
class Form:
    rules: tuple[Settings, ...]
    bad_rows: str
    # Whose rows are as many as the other tool counts: the rule's too, only the query's, or just when there are none.
    counts: Literal["rule", "query", "none"] = "rule"


def all_of(tests: Iterable[str | None]) -> str:
    listed = list(filter(None, tests))
    return " AND ".join(f"({t})" if len(listed) > 1 and re.search(r"\bOR\b", t, re.I) else t for t in listed)


def where(*tests: str | None) -> str:
    return f"\nWHERE {all_of(tests)}" if any(tests) else ""


def group_by(keys: Sequence[str], *, after: str = " ") -> str:
    return f"{after}GROUP BY {', '.join(keys)}" if keys else ""


def duration(seconds: Decimal | int) -> str:
    if seconds < 1 or seconds % 1:
        raise SqlError(f"{seconds} seconds is no length of time that a rule takes")
    unit = next(unit for unit in ("day", "hour", "minute", "second") if seconds % SECONDS[unit] == 0)
    return f"{int(seconds) // SECONDS[unit]}{unit[0]}"


@dataclass(frozen=True)
class Forms:
    """For one table. Columns and values are given as SQL."""

    dialect: Dialect
    table: TableName
    scope: str | None = None

    @property
    def language(self) -> Language:
        return self.dialect.language

    def within(self, item: Item) -> "Forms":
        return replace(self, scope=all_of([self.scope, self.condition(item.text)])) if item else self

    def escapes(self, item: Item) -> bool:
        """Whether the condition has an OR that outranks the AND which a tool puts beside it, without brackets."""
        return bool(item) and self.language.parse(f"1 = 1 AND {self.condition(item.text)}").tree.op is Op.OR

    def pasted(self, *tests: str) -> "Forms":
        """Within what such a tool makes of them."""
        return replace(self, scope=all_of([self.scope, " AND ".join(tests)]))

    def condition(self, sql: str) -> str:
        """Without comments, so that more can follow it."""
        try:
            return self.language.parse(sql).sql
        except SqlError as error:
            raise SqlError(f"cannot read {' '.join(sql.split())[:60]!r}: {error.message}") from None

    def value(self, sql: str) -> str:
        parsed = self.language.parse(self.condition(sql))
        return parsed.sql if parsed.tree.op in _WHOLE else f"({parsed.sql})"

    def column(self, written: str, *, exact: bool = False) -> str:
        """A name, even if it is a keyword; or else an expression."""
        if exact:
            return self.language.quote(written)
        return self.language.quote(name) if (name := self._name(written)) else self.value(written)

    def named(self, written: str) -> str:
        """Where only a name can be meant."""
        return self.language.quote(self._name(written) or written)

    def _name(self, sql: str) -> str | None:
        try:
            (name,) = self.language.parse_name(sql.strip())
        except (SqlError, ValueError):
            return None
        return name

    def constant(self, item: Item) -> str:
        return item.written if item.is_number else self.language.literal(item.text)

    def matches(self, column: str, regex: str, *, any_case: bool = False) -> str:
        """An engine that has no regular expressions gets what `compile` would make of it."""
        name = "matches_any_case" if any_case else "matches"
        default = registry.named(registry.DEFAULT)
        if self.dialect.name == default.name:
            return self.language.phrase(name, column, self.language.literal(regex))
        test = default.language.parse(default.language.phrase(name, _OPERAND, default.language.literal(regex)))
        binder = Binder(
            self.table.name, {_OPERAND: ReadsFiles.of(self.dialect).text_column.type}, Schema(), self.table.schema
        )
        context = Context(self.table.name, is_condition=True, is_filter=False, version=self.dialect.version)
        translation = translate(binder.bind(test.tree), {}, Schema(), default, self.dialect, context)
        return translation.sql.replace(self.language.quote(_OPERAND), column)

    def qualified(self, table: TableName) -> str:
        return f"{self.language.quote(table.schema)}.{self.language.quote(table.name)}"

    def source(self, *tests: str | None) -> str:
        return f"FROM {SOURCE} AS {self.language.quote(self.table.name)}{where(self.scope, *tests)}"

    def on_source(self, query: str, called: str | None = None) -> str:
        """The user's query, reading the batch wherever it plainly names the table, or else what is `called` so."""
        schema, name = (
            rf'(?:"{re.escape(p)}"|(?i:{re.escape(p)}))' for p in (self.table.schema, called or self.table.name)
        )
        if re.search(rf"{name}\s+(?i:as)\s*\(", query):
            return query
        pattern = rf"""{INERT}|(\b(?i:from|join)\s+)(?:{schema}\.)?{name}(?![\w$."(])"""
        pattern += rf"(?=(\s*(?:[),;]|--|\Z)|\s+(?i:{_CLAUSES})\b)?)"
        alias = f" AS {self.language.quote(self.table.name)}"

        def replaced(found: re.Match[str]) -> str:
            keyword, without_alias = found.groups()
            if not keyword:
                return found[0]
            if without_alias is None:
                return keyword + SOURCE
            return keyword + SOURCE + alias

        query = re.sub(pattern, replaced, query)
        # The alias has no schema.
        return re.sub(rf"{INERT}|(?<![\w$.]){schema}\.({name}\.)", lambda m: m[1] or m[0], query)

    def _rule(self, **settings: str | list[str] | dict[str, str]) -> Settings:
        rule: Settings = {}
        for key, value in settings.items():
            is_single = isinstance(value, list) and len(value) == 1 and key != "values"
            rule[key] = next(iter(value)) if is_single else value
        if self.scope:
            rule["where"] = self.scope
        return rule

    def _selecting(self, bad: str) -> str:
        if not re.search(r"\bOVER\s*\(", bad, re.I):
            return f"SELECT * {self.source(bad)}"
        return f"SELECT broken FROM (SELECT CASE WHEN {bad} THEN 1 END AS broken {self.source()}) AS r WHERE broken = 1"

    def holds(self, test: str) -> Form:
        return Form((self._rule(check=test),), self._selecting(f"NOT ({test})"))

    def fails(self, test: str) -> Form:
        return Form((self._rule(fail_when=test),), self._selecting(test))

    def not_null(self, column: str) -> Form:
        form = self.fails(f"{column} IS NULL")
        return replace(form, rules=(self._rule(not_null=column),)) if self._name(column) else form

    def listed(self, column: str, values: Sequence[str]) -> Form:
        """The values are texts. NULL passes."""
        literals = ", ".join(map(self.language.literal, values))
        form = self.holds(f"{column} IN ({literals})" if values else f"{column} IS NULL")
        is_plain = values and self._name(column)
        return replace(form, rules=(self._rule(accepted_values=column, values=[*values]),)) if is_plain else form

    def by_value(self, form: Form, column: str) -> Form:
        """For a tool that counts each wrong value once."""
        return replace(form, bad_rows=form.bad_rows.replace("*", f"DISTINCT {column} AS bad", 1), counts="query")

    def unique(self, keys: Sequence[str], *, nulls_equal: bool = False, surplus: bool = False) -> Form:
        """The other tool counts the groups, or else their surplus rows."""
        if not keys:
            raise SqlError("it names no column")
        listed = ", ".join(keys)
        rows = self.source(*(f"{key} IS NOT NULL" for key in keys if not nulls_equal))
        named = ", ".join(key if self._name(key) else f"{key} AS part_{at}" for at, key in enumerate(keys, 1))
        query = f"SELECT {named}, count(*) AS n_records {rows}\nGROUP BY {listed} HAVING count(*) > 1"
        if surplus:
            ranked = (
                f"SELECT {named}, row_number() OVER (PARTITION BY {listed} ORDER BY {keys[0]}) AS occurrence {rows}"
            )
            query = f"SELECT * FROM ({ranked}) AS ranked WHERE occurrence > 1"
        rule = self._rule(unique=[*keys])
        if nulls_equal:
            rule["nulls"] = "equal"
        return Form((rule,), query, "query")

    def primary_key(self, keys: Sequence[str]) -> Form:
        query = self.unique(keys, nulls_equal=True).bad_rows + "".join(f" OR {key} IS NULL" for key in keys)
        if self.scope or not all(map(self._name, keys)):
            return Form((*self.unique(keys).rules, *(self.not_null(key).rules[0] for key in keys)), query, "query")
        return Form((self._rule(primary_key=[*keys]),), query, "query")

    def reference(
        self,
        columns: Sequence[str],
        parent: TableName,
        keys: Sequence[str],
        among: str | None = None,
        *,
        full: bool = False,
    ) -> Form:
        """`among` narrows the parent's rows. With `full`, a key that is partly NULL is a finding."""
        if not columns or len(columns) != len(keys):
            raise SqlError("it does not name as many columns on one side as on the other")
        table = self.qualified(parent)
        own = self.language.quote(self.table.name)
        if among or not all(map(self._name, [*columns, *keys])):
            if len(keys) > 1:
                raise SqlError("a reference over several expressions has no translation")
            parents = f"SELECT {keys[0]} FROM {table}{where(f'{keys[0]} IS NOT NULL', among)}".replace(
                "\nWHERE", " WHERE", 1
            )
            return self.fails(f"{columns[0]} IS NOT NULL AND {columns[0]} NOT IN ({parents})")
        joint = " OR " if full else " AND "
        present = joint.join(f"{column} IS NOT NULL" for column in columns)
        pairs = " AND ".join(f"referred.{key} = {own}.{column}" for column, key in zip(columns, keys, strict=True))
        rule = self._rule(foreign_key=[*columns], references=f"{table} ({', '.join(keys)})")
        orphans = self.source(present, f"NOT EXISTS (SELECT 1 FROM {table} AS referred WHERE {pairs})")
        if full and len(keys) > 1:
            rule["match"] = "full"
        return Form((rule,), f"SELECT * {orphans}")

    def aggregate(self, test: str, groups: Sequence[str] = ()) -> Form:
        named = "".join(f"{g}, " if self._name(g) else f"{g} AS group_{at}, " for at, g in enumerate(groups, 1))
        grouping = group_by(groups, after="\n")
        query = f"SELECT {named}count(*) AS n_rows {self.source()}{grouping}\nHAVING NOT ({test})"
        return self.query(query) if groups else Form((self._rule(check=test),), query, "query")

    def row_count(self, least: int | None, most: int | None) -> Form:
        bounds = {key: n for key, n in (("min", least), ("max", most)) if n is not None}
        signs = {"min": ">=", "max": "<="}
        form = self.aggregate(all_of(f"count(*) {signs[key]} {n}" for key, n in bounds.items()))
        if min(bounds.values()) < 0 or sorted(bounds.values()) != [*bounds.values()]:
            return form
        return replace(form, rules=({"row_count": dict(bounds)} | self._rule(),))

    def recent(self, column: str, amount: Decimal, unit: str, groups: Sequence[str] = ()) -> Form:
        """By the newest value, however far ahead that is."""
        if unit in SECONDS and amount % 1:
            amount = amount * SECONDS[unit]
            unit = "second"
        oldest = self.language.phrase("ago", str(int(amount)), unit)
        return self.aggregate(f"count({column}) > 0 AND max({column}) >= {oldest}", groups)

    def freshness(self, column: str, amount: Decimal, unit: str) -> Form:
        """As ruleroute's own rule, for which a value that is days ahead does not count."""
        form = self.recent(column, amount, unit)
        if unit not in SECONDS or not self._name(column):
            return form
        return replace(form, rules=(self._rule(freshness=column, error_after=duration(amount * SECONDS[unit])),))

    def no_older(self, column: str, seconds: Decimal, *, whole_days: bool = False) -> Form:
        """As `recent`, with a time that has no zone in UTC. With `whole_days`, a date counts from its end."""
        newest = f"max({column})"
        most = str(int(seconds))
        said = duration(seconds)
        if whole_days:
            is_date = f"{self.language.phrase('length', f'CAST({newest} AS varchar(40))')} = 10"
            most += f" + CASE WHEN {is_date} THEN {DAY} ELSE 0 END"
        form = self.aggregate(f"count({column}) > 0 AND {self.language.phrase('age', newest)} <= {most}")
        return replace(form, rules=(form.rules[0] | {"message": f"no {column} is from the last {said}"},))

    def query(self, sql: str) -> Form:
        """It is given a line of its own wherever more follows, since it may end in a comment."""
        sql = sql.strip().rstrip(";").rstrip()
        return Form(({"query": sql},), sql)
