"""A table of rules, one in each row, from a file or a database. The tables that it names are staging tables."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine.capabilities import Inspects
from ruleroute.interop.importers.draft import Draft, Settings
from ruleroute.interop.importers.forms import Forms
from ruleroute.interop.importers.items import Item, item_of
from ruleroute.model.feeds import ValueKind
from ruleroute.sources.files.reader import FileOptions, open_data_files
from ruleroute.sources.files.scanner import Scanner

_IDS = ("id1_column", "id2_column", "id3_column")
_NEEDED = ("check_type", "table_name")
COLUMNS = (*_NEEDED, "schema_name", *_IDS, "check_column", "where_clause", "severity", "message", "max_occurrence")

_SWITCH = re.compile(
    r"(?i)(?:is|rule|check)?[_ ]?(?:(?P<on>active|enabled)|inactive|disabled|deleted)(?:[_ ]?(?:flag|ind|yn))?"
)


def read_file(draft: Draft, path: Path, encoding: str | None) -> None:
    options = FileOptions(encoding, nulls=("NULL", "\\N"))
    kinds = dict.fromkeys(COLUMNS, ValueKind.TEXT)
    with ExitStack() as stack:
        feed = open_data_files([path], options, kinds, "a rule table", draft.found, Scanner.of_its_own(stack))
        _check_columns(draft, feed.columns, Place(str(path)))
        records = list(feed.rows())
    for record in records:
        place = Place(str(path), record.line, 1)
        if record.fault:
            with draft.test(item_of(record.raw, place), "a row"):
                raise refusal(record.fault)
        else:
            _read_row(draft, dict(zip(feed.columns, record.values, strict=True)), place)


def read_live(draft: Draft, db: str | None, written: str) -> str:
    """Rows are numbered in the order of their values. Gives the table's name."""
    if not db:
        raise refusal("--rule-table needs a database", remedy="Give --db URL, or import the table as a CSV file.")
    name = Draft(draft.dialect, None, None, draft.found).table(written)
    key = draft.dialect.language.name_key
    with draft.dialect.connect(db) as session:
        tables = session.read_schema(lambda other: key(str(other)) == key(str(name))).tables
        if not (table := next((t for t in tables.values() if key(str(t.name)) == key(str(name))), None)):
            raise refusal(f"there is no table {name}", remedy="Write it as schema.table.")
        columns = [column for column in table.columns if _is_read(column)]
        _check_columns(draft, [column.lower() for column in table.columns], Place(str(name)))
        rows = Inspects.of(session).texts(table.name, columns)
    for number, row in enumerate(sorted(rows, key=lambda row: [value or "" for value in row]), 1):
        _read_row(draft, dict(zip(map(str.lower, columns), row, strict=True)), Place(str(name), number, 1))
    return str(name)


def _is_read(column: str) -> bool:
    return column.lower() in COLUMNS or bool(_SWITCH.fullmatch(column))


def _check_columns(draft: Draft, columns: Sequence[str], place: Place) -> None:
    if lacking := [column for column in _NEEDED if column not in columns]:
        raise refusal(f"the rule table has no column {lacking[0]}", place, f"Its columns are {', '.join(COLUMNS)}.")
    if others := [column for column in columns if not _is_read(column)]:
        draft.found.warn(f"not read: {', '.join(others)}", place, "To switch rules off, name the column `active`.")


def _read_row(draft: Draft, values: dict[str, object], place: Place) -> None:
    row = item_of({key: text.strip() for key, text in values.items() if isinstance(text, str) and text.strip()}, place)
    with draft.test(row, "a row") as test:
        test.label = f"{row['check_type'].written} on {row['table_name'].written}"
        for column in row.entries:
            if (switch := _SWITCH.fullmatch(column)) and _is_set(row[column]) != bool(switch["on"]):
                raise refusal(f"`{column}` switches it off")
        schema = f"{row['schema_name'].text}." if row["schema_name"] else ""
        test.table = table = draft.table(schema + row["table_name"].text)
        draft.unconstrained.add(table)
        forms = Forms(draft.dialect, table)
        if key := [forms.named(row[column].text) for column in _IDS if row[column]]:
            if draft.settings.get(table, {}).get("key", key) != key:
                test.notes.append("a table has one `key`, so this row's id columns are not kept")
            else:
                draft.describe(table, key=key)
        test.stem = re.sub(r"\W+", "_", row["check_column"].written) + "_check" if row["check_column"] else None
        rule = _rule(forms, row)
        if "unique" in rule and "where" in rule:
            test.notes.append("with max_occurrence it is a unique rule, among the rows that where_clause selects")
        test.rules = [rule | {key: row[key].written for key in ("severity", "message") if row[key]}]


def _is_set(switch: Item) -> bool:
    word = switch.text.lower()
    if word in ("1", "t", "y", "0", "f", "n"):
        return word in ("1", "t", "y")
    return switch.flag()


def _rule(forms: Forms, row: Item) -> Settings:
    clause = re.sub(r"(?i)^where\b\s*", "", row["where_clause"].written) if row["where_clause"] else ""
    if row["max_occurrence"]:
        keys = [forms.column(part) for part in re.split(r",(?![^(]*\))", row["check_column"].text)]
        most = row["max_occurrence"].number
        (rule,) = forms.unique(keys).rules
        if clause:
            rule["where"] = forms.condition(clause)
        if most != 1:
            rule["max_occurrence"] = int(most) if most % 1 == 0 else str(most)
        return rule
    if row["check_type"].text.lower() != "constraint":
        raise row["check_type"].refusal(f"is {row['check_type'].text!r}, and the row has no max_occurrence")
    return forms.fails(forms.condition(clause or row["where_clause"].text)).rules[0]
