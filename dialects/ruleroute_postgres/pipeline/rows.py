"""A source's rows as the target would store them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ruleroute.model.conventions import TextColumn
from ruleroute.model.expression import Op
from ruleroute.model.schema import Column
from ruleroute_postgres.conditions import with_columns_at
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.pipeline.conversions import ALWAYS, Conversion, collated, conversions, uncut
from ruleroute_postgres.pipeline.guards import guard
from ruleroute_postgres.pipeline.helper_columns import (
    ABSENT,
    FAULTS,
    MALFORMED,
    OWNER,
    ROW,
    STATE,
    WHOLE_RECORD,
    json_object,
    lacks,
)
from ruleroute_postgres.pipeline.merging import merged_with_target
from ruleroute_postgres.pipeline.origins import in_batch, is_copied, origin
from ruleroute_postgres.pipeline.scope import Relation, Scope, Subject
from ruleroute_postgres.pipeline.sieve import SUSPECT, suspects
from ruleroute_postgres.text import bracketed, qualified, quote


def _plain_columns(subject: Subject) -> dict[TextColumn, Column]:
    """They stand beside the source's, so that a `from` can still take the text apart as it is written."""
    return {text: Column(f"ruleroute_plain_{n}", "text", "text") for n, text in enumerate(subject.respellings, 1)}


def _from_plain_columns(subject: Subject) -> list[Conversion]:
    check, plain = subject.check, _plain_columns(subject)
    if not (plain and check.source):
        return subject.conversions
    mapping, casts = dict(check.mapping), defaultdict[str, dict[int, str]](dict)
    for text, column in plain.items():
        casts[text.target][text.start or 0] = column.name
    for name, references in casts.items():
        written = check.mapping[name]
        mapping[name] = parse_expression(references[0] if written.column else with_columns_at(written.sql, references))
    source = replace(check.source, columns={**check.source.columns, **{c.name: c for c in plain.values()}})
    return conversions(replace(check, mapping=mapping, source=source), subject.schema)


def respelled(subject: Subject, scope: Scope) -> Iterator[Relation]:
    """The source's rows with plain dates and numbers, if its text has others."""
    check, (row_id, source) = subject.check, origin(subject, scope)
    if not subject.respellings:
        return
    items = [f"{row_id} AS {ROW}"]
    items += (f"{subject.respellings[text]} AS {plain.name}" for text, plain in _plain_columns(subject).items())
    replaced = {text.target for text in subject.respellings if text.start is None}
    others = (given for name in check.mapping if name not in replaced for given in check.inputs_of(name))
    items += (f"s.{quote(name)}" for name in dict.fromkeys([*check.carried, *others]))
    if check.feed:
        items += f"s.{MALFORMED}", f"s.{ABSENT}"
    yield Relation(subject["respelled"], "SELECT " + ",\n    ".join(items) + f"\n{source}")


