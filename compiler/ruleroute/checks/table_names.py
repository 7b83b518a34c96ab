"""Which table a name on the command line stands for."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from ruleroute.diagnostics import closest, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Lexicon
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName, fits
from ruleroute.model.patterns import is_pattern
from ruleroute.model.renames import Renames
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema

Key = Callable[[str], str]


def name_parts(written: str, most: int, lexicon: Lexicon) -> tuple[str, ...]:
    try:
        if len(parts := lexicon.parse_name(written)) <= most:
            return parts
    except SqlError:
        pass
    raise refusal(
        f"{written!r} is not a name", remedy="Write it as in SQL, with double quotes around anything unusual."
    )


def named_table(written: str, engine: Dialect) -> TableName:
    parts = name_parts(written, 2, engine.lexicon)
    if len(parts) == 1:
        return TableName(engine.default_schema, parts[0])
    return TableName(*parts)


def tables_called(written: str, names: Iterable[TableName], lexicon: Lexicon, key: Key) -> list[TableName]:
    try:
        folded = ".".join(lexicon.parse_name(written))
    except SqlError:
        folded = written
    names = sorted(names)
    for spelling in (written, folded):  # the shell may have eaten the quotes
        if matches := [name for name in names if spelling in (str(name), name.name)]:
            return matches
    return [name for name in names if key(folded) in (key(str(name)), key(name.name))]


def find_table(
    written: str, specs: Mapping[TableName, TableRules], existing: Schema, lexicon: Lexicon, key: Key
) -> TableName:
    """Among the rules' tables first. A schema that is not in doubt may be left out."""
    sourced = [
        spec.name for spec in specs.values() if spec.source and tables_called(written, [spec.source], lexicon, key)
    ]
    matches = tables_called(written, specs, lexicon, key)
    if not matches and sourced:
        raise refusal(f"{written} is a source, and tables go by their targets", remedy=f"Did you mean {sourced[0]}?")
    if not matches:
        matches = tables_called(written, existing.names - existing.system, lexicon, key)
    if len(matches) > 1:
        raise refusal(f"several tables are called {written}", remedy=f"Write {' or '.join(map(str, matches[:3]))}.")
    if not matches:
        known = {*specs, *(existing.names - existing.system)}
        guess = closest(written, [str(name) if "." in written else name.name for name in sorted(known)])
        if any(name.schema == written for name in specs):
            guess = f"'{written}.*'"
        raise refusal(f"there is no table {written}", remedy=f"Did you mean {guess}?" if guess else "")
    return matches[0]


def find_tables(
    written: str, specs: Mapping[TableName, TableRules], existing: Schema, lexicon: Lexicon, key: Key
) -> list[TableName]:
    """A pattern chooses among the rules' tables."""
    if not is_pattern(written) or tables_called(written, {*specs, *existing.names}, lexicon, key):
        return [find_table(written, specs, existing, lexicon, key)]
    active = (name for name, spec in specs.items() if not spec.only_described)
    if fitting := [name for name in active if fits(written, str(name)) or fits(written, name.name)]:
        return fitting
    raise refusal(f"no table of the rules matches {written}", remedy="`ruleroute explain` lists them.")


def with_schema_renamed(written: str, renames: Renames, lexicon: Lexicon) -> str:
    schema, dot, rest = written.partition(".")
    with suppress(SqlError):
        schema = lexicon.parse_name(schema)[0]
    if not (dot and renames.is_given_up(schema)):
        return written
    actual = renames.actual(schema)
    return f"{actual if is_pattern(written) else lexicon.quote(actual)}.{rest}"
