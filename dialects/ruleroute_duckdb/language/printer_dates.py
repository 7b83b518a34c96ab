"""Prints operations on dates and times. The session's time zone is the machine's."""

from ruleroute.model.typed import ByUnit, Comparison, Constant, Interval, Operation, Typed, Unit
from ruleroute.model.value_types import Family
from ruleroute.sql.expressions.printer import refused
from ruleroute_duckdb.language.printer_numbers import NumbersPrinter
from ruleroute_duckdb.sql.text import let, raising

_FIELDS = {Unit.DAY_OF_YEAR: "doy", Unit.WEEKDAY: "dow", Unit.ISO_WEEKDAY: "isodow"}
# It stands for the year of infinity, and is beyond any other.
_ENDLESS = 999_999_999
_DAY = 86_400
_INFINITE = "cannot subtract infinite dates"


class DatesPrinter(NumbersPrinter):
    def print_now(self, node: Typed) -> str:
        return "current_timestamp"

    def print_local_now(self, node: Typed) -> str:
        return "CAST(current_timestamp AS TIMESTAMP)"

    def print_today(self, node: Typed) -> str:
        return "current_date"

    def print_in_utc(self, node: Typed) -> str:
        return f"timezone('UTC', {self.value(node.args[0])})"

    def print_add_days(self, node: Typed) -> str:
        start, days = map(self.value, node.args)
        sign = "+" if node.operation is Operation.ADD_DAYS else "-"
        if node.family is Family.DATE:
            return f"({start} {sign} CAST({days} AS INTEGER))"
        return f"({start} {sign} to_days(CAST({days} AS INTEGER)))"

    print_subtract_days = print_add_days

    def print_add_interval(self, node: Typed) -> str:
        start, interval = node.args
        assert isinstance(interval, Constant)
        return self.typed(node, f"{self.value(start)} + INTERVAL {self.literal(interval.text)}")

    def print_add_units(self, node: ByUnit) -> str:
        start, count = map(self.value, node.args)
        step = "3 months" if node.unit is Unit.QUARTER else f"1 {node.unit}"
        if node.unit in _FIELDS or node.args[1].family is not Family.INTEGER:
            raise refused(node)
        return self.typed(node, f"{start} + {count} * INTERVAL '{step}'")

    def _of_finite(self, node: Typed, sql: str) -> str:
        later, earlier = map(self.value, node.args)
        return raising(f"CAST(isinf({later}) AS INTEGER) + CAST(isinf({earlier}) AS INTEGER) > 0", _INFINITE, sql)

    def print_boundaries(self, node: ByUnit) -> str:
        later, earlier = map(self.value, node.args)
        counts = {
            Unit.DAY: "CAST({0} AS DATE)",
            Unit.MONTH: "(year({0}) * 12 + month({0}))",
            Unit.YEAR: "year({0})",
        }
        if node.unit not in counts:
            raise refused(node)
        count = counts[node.unit]
        return self._of_finite(node, f"CAST({count.format(later)} - {count.format(earlier)} AS INTEGER)")

    def print_extract(self, node: ByUnit) -> str:
        value = self.value(node.args[0])
        field = f"date_part('{_FIELDS.get(node.unit, node.unit)}', {value})"
        if node.args[0].family is Family.DATE and node.unit in (Unit.HOUR, Unit.MINUTE):
            raise refused(node)
        if node.unit is Unit.YEAR:
            field = f"CASE {value} WHEN 'infinity' THEN {_ENDLESS} WHEN '-infinity' THEN -{_ENDLESS} ELSE {field} END"
        return self.typed(node, field)

    def print_start_of(self, node: ByUnit) -> str:
        return self.typed(node, f"date_trunc('{node.unit}', {self.value(node.args[0])})")

    def print_make_date(self, node: Typed) -> str:
        year, month, day = (f"CAST({self.value(arg)} AS INTEGER)" for arg in node.args)
        made = f"make_date({year} + CASE WHEN {year} < 0 THEN 1 ELSE 0 END, {month}, {day})"
        return raising(f"{year} = 0 AND {month} IS NOT NULL AND {day} IS NOT NULL", "there is no year 0", made)

    def compared_interval(self, node: Comparison) -> str:
        """In microseconds, with a month of 30 days."""
        span, limit = node.args
        if span.operation not in (Operation.ELAPSED, Operation.AGE) or not isinstance(limit, Constant):
            raise refused(node, "a comparison of intervals")
        assert isinstance(limit.value, Interval)
        months, days, seconds = limit.value
        later, earlier = map(self.value, span.args)
        length = self._of_finite(span, f"epoch_us({later}) - epoch_us({earlier})")
        if span.operation is Operation.AGE:  # it is NULL only where the server's is endless
            sign = f"CAST({later} > {earlier} AS INTEGER) - CAST({later} < {earlier} AS INTEGER)"
            length = f"coalesce({let('age', f'age({later}, {earlier})', _microseconds)}, ({sign}) * {10**21})"
        return f"{length} {node.symbol} {((months * 30 + days) * _DAY + seconds) * 10**6}"


def _microseconds(age: str) -> str:
    days = f"(year({age}) * 12 + month({age})) * 30 + day({age})"
    return f"((({days}) * 24 + hour({age})) * 60 + minute({age})) * 60000000 + microsecond({age})"
