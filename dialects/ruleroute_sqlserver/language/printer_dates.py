"""The dates, times and intervals of a typed tree in T-SQL, which has no intervals."""

from ruleroute.model.typed import ByUnit, Comparison, Typed, Unit
from ruleroute.model.value_types import Family
from ruleroute.sql.expressions.printer import refused
from ruleroute_sqlserver.language.held import held, interval_of
from ruleroute_sqlserver.language.printer_values import ValuePrinter

_SERVER_ZONE = "the clock is read in the time zone of SQL Server's machine"
_FIXED_OFFSET = "SQL Server adds days and months at a fixed offset, without regard to daylight saving"
_SECONDS_A_DAY = 86400
_PART_NAMES = {Unit.WEEK: "iso_week", Unit.DAY_OF_YEAR: "dayofyear"}
# Day 0 of SQL Server's calendar was a Monday. DATEPART's weekday follows the session.
_SINCE_MONDAY = "(DATEDIFF(day, CONVERT(date, '00010101', 112), {}) % 7)"
_WEEKDAYS = {Unit.ISO_WEEKDAY: f"({_SINCE_MONDAY} + 1)", Unit.WEEKDAY: f"(({_SINCE_MONDAY} + 1) % 7)"}
_STARTS = {
    Unit.DAY: "CAST({0} AS date)",
    Unit.MONTH: "DATEFROMPARTS(YEAR({0}), MONTH({0}), 1)",
    Unit.YEAR: "DATEFROMPARTS(YEAR({0}), 1, 1)",
}


class DatePrinter(ValuePrinter):
    def print_now(self, node: Typed) -> str:
        return "SYSDATETIMEOFFSET()"

    def print_local_now(self, node: Typed) -> str:
        self.note(_SERVER_ZONE)
        return "SYSDATETIME()"

    def print_today(self, node: Typed) -> str:
        return f"CAST({self.print_local_now(node)} AS date)"

    def print_in_utc(self, node: Typed) -> str:
        return f"CAST(SWITCHOFFSET({self.listed(node.args)}, '+00:00') AS datetime2)"

    def _operands(self, node: Typed) -> list[str]:
        with self.operand():
            return [self.value(arg) for arg in node.args]

    def print_add_days(self, node: Typed) -> str:
        start, days = self._operands(node)
        return f"DATEADD(day, {days}, {start})"

    def print_subtract_days(self, node: Typed) -> str:
        start, days = self._operands(node)
        return f"DATEADD(day, - {days}, {start})"

    def print_boundaries(self, node: ByUnit) -> str:
        if node.unit is not Unit.DAY:
            raise refused(node)
        later, earlier = self._operands(node)
        return f"DATEDIFF(day, {earlier}, {later})"

    def print_add_interval(self, node: Typed) -> str:
        start = node.args[0]
        interval = interval_of(node.args[1])
        with self.operand():
            sql = self.value(start)
        if start.family is Family.ZONED and (interval.months or interval.days):
            self.note(_FIXED_OFFSET)
        if held(start) is Family.DATE and interval.seconds:
            sql = f"CAST({sql} AS datetime2)"
        for part, amount in (("month", interval.months), ("day", interval.days), ("second", interval.seconds)):
            if amount:
                sql = f"DATEADD({part}, {amount}, {sql})"
        return sql

    def elapsed_against_interval(self, node: Comparison) -> str:
        """`a - b < interval` is `a < b + interval`, where a day has 24 hours and there are no months."""
        elapsed, limit = node.args
        end, start = self._operands(elapsed)
        interval = interval_of(limit)
        families = {held(arg) for arg in elapsed.args}
        if interval.months or len(families) > 1 or Family.DATE in families:
            raise refused(limit, "comparing this difference with an interval")
        return f"{end} {node.symbol} DATEADD(second, {interval.days * _SECONDS_A_DAY + interval.seconds}, {start})"

    def print_start_of(self, node: ByUnit) -> str:
        moment = self.listed(node.args)
        if node.unit in _STARTS:
            return f"CAST({_STARTS[node.unit].format(moment)} AS datetime2)"
        if node.unit not in (Unit.QUARTER, Unit.HOUR, Unit.MINUTE, Unit.SECOND):
            raise refused(node)
        self.require_version(2022, node, f"date_trunc('{node.unit}')")
        return f"DATETRUNC({node.unit}, CAST({moment} AS datetime2))"

    def print_extract(self, node: ByUnit) -> str:
        moment = self.listed(node.args)
        if node.unit in _WEEKDAYS:
            number = _WEEKDAYS[node.unit].format(moment)
        else:
            number = f"DATEPART({_PART_NAMES.get(node.unit, node.unit)}, {moment})"
        return f"CAST({number} AS decimal(4))"  # so that a quotient keeps its fraction
