"""A rule as a query that stands alone, and returns a row for each of its findings."""

from dataclasses import dataclass

from ruleroute.engine.dialect import Dialect
from ruleroute.interop.importers.forms import SOURCE, Forms, all_of
from ruleroute.model import batch
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule


@dataclass(frozen=True)
class Violations:
    dialect: Dialect
    table: TableName

    def of(self, routed: RoutedRule, seconds: int | None = None) -> str:
        """It reads {{source}}. `seconds` is the age that a freshness is held to. Raises SqlError."""
        rule = routed.rule
        quote = self.dialect.language.quote
        scope = rule.where.sql if rule.where else None
        forms = Forms(self.dialect, self.table, scope)
        column = quote(rule.condition.column) if isinstance(rule.condition, NotNull) else ""
        match rule.batch or rule.condition:
            case batch.Query(sql):
                return sql.replace(batch.SOURCE, SOURCE)
            case batch.RowCount(least, most):
                return forms.row_count(least, most).bad_rows
            case batch.NullRate(least, most):
                nulls = f"100 * (count(*) - count({column}))"
                bounds = ((">=", least), ("<=", most))
                return forms.aggregate(
                    all_of(f"{nulls} {s} {n:f} * count(*)" for s, n in bounds if n is not None)
                ).bad_rows
            case batch.Freshness(calendar=calendar) if not calendar.has_days_off:
                phrase = self.dialect.language.phrase
                ahead = phrase("later", phrase("now"), "1", "day")
                oldest = phrase("ago", str(seconds), "second")
                return forms.aggregate(
                    f"count(CASE WHEN {column} BETWEEN {oldest} AND {ahead} THEN 1 END) > 0"
                ).bad_rows
            case NotNull():
                return forms.not_null(column).bad_rows
            case Predicate(expression, fails_on) if routed.reads.behaviour.aggregate:
                test = f"NOT ({expression.sql})" if fails_on else expression.sql
                return forms.aggregate(test).bad_rows
            case Predicate(expression, fails_on):
                form = forms.fails(expression.sql) if fails_on else forms.holds(expression.sql)
                return form.bad_rows
            case Unique() as key:
                return self._members(forms, key)
            case ForeignKey(columns, parent) as key if isinstance(routed.condition, ForeignKey):
                own = [*map(quote, columns)]
                theirs = [*map(quote, routed.condition.parent_columns)]
                return forms.reference(own, parent, theirs, full=key.match_full).bad_rows
        if isinstance(rule.batch, batch.Freshness):
            raise SqlError("it goes by a calendar")
        if rule.batch:
            raise SqlError("it compares with earlier runs")
        raise SqlError("an exclusion has no form as a test")

    def _members(self, forms: Forms, key: Unique) -> str:
        parts = [forms.value(part.sql) for part in key.keys]
        present = [f"{part} IS NOT NULL" for part in parts if not (key.nulls_equal or key.primary)]
        order = ", ".join(f"{expression.sql} {way}" for expression, way in key.keep)
        group = f"PARTITION BY {', '.join(parts)}"
        place = f"row_number() OVER ({group} ORDER BY {order})" if order else f"count(*) OVER ({group})"
        listed = ", ".join(f"{part} AS part_{at}" for at, part in enumerate(parts, 1))
        missing = "".join(f" OR part_{at} IS NULL" for at in range(1, len(parts) + 1) if key.primary)
        members = f"SELECT {listed}, {place} AS occurrence {forms.source(*present)}"
        return f"SELECT * FROM (\n{members}\n) AS members\nWHERE occurrence > {key.max_occurrence}{missing}"
