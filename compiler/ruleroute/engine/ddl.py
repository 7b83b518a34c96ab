"""Opens DDL files and folders of migrations for a dialect's reader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostic, Diagnostics, InputError, Place
from ruleroute.engine.capabilities import ReadsDdl
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile, expand, read_text
from ruleroute.model.schema import Schema

MAX_BYTES = 256 << 20

# How migration tools mark what undoes a migration: as a file of its own, or as the rest of the file.
_UNDO_FILE = re.compile(r"(.*[._-])?(down|undo|rollback)\.sql|U[\d._]+__.*")
_UNDO_SECTION = re.compile(
    r"^--\s*(\+goose\s+down|migrate:down|\+migrate\s+down|//@undo|-- create above / drop below)\b", re.I | re.M
)
_GO_ON = "To go on without what is not understood, add --keep-going."


@dataclass(frozen=True)
class Ddl:
    paths: Sequence[Path] = ()
    # The DDL's engine, where that is not the one that the rules are for.
    dialect: str | None = None
    encoding: str | None = None
    keep_going: bool = False


def read_schema(ddl: Ddl, reader: Dialect, default_schema: str, found: Diagnostics) -> Schema:
    """Raises InputError for statements that are not understood, unless told to keep going."""
    files = [open_sql(file, ddl.encoding, reader) for path in ddl.paths for file in _migrations(path, found)]
    if not files:
        return Schema()
    unread = Diagnostics()
    schema = ReadsDdl.of(reader).read_ddl(files, default_schema, unread)
    report_unread(unread, found, keep_going=ddl.keep_going)
    return schema


def report_unread(unread: Diagnostics, found: Diagnostics, *, keep_going: bool) -> None:
    try:
        unread.raise_errors()
    except InputError as error:
        if not keep_going:
            raise InputError(*(replace(d, remedy=f"{d.remedy} {_GO_ON}".strip()) for d in error.diagnostics)) from None
    found.add(*unread.demoted())


def _migrations(path: Path, found: Diagnostics) -> list[Path]:
    files = expand(path, (".sql",))
    undoing = [file for file in files if path.is_dir() and _UNDO_FILE.fullmatch(file.name)]
    if undoing:
        message = f"files that undo a migration are not read: {undoing[0].name}"
        if len(undoing) > 1:
            message += ", ..."
        found.add(Diagnostic(message, Place(str(path)), is_error=False))
    return [file for file in files if file not in undoing]


def open_sql(path: Path, encoding: str | None, reader: Dialect) -> TextFile:
    file = read_text(
        path, MAX_BYTES, lambda data: ReadsDdl.of(reader).code_page(data) if encoding is None else encoding
    )
    undo = _UNDO_SECTION.search(file.text)
    return replace(file, text=file.text[: undo.start()]) if undo else file
