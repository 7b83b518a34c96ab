"""Brings a source's rows into the form in which the target would store them."""

from collections.abc import Iterable, Iterator, Sequence

from ruleroute.model.schema import Column
from ruleroute_sqlserver import casts
from ruleroute_sqlserver.pipeline.computing import computing_generated, computing_mapped
from ruleroute_sqlserver.pipeline.helper_columns import (
    ABSENT,
    FAULTS,
    REJECTED,
    ROW,
    STATE,
    lacks,
)
from ruleroute_sqlserver.pipeline.layout import creation, fed_columns, has_origin, ordering_columns, row_columns
from ruleroute_sqlserver.pipeline.merging import merging
from ruleroute_sqlserver.pipeline.scope import Statement, Subject
from ruleroute_sqlserver.pipeline.texts import respelled_text
from ruleroute_sqlserver.text import quote, where
from ruleroute_sqlserver.values import (
    as_text,
    concatenated,
    hashed,
    json_object,
    json_string,
    masked,
)

# JSON_VALUE gives no more than 4,000 characters.
_LONGEST_PACKED_FAULT = 2000


def preparing(subject: Subject) -> Iterator[Statement]:
    """From `origin` to `rows`: convert, collapse repeats, meet the target's rows, and compute columns."""
    check = subject.check
    if not has_origin(subject):
        return
    action = f"read {check.table.source} for {check.name}"
    yield from (Statement(sql, action) for sql in _converting(subject))
    yield from computing_mapped(subject, action)
    yield from (Statement(sql, action) for sql in _defaulting(subject))
    if check.table.spec.collapse:
        yield Statement(_collapsing(subject), action)
    yield from (Statement(sql, action) for sql in merging(subject))
    yield from computing_generated(subject)


def _converting(subject: Subject) -> Iterator[str]:
    """Each text and each converted value is named in a CROSS APPLY, since it is used several times."""
    check = subject.check
    assert check.source
    values = {ROW: f"s.{ROW}", STATE: "'new'", REJECTED: "0", **{name: f"s.{name}" for name in fed_columns(subject)}}
    texts, converted, packed = list[str](), list[str](), list[str]()
    for at, (name, column) in enumerate(subject.columns.items()):
        if subject.is_left_to_server(column):
            continue
        expression = check.mapping.get(name)
        given = name if name in check.carried or not check.staged else expression and expression.column
        if given and name in subject.faults:
            source, value = check.source.columns[given], f"s.{quote(given)}"
            if casts.takes_text(source, column):
                texts.append(f"{respelled_text(subject, name, casts.text_for(value, source, column))} AS c{at}")
                present, cast = f"t.c{at}", casts.from_text(f"t.c{at}", column)
            else:
                present, cast = value, casts.from_typed(value, source, column)
            converted.append(f"{cast} AS c{at}")
            values[quote(name)] = f"v.c{at}"
            failed, text = f"v.c{at} IS NULL AND {present} IS NOT NULL", as_text(value, source)
            if member := subject.packed_faults.get(name):
                string = json_string(f"LEFT({text}, {_LONGEST_PACKED_FAULT})")
                packed.append(f"""CASE WHEN {failed} THEN N'"{member}": ' + {string} + N', ' END""")
            else:
                values[subject.faults[name]] = f"CASE WHEN {failed} THEN {text} END"
        elif given:
            values[quote(name)] = f"s.{quote(given)}"
        elif not expression and (default := _default(column)):
            values[quote(name)] = default
    if packed:
        values[FAULTS] = concatenated(["N'{'", *packed, """N'"": null}'"""])
    yield creation(subject["rows"], row_columns(subject))
    lines = [f"INSERT INTO {subject['rows']} ({', '.join(values)})", _selecting(values.values())]
    lines.append(f"FROM {subject.origin} AS s")
    lines += (
        f"CROSS APPLY ({_selecting(named)}) AS {alias}" for named, alias in ((texts, "t"), (converted, "v")) if named
    )
    yield "\n".join(lines)


def _default(column: Column) -> str | None:
    """A check must not draw from the sequence."""
    if not column.default or column.sequenced:
        return None
    return "NEWID()" if "newsequentialid" in column.default.lower() else column.default


def _defaulting(subject: Subject) -> Iterator[str]:
    for name, inputs in subject.check.omissible.items():
        if default := _default(subject.columns[name]):
            tests = [f"{quote(name)} IS NULL", lacks(subject.check, inputs)]
            yield f"UPDATE {subject['rows']} SET {quote(name)} = {default}{where(tests)}"


def _selecting(values: Iterable[str]) -> str:
    return "SELECT " + ",\n    ".join(values)


def shown(subject: Subject, names: Sequence[str], alias: str, *, whole: bool = False, faulty: str = "") -> str:
    """Columns of `rows` as JSON; one that did not convert, as it came. PII is masked, unless it is wanted whole.

    `faulty` is true of a row in which some text did not convert.
    """

    def text(column: Column) -> str:
        value = as_text(f"{alias}.{quote(column.name)}", column)
        fault = subject.faults.get(column.name)
        fault = masked(fault) if fault and subject.check.hides_faults and not whole else fault
        value = f"COALESCE({fault} COLLATE DATABASE_DEFAULT, {value})" if fault else value
        if not whole and subject.check.hides(column.name):
            return masked(value)
        if faulty and subject.check.hides_beside_fault(column.name):
            return f"CASE WHEN {faulty} THEN {masked(value)} ELSE {value} END"
        return value

    return json_object((name, text(subject.columns[name])) for name in names)


def _collapsing(subject: Subject) -> str:
    """Rows that `keep` tells apart are not the same row twice."""
    check = subject.check
    names = [*check.loaded, *(name for name in ordering_columns(subject) if name in check.carried)]
    compared = [hashed(shown(subject, [name for name in names if not check.is_counter(name)], "r", whole=True))]
    if check.omissible:
        compared.append(ABSENT)
    rank = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(compared)} ORDER BY {ROW})"
    copies = f"SELECT {ROW}, {rank} AS n FROM {subject['rows']} AS r{where(subject.sound(()))}"
    return f"DELETE FROM {subject['rows']} WHERE {ROW} IN (SELECT {ROW} FROM ({copies}) AS copies WHERE n > 1)"
