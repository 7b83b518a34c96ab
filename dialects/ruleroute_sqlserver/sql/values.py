"""Values as text, as JSON, and in another column's type."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime

from ruleroute.diagnostics import MASK
from ruleroute.model.schema import Column
from ruleroute.model.value_types import TEXTS, Family
from ruleroute_sqlserver.language.types import OLD_LONG_TYPES, base_name, family_of, modifiers
from ruleroute_sqlserver.sql.text import TEXT, literal, quote

# CONCAT takes 254 arguments, and a long chain of + overflows the parser's stack.
_PER_CONCAT = 80
_WITHOUT_OPERATORS = {**OLD_LONG_TYPES, "timestamp": "binary(8)", "rowversion": "binary(8)"}


def storage(column: Column) -> str:
    """The type in which a temporary table holds the column's values."""
    return _WITHOUT_OPERATORS.get(base_name(column), column.storage) or "sql_variant"


def definition(column: Column) -> str:
    collation = ""
    if family_of(column.type) in TEXTS:
        collation = f" COLLATE {column.collation or 'DATABASE_DEFAULT'}"
    return f"{quote(column.name)} {storage(column)}{collation} NULL"


def as_text(sql: str, column: Column) -> str:
    """Text that reads back as the same value, in any session."""
    match family_of(column.type):
        case Family.FLOAT | Family.REAL:
            short = f"CONVERT(nvarchar(40), {sql})"
            full = f"CONVERT(nvarchar(40), {sql}, 3)"
            return f"TRIM(CASE WHEN TRY_CONVERT({column.storage}, {short}) = {sql} THEN {short} ELSE {full} END)"
        case Family.DECIMAL if "money" in base_name(column):
            return f"CONVERT({TEXT}, CONVERT(decimal(19, 4), {sql}))"
        case Family.TIMESTAMP:
            return f"CONVERT({TEXT}, {sql}, 121)"
        case Family.BINARY:
            return f"CONVERT({TEXT}, CONVERT(varbinary(max), {sql}), 1)"
    return f"CONVERT({TEXT}, {sql})"


def any_as_text(sql: str) -> str:
    """The same for a value whose type is not known. No style suits all types, so its plain text tells which to take."""
    plain = f"CONVERT({TEXT}, {sql})"
    long = f"CONVERT({TEXT}, {sql}, 2)"
    full = f"CONVERT({TEXT}, {sql}, 3)"
    rounded = f"TRY_CONVERT(float, LEFT({plain}, 40))"
    exact = f"TRY_CONVERT(float, LEFT({full}, 40))"
    return (
        f"CASE WHEN {plain} LIKE '%:__[AP]M' THEN CONVERT({TEXT}, {sql}, 121)"  # datetime, which drops its seconds
        f"\n    WHEN {rounded} IS NULL THEN {plain} WHEN {long} = {plain} THEN {plain}"
        f"\n    WHEN {long} NOT LIKE '%e%' THEN TRIM({long})"  # money, which drops two decimals
        f"\n    WHEN {rounded} = {exact} THEN TRIM({plain}) ELSE TRIM({full}) END"  # float, which keeps six digits
    )


def moment_sql(moment: datetime, kind: str) -> str:
    """A constant of that type. The ISO form with a T is read alike in every language."""
    plain = moment if kind == "datetimeoffset" else moment.replace(tzinfo=None)
    if kind == "date":
        text = plain.date().isoformat()
    elif kind == "datetime":
        text = plain.isoformat(timespec="milliseconds")
    else:
        text = plain.isoformat(timespec="microseconds")
    return f"CAST('{text}' AS {kind})"


def moment_text(value: str) -> str:
    """SQL for what `read_moment` takes, since pyodbc cannot read a datetimeoffset."""
    return f"CONVERT(varchar(40), {value})"


def read_moment(text: str) -> datetime:
    """ISO 8601 has no blank before the offset, and Python passes over one only after some fractions."""
    return datetime.fromisoformat(text.replace(" +", "+").replace(" -", "-"))


def concatenated(parts: Iterable[str]) -> str:
    """NULL counts as nothing. CONCAT cuts at 8,000 bytes unless a part is of a (max) type."""
    first, *rest = parts
    parts = [f"CAST({first} AS {TEXT})", *(rest or ["N''"])]
    while len(parts) > _PER_CONCAT:
        parts[:_PER_CONCAT] = [f"CONCAT({', '.join(parts[:_PER_CONCAT])})"]
    return f"CONCAT({', '.join(parts)})"


def json_string(text: str) -> str:
    """CONCAT refuses texts of different collations. The point keeps an empty text from being taken for NULL."""
    return f"""STUFF(STRING_ESCAPE(N'.' + {text}, 'json') COLLATE DATABASE_DEFAULT, 1, 1, N'"') + N'"'"""


def json_object(members: Iterable[tuple[str, str]]) -> str:
    """Of names and texts. Every value that is stored or shown leaves the rows through here."""
    parts = ["N'{'"]
    separator = ""
    for name, text in members:
        parts.append(literal(f"{separator}{json.dumps(name, ensure_ascii=False)}: "))
        parts.append(f"COALESCE({json_string(text)}, N'null')")
        separator = ", "
    return concatenated([*parts, "N'}'"])


def json_path(name: str) -> str:
    """Of an object's member. It has to be a plain constant."""
    path = "'$." + json.dumps(name, ensure_ascii=False).replace("'", "''") + "'"
    return path if path.isascii() else f"N{path}"


def hashed(text: str) -> str:
    return f"HASHBYTES('SHA2_256', {text})"


def masked(text: str) -> str:
    return f"CASE WHEN {text} IS NOT NULL THEN {literal(MASK)} END"


def row_json(columns: Iterable[Column], alias: str) -> str:
    return json_object((c.name, as_text(f"{alias}.{quote(c.name)}", c)) for c in columns)


def image(columns: Sequence[Column], alias: str) -> str:
    """Equal for rows with the very same values, which `=` is not: it ignores case and blanks, and knows no NULL."""
    return hashed(row_json(columns, alias))


def fits(given: Column, wanted: Column) -> bool:
    """Whether every value of the one is one of the other."""
    if family_of(given.type) in TEXTS and storage(wanted).lower().replace("[", "").replace("]", "") == TEXT:
        return True
    same = (given.type, modifiers(given.storage)) == (wanted.type, modifiers(wanted.storage))
    return same and (given.collation == wanted.collation or base_name(wanted).startswith("n"))
