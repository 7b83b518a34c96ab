"""Prints operations on dates and times, in the session's time zone."""

from ruleroute.model.typed import ByUnit, Comparison, Constant, Interval, Operation, Typed, Unit
from ruleroute.model.value_types import Family
from ruleroute.sql.expressions.printer import refused
from ruleroute.sql.syntax import only_if
from ruleroute_spark.language.printer_numbers import NumbersPrinter
from ruleroute_spark.sql import times

_FIELDS = {
    **{unit: f"{unit}({{}})" for unit in (Unit.YEAR, Unit.QUARTER, Unit.MONTH, Unit.DAY, Unit.HOUR, Unit.MINUTE)},
    Unit.WEEK: "weekofyear({})",
    Unit.DAY_OF_YEAR: "dayofyear({})",
    Unit.WEEKDAY: "dayofweek({}) - 1",
    Unit.ISO_WEEKDAY: "weekday({}) + 1",
}
_COUNTS = {
    Unit.DAY: "unix_date(CAST({0} AS DATE))",
    Unit.MONTH: "(year({0}) * 12 + month({0}))",
    Unit.YEAR: "year({0})",
}
_MONTHS = {Unit.YEAR: 12, Unit.QUARTER: 3, Unit.MONTH: 1}
_DAYS = {Unit.WEEK: 7, Unit.DAY: 1}
_SECONDS = {Unit.HOUR: 3600, Unit.MINUTE: 60, Unit.SECOND: 1}
# PostgreSQL's first and last date, in days since 1970.
_ALL_DAYS = "BETWEEN -2440588 AND 2145042905"
# A step of more years than this could leave Spark's timestamps.
_MOST_YEARS = 100_000


def _local(value: str) -> str:
    return f"TRY_CAST({value} AS TIMESTAMP_NTZ)"


def _of_local(local: str, family: Family) -> str:
    if family is Family.DATE:
        return f"CAST({local} AS DATE)"
    return times.zoned(local) if family is Family.ZONED else local


def _by_calendar(local: str, unit: Unit, count: str) -> str:
    most = _MOST_YEARS * (12 if unit is Unit.MONTH else 365)
    return f"timestampadd({unit.name}, CAST({only_if(f'{count} BETWEEN -{most} AND {most}', count)} AS INT), {local})"


def _by_clock(value: str, family: Family, seconds: str) -> str:
    """These are of the same length where the clocks change."""
    moved = f"try_add({times.microseconds(value, family)}, try_multiply({seconds}, 1000000L))"
    return times.of_microseconds(moved, family)


class DatesPrinter(NumbersPrinter):
    def print_now(self, node: Typed) -> str:
        return "current_timestamp()"

    def print_local_now(self, node: Typed) -> str:
        return "localtimestamp()"

    def print_today(self, node: Typed) -> str:
        return "current_date()"

    def print_in_utc(self, node: Typed) -> str:
        return times.of_microseconds(times.microseconds(self.value(node.args[0]), Family.ZONED), Family.TIMESTAMP)

    def print_is_finite(self, node: Typed) -> str:
        return only_if(f"{self.value(node.args[0])} IS NOT NULL", "true")

    def _count(self, node: Typed, factor: int) -> str:
        if node.args[1].family is not Family.INTEGER:
            raise refused(node)
        return f"try_multiply({self.value(node.args[1])}, {factor}L)"

    def print_add_days(self, node: Typed) -> str:
        start = self.value(node.args[0])
        days = self._count(node, 1 if node.operation is Operation.ADD_DAYS else -1)
        if node.family is not Family.DATE:
            return _of_local(_by_calendar(_local(start), Unit.DAY, days), node.family)
        day = f"try_add(unix_date({start}), {days})"
        return only_if(f"{day} {_ALL_DAYS}", f"date_from_unix_date(TRY_CAST({day} AS INT))")

    print_subtract_days = print_add_days

    def print_add_interval(self, node: Typed) -> str:
        start, interval = node.args
        assert isinstance(interval, Constant)
        assert isinstance(interval.value, Interval)
        months, days, seconds = interval.value
        value = self.typed(node, self.value(start))
        for unit, count in ((Unit.MONTH, months), (Unit.DAY, days)):
            if count:
                value = _of_local(_by_calendar(_local(value), unit, str(count)), node.family)
        return self.typed(node, _by_clock(value, node.family, f"{seconds}L")) if seconds else value

    def print_add_units(self, node: ByUnit) -> str:
        start = self.typed(node, self.value(node.args[0]))
        if node.unit in _SECONDS and node.family is not Family.DATE:
            return _by_clock(start, node.family, self._count(node, _SECONDS[node.unit]))
        for unit, factors in ((Unit.MONTH, _MONTHS), (Unit.DAY, _DAYS)):
            if node.unit in factors:
                return _of_local(_by_calendar(_local(start), unit, self._count(node, factors[node.unit])), node.family)
        raise refused(node)

    def print_boundaries(self, node: ByUnit) -> str:
        if node.unit not in _COUNTS:
            raise refused(node)
        later, earlier = (_COUNTS[node.unit].format(self.value(arg)) for arg in node.args)
        return f"try_subtract({later}, {earlier})"

    def print_extract(self, node: ByUnit) -> str:
        (value,) = node.args
        if node.unit not in _FIELDS or (value.family is Family.DATE and node.unit in _SECONDS):
            raise refused(node)
        return self.typed(node, _FIELDS[node.unit].format(self.value(value)))

    def print_start_of(self, node: ByUnit) -> str:
        """Spark's own goes through the session's zone, which lacks some hours."""
        value = self.typed(node, self.value(node.args[0]))
        if node.unit in _SECONDS:
            beyond = f"pmod({times.microseconds(_local(value), Family.TIMESTAMP)}, {_SECONDS[node.unit] * 10**6}L)"
            start = times.of_microseconds(f"{times.microseconds(value, node.family)} - {beyond}", node.family)
            return self.typed(node, start)
        if node.unit not in (*_MONTHS, *_DAYS):
            raise refused(node)
        day = f"CAST({value} AS DATE)"
        return _of_local(_local(day if node.unit is Unit.DAY else f"trunc({day}, '{node.unit}')"), node.family)

    def print_make_date(self, node: Typed) -> str:
        """There is no year 0, and Spark counts one."""
        year, month, day = (f"TRY_CAST({self.value(arg)} AS INT)" for arg in node.args)
        written = f"format_string('%+05d-%d-%d', IF({year} < 0, {year} + 1, {year}), {month}, {day})"
        made = f"TRY_CAST({written} AS DATE)"
        return only_if(f"{year} <> 0 AND {month} + 0L + {day} IS NOT NULL AND unix_date({made}) {_ALL_DAYS}", made)

    def compared_interval(self, node: Comparison) -> str:
        """In microseconds, with a month of 30 days."""
        span, limit = node.args
        if span.operation is Operation.AGE:
            raise refused(span, remedy="Add the interval to the earlier date instead.")
        if span.operation is not Operation.ELAPSED or not isinstance(limit, Constant):
            raise refused(node, "a comparison of intervals")
        assert isinstance(limit.value, Interval)
        later, earlier = (times.microseconds(self.value(arg), arg.family) for arg in span.args)
        length = (limit.value.months * 30 + limit.value.days) * times.DAY + limit.value.seconds * 10**6
        return f"CAST({later} AS DECIMAL(20,0)) - {earlier} {node.symbol} {length}"