def prepared(subject: Subject, scope: Scope, *, portable: bool) -> Iterator[Relation]:
    """The relations after `origin` and `respelled`, up to `rows`."""
    check, spec = subject.check, subject.check.table.spec
    row_id, source = origin(subject, scope, portable=portable)
    table, chosen = qualified(check.table.source), in_batch(check)
    if is_copied(subject, scope):
        table, chosen = subject["origin"], ""
    converting = _from_plain_columns(subject)
    if subject.respellings:
        table, chosen = subject["respelled"], ""
        row_id, source = f"s.{ROW}", f"FROM {table} AS s"
    tried = [c for c in converting if c.column.name in subject.guarded and not c.column.generated]
    is_sieved = bool(tried) and (row_id == "s.ctid" or (row_id == f"s.{ROW}" and not subject.is_wide))
    if is_sieved:
        yield suspects(subject["suspects"], table, chosen, tried)
        source = f"FROM {table} AS s LEFT JOIN {subject['suspects']} ON {SUSPECT} = s.ctid{chosen}"
    builder = _Builder(subject, converting, is_sieved)
    query = builder.query(row_id, source)
    # Rows that are only passed through cost nothing to read again.
    costly = bool(subject.fallible) or spec.upsert or spec.collapse or row_id.startswith("row_number")
    made = 0
    if spec.collapse:
        yield Relation(subject["prepared"], query, costly, setup=tuple(builder.setup))
        made = len(builder.setup)
        # Rows that `keep` tells apart are not the same row twice.
        orders = (node for key in check.keeping for order, _ in key.keep for node in order.tree.walk())
        columns = [*check.loaded, *(node.text for node in orders if node.op is Op.OWN and node.text in check.carried)]
        compared = [quote(name) for name in columns if not check.is_counter(name)]
        for name, inputs in check.omissible.items():  # a default can be new each time
            if quote(name) in compared:
                compared[compared.index(quote(name))] = (
                    f"CASE WHEN ({lacks(inputs)}) IS NOT TRUE THEN {quote(name)} END"
                )
        compared += (name for name in subject.helpers if name != FAULTS or builder.has_faults)
        ranked = f"""row_number() OVER (PARTITION BY ROW({", ".join(compared)})::text COLLATE "C" ORDER BY {ROW})"""
        whole = "".join(f" WHERE {test}" for test in subject.sound(()))
        copies = f"SELECT {ROW}, {ranked} AS n FROM {subject['prepared']}{whole}"
        yield Relation(subject["repeated"], f"SELECT {ROW} FROM {bracketed(copies)} AS copies WHERE n > 1")
        query = without(subject["prepared"], subject["repeated"])
    query = builder.completed(query)
    yield Relation(subject["rows"], query, costly, setup=tuple(builder.setup[made:]))


def without(rows: str, ids: str, test: str = "") -> str:
    return f"SELECT * FROM {rows} AS r\nWHERE NOT EXISTS (SELECT FROM {ids} AS x WHERE x.{ROW} = r.{ROW}{test})"


def _default(column: Column) -> str:
    """A check must not draw from the target's sequence."""
    default = uncut(f"({column.default})" if column.default and not column.sequenced else "NULL", column)
    return collated(default, column) if column.collation else default


