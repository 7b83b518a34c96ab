"""Queries for a feed's rows as they came: those that pass, and those that are rejected."""

from ruleroute.model import exports
from ruleroute.model.checks import COUNTERS
from ruleroute.model.feeds import FileFeed, Form
from ruleroute.model.halves import RULES, VERDICT_COLUMNS, Half, beside_verdict
from ruleroute.sql.counters import severity
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW, RULE
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.checks.renderer import DuckDbRenderer
from ruleroute_duckdb.sql.casts import as_text
from ruleroute_duckdb.sql.text import literal, literals, quote, select_list


def graded(renderer: DuckDbRenderer) -> str:
    """For each row that has findings: its id, its counters and its rules."""
    table = renderer.table
    names = f"[{literals(routed.rule.name for routed in table.check.rules)}]"
    findings = (
        f"SELECT {ROW}, {RULE}, {severity(renderer)} AS severity FROM {table['found']} AS f WHERE {ROW} IS NOT NULL"
    )
    counts = (f"CAST(count(*) FILTER (severity = '{code}') AS INTEGER) AS {name}" for name, code in COUNTERS.items())
    rules = f"list_transform(list_sort(list({RULE})), lambda number: CAST({names} AS VARCHAR[])[number]) AS {RULES}"
    return f"SELECT {ROW}, {', '.join(counts)}, {rules} FROM ({findings}) GROUP BY {ROW}"


def left_out(renderer: DuckDbRenderer) -> str:
    table = renderer.table
    verdicts = ", ".join(VERDICT_COLUMNS)
    query = (
        f"SELECT {ROW} - 1 AS position, false AS is_repeat, {verdicts} FROM ({graded(renderer)}) WHERE sys_error > 0"
    )
    if table.plan.collapses:
        query += f"\nUNION ALL BY NAME SELECT {ROW} - 1 AS position, true AS is_repeat FROM {table['repeated']}"
    return query


class HalfQueries:
    def __init__(self, renderer: DuckDbRenderer, half: Half) -> None:
        table = renderer.table
        feed = table.check.feed
        assert isinstance(feed, FileFeed)
        self.feed = feed
        # By its header: each column's SQL and type.
        self.own: dict[str, tuple[str, str]] = {}
        for name, header in feed.distinct_header.items():
            self.own[header] = (f"s.{quote(name)}", feed.typed[name].storage if feed.typed else "VARCHAR")
        self.added: dict[str, tuple[str, str]] = {}
        self.rows = f"FROM {table['origin']} AS s"
        if half is Half.REJECTED:
            self.rows += f" JOIN ({graded(renderer)}) AS g USING ({ROW}) WHERE g.sys_error > 0"
            self._add_verdict()
        elif half is Half.NONE:
            self.rows += " WHERE false"
        else:
            for part in ["rejected", *(["repeated"] if table.plan.collapses else [])]:
                self.rows += f" ANTI JOIN {table[part]} USING ({ROW})"

    def _add_verdict(self) -> None:
        self.added = {name: (f"g.{name}", "INTEGER") for name in COUNTERS} | {RULES: (f"g.{RULES}", "VARCHAR[]")}
        self.added[exports.FILE] = (f"s.{FILE}", "VARCHAR")
        self.added[exports.LINE] = (f"s.{LINE}", "BIGINT")
        self.added[exports.RECORD] = (only_if(f"s.{MALFORMED} IS NOT NULL", f"s.{RECORD}"), "VARCHAR")
        if self.feed.omitted:
            names = ", ".join(
                only_if(f"list_contains(s.{ABSENT}, {literal(name)})", literal(self.feed.header[name]))
                for name in sorted(self.feed.omitted)
            )
            self.added[exports.ABSENT] = (f"list_filter([{names}], lambda name: name IS NOT NULL)", "VARCHAR[]")
        kept = beside_verdict(list(self.own))
        self.own = {name: column for name, column in zip(kept, self.own.values(), strict=True) if name is not None}

    @property
    def header(self) -> list[str]:
        return [*self.own, *self.added]

    @property
    def arrow_schema(self) -> str | None:
        """That of the files, if it is true of these columns."""
        notes = {file.scanned.arrow_schema if file.scanned else None for file in self.feed.files}
        return notes.pop() if len(notes) == 1 and self.feed.typed and not self.added else None

    def _query(self, columns: str) -> str:
        return f"SELECT {columns} {self.rows} ORDER BY s.{ROW}"

    @property
    def typed(self) -> str:
        return self._query(select_list({name: sql for name, (sql, _) in (self.own | self.added).items()}))

    @property
    def texts(self) -> str:
        return self._query(select_list({name: as_text(*column) for name, column in (self.own | self.added).items()}))

    @property
    def json_lines(self) -> str:
        """A line of JSON stays as it was, with its numbers and its missing keys."""
        if any(file.form is not Form.JSON_LINES for file in self.feed.files):
            return self._query(_object(self.own | self.added))
        if not self.added:
            return self._query(f"s.{RECORD}")
        members = f"regexp_replace(s.{RECORD}, '\\s*}}\\s*$', '')"
        joined = f"{members} || ', ' || substring({_object(self.added)}, 2)"
        is_object = f"s.{MALFORMED} IS NULL AND NOT ends_with({members}, '{{')"
        return self._query(f"CASE WHEN {is_object} THEN {joined} ELSE {_object(self.added)} END")


def _object(columns: dict[str, tuple[str, str]]) -> str:
    members = ", ".join(f"{quote(name)} := {sql}" for name, (sql, _) in columns.items())
    return f"CAST(to_json(struct_pack({members})) AS VARCHAR)"
