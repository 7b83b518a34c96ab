"""Knows an input, and each of its rows, again by its content."""

from ruleroute.model.checks import TableCheck
from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.session import Input
from ruleroute_sqlserver.pipeline.helper_columns import (
    FILE,
    IDENTITY,
    RECORD,
    ROW,
    STATE,
)
from ruleroute_sqlserver.pipeline.matching import image_of
from ruleroute_sqlserver.pipeline.scope import Subject
from ruleroute_sqlserver.store.store import SqlServerStore
from ruleroute_sqlserver.text import BY_CODE_POINT, literal, quote
from ruleroute_sqlserver.values import as_text, concatenated, hashed, json_string


def _content_hash(subject: Subject) -> str:
    """Of the source's row `s`. A file's own text stays the same when it is read again with other options."""
    check, parts = subject.check, ["N''"]
    if check.feed:
        return hashed(f"s.{RECORD}")
    assert check.source
    for name in check.content:  # one that is NULL or missing leaves no trace
        parts.append(f"{literal(f'{name}=')} + {json_string(as_text(f's.{quote(name)}', check.source.columns[name]))}")
    return hashed(concatenated(parts))


def _input_name(subject: Subject) -> str:
    check, name = subject.check, f"s.{FILE}"
    if check.source and not isinstance(check.feed, FileFeed):
        batches = (as_text(f"s.{quote(column)}", check.source.columns[column]) for column in check.batch_columns)
        name = concatenated([literal(str(check.table.source)), *(f"N' batch ' + {batch}" for batch in batches)])
    return f"CAST({name} AS nvarchar(4000)) {BY_CODE_POINT}"


def identity(subject: Subject) -> str:
    """What the source's row `s` shares with its twins. Without a key, two inputs can each have an equal row."""
    if isinstance(subject.check.feed, ReplayFeed):
        return f"s.{IDENTITY} {BY_CODE_POINT}"
    own = f"CAST(CAST(CAST({_content_hash(subject)} AS binary(16)) AS uniqueidentifier) AS varchar(36))"
    if fresh := [given for given in subject.inputs if given.name not in subject.appended]:
        digests = " ".join(f"WHEN {literal(given.name)} THEN '{given.digest} '" for given in fresh)
        own = f"CASE {_input_name(subject)} {digests} END + {own}"
    elif subject.inputs:
        own = "CAST(NULL AS varchar(1))"
    return f"({own}) {BY_CODE_POINT}"


def note_inputs(store: SqlServerStore, subject: Subject, *, appending: bool) -> None:
    """Sets the subject's inputs, and fills `seen` with those rows of known ones that are not still in quarantine."""
    number = f"CAST(CAST(CAST({_content_hash(subject)} AS binary(8)) AS bigint) AS decimal(38, 0))"
    rows = f"SELECT {_input_name(subject)} AS name, {number} AS number FROM {subject.origin} AS s"
    sums = store.connection.execute(
        f"SELECT name, COUNT_BIG(*), SUM(number) FROM ({rows}) AS r GROUP BY name ORDER BY name"
    )
    digests = {name: f"{count}:{int(total)}" for name, count, total in sums}
    if _is_known_where_rows_go(subject.check):
        subject.was_empty = not store.connection.execute(f"SELECT TOP (1) 1 FROM {subject.target} AS t")
    loaded_by = {} if subject.was_empty else store.loaded_inputs(subject.check.name)
    if appending:
        subject.appended, loaded_by = {name for name, digest in digests.items() if digest in loaded_by}, {}
    subject.inputs = [Input(name, digest, loaded_by.get(digest)) for name, digest in digests.items()]
    if not subject.repeats_input:
        return
    names = ", ".join(literal(given.name) for given in subject.inputs if given.loaded_by)
    own = f"SELECT s.{ROW}, {identity(subject)} AS own FROM {subject.origin} AS s"
    waiting = (
        f"SELECT 1 FROM {store.schema}.quarantine WHERE {store.open_rows([subject.check.name])} AND [identity] = r.own"
    )
    store.connection.execute(f"CREATE TABLE {subject['seen']} ({ROW} bigint NOT NULL PRIMARY KEY)")
    store.connection.execute(
        f"INSERT INTO {subject['seen']} SELECT {ROW}\n"
        f"FROM ({own} WHERE {_input_name(subject)} IN ({names})) AS r\nWHERE NOT EXISTS ({waiting})"
    )


def _is_known_where_rows_go(check: TableCheck) -> bool:
    return check.target is not None and (check.target.kind != "view" or check.target.base is not None)


def gone_count(subject: Subject) -> str | None:
    """The seen rows that the target no longer has. What a default, a `from` or a trigger gives cannot be looked for."""
    check = subject.check
    if not (subject.repeats_input and check.target and _is_known_where_rows_go(check)):
        return None
    unsure = {*check.omissible, *(name for trigger in check.target.triggers for name in trigger.sets)}
    given = [name for name, value in check.mapping.items() if value.column and name not in unsure]
    standing = f"SELECT {image_of(check, given, 't')} AS image FROM {subject.target} AS t"
    seen = f"SELECT {image_of(check, given, 'r')} AS image FROM {subject['rows']} AS r WHERE r.{STATE} = 'seen'"
    stands = f"EXISTS (SELECT 1 FROM ({standing}) AS t WHERE t.image = r.image)"
    return f"SELECT COUNT_BIG(*) FROM ({seen}) AS r\nWHERE NOT {stands}"