class _Builder:
    """Layers of subqueries: test the values, convert them, merge with the target, and generate columns."""

    def __init__(self, subject: Subject, conversions: list[Conversion], is_sieved: bool) -> None:
        self.subject, self.check, self.is_sieved = subject, subject.check, is_sieved
        self.conversions = conversions
        self.setup: list[str] = []
        self.has_faults = False
        self.values: dict[str, str] = {}

    def query(self, row_id: str, source: str) -> str:
        check, target = self.check, self.check.target
        if target is None or check.source is None:
            return f"SELECT {row_id} AS {ROW}, s.*\n{source}" if row_id != f"s.{ROW}" else f"SELECT s.*\n{source}"
        stored = [column for column in target.columns.values() if not (column.generated and check.staged)]
        values = {column.name: self._copied(column) for column in stored}
        values |= {name: f"s.{quote(name)}" for name in check.carried}
        if check.omissible:
            values[ABSENT] = f"s.{ABSENT}"
        defaults = {
            name: f"CASE WHEN {lacks(inputs, 's.')} THEN {_default(target.columns[name])} END"
            for name, inputs in check.omissible.items()
        }
        given = [c for c in self.conversions if not c.column.generated]
        malformed = {WHOLE_RECORD: MALFORMED} if check.feed else {}
        self.values = values
        return self._converting(row_id, source, values, given, malformed, defaults)

    def completed(self, query: str) -> str:
        check, values = self.check, self.values
        if not values:
            return query
        if check.table.spec.upsert and check.staged:
            query = merged_with_target(self.subject, query, [*values, FAULTS] if self.has_faults else [*values])
        if generated := [c for c in self.conversions if c.column.generated]:
            kept = [*values, *[OWNER, STATE] * check.table.spec.upsert]
            source = f"FROM {bracketed(query)} AS s"
            query = self._converting(f"s.{ROW}", source, {name: f"s.{quote(name)}" for name in kept}, generated, {}, {})
        return query

    def _copied(self, column: Column) -> str:
        assert self.check.source
        if not self.check.staged:
            return f"s.{quote(column.name)}"
        expression = self.check.mapping.get(column.name)
        if expression is None or expression.column is None:
            return _default(column)
        given = self.check.source.columns[expression.column]
        return (
            f"s.{quote(given.name)}"
            if given.collation == column.collation
            else collated(f"s.{quote(given.name)}", column)
        )

    def _converting(
        self,
        row_id: str,
        source: str,
        values: Mapping[str, str],
        conversions: list[Conversion],
        faults: dict[str, str],
        fallbacks: Mapping[str, str],
    ) -> str:
        values, tests, is_wide = dict(values), [], self.subject.is_wide
        for conversion in conversions:
            column, value = conversion.column, conversion.cast
            if conversion.test != ALWAYS:
                tests.append(self._fault(conversion))
                fault = f"ruleroute_fault[{len(tests)}]" if is_wide else f"ruleroute_fault_{len(tests) - 1}"
                faults[column.name] = fault
                if conversion.plain_test or conversion.exact or column.name in self.subject.guarded:
                    value = f"CASE WHEN {fault} IS NULL THEN {conversion.stored} END"
            values[column.name] = collated(value, column)
        for name, fallback in fallbacks.items():
            values[name] = f"coalesce({values[name]}, {fallback})"
        if tests:  # OFFSET keeps each test from being copied to wherever its result is used
            own_id = "" if row_id == f"s.{ROW}" else f"{row_id} AS {ROW}, "
            named = [f"{test} AS ruleroute_fault_{number}" for number, test in enumerate(tests)]
            if is_wide:  # a query has 1,664 columns at most
                named = [f"ARRAY[{', '.join(tests)}] AS ruleroute_fault"]
            tested = f"SELECT {own_id}s.*,\n    " + ",\n    ".join(named) + f"\n{source}\nOFFSET 0"
            row_id, source = f"s.{ROW}", f"FROM {bracketed(tested)} AS s"
        if faults:
            found = f"jsonb_strip_nulls({json_object(list(faults.items()))})"
            earlier = f"s.{FAULTS}" if self.has_faults else "NULL"
            values[FAULTS] = f"CASE WHEN coalesce({', '.join(faults.values())}) IS NULL THEN {earlier}\n        ELSE "
            values[FAULTS] += f"coalesce({earlier}, '{{}}') || " * self.has_faults + f"{found} END"
            self.has_faults = True
        items = [sql if sql == f"s.{quote(name)}" else f"{sql} AS {quote(name)}" for name, sql in values.items()]
        return f"SELECT {row_id} AS {ROW},\n    " + ",\n    ".join(items) + f"\n{source}"

    def _fault(self, conversion: Conversion) -> str:
        """The value's text if it does not convert."""
        column, cases = conversion.column, []
        if column.name in self.subject.guarded:
            name = self.subject[f"converts_{len(self.setup)}"]
            trial = guard(
                name, conversion.inputs, "s", conversion.cast, column.storage, reads_text=not conversion.computed
            )
            self.setup.append(trial.create)
            present = "" if conversion.computed else f"num_nulls({conversion.sql}) = 0 AND "
            if self.is_sieved and not column.generated:
                present = f"{SUSPECT} IS NOT NULL AND {present}"
            cases.append(f"WHEN {present}{trial.call} IS NOT NULL THEN {conversion.shown}")
        elif conversion.plain_test:
            cases.append(f"WHEN NOT ({conversion.plain_test}) THEN {conversion.sql}::text")
        if conversion.exact:
            cases.append(f"WHEN NOT ({conversion.exact}) THEN {conversion.sql}::text")
        return f"CASE {' '.join(cases)} END" if cases else "NULL::text"
