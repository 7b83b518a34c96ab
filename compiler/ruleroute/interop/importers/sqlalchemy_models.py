"""SQLAlchemy models. They are imported as Python code, and their constraints are read from the DDL that they give."""

import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import MetaData, create_mock_engine
from sqlalchemy.exc import SQLAlchemyError

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.engine.capabilities import ReadsDdl
from ruleroute.files import TextFile
from ruleroute.interop.importers.draft import Draft, Test
from ruleroute.rules.derive.entries import Describer
from ruleroute.rules.derive.routes import pin_routes


def read_models(draft: Draft, reference: str) -> None:
    dialect = draft.dialect
    place = Place(reference)
    unread = Diagnostics()
    statements: list[str] = []

    def note(statement: Any, *_: object, **__: object) -> None:
        statements.append(str(statement.compile(dialect=engine.dialect, **placing)))

    # With another style of parameters, each % in a CHECK would be doubled.
    engine = create_mock_engine(f"{dialect.url_schemes[0]}://", note, paramstyle="named")
    metadata = _metadata(reference)
    placing: dict[str, Any] = {}
    if draft.schema and not all(table.schema for table in metadata.tables.values()):
        placing = {"schema_translate_map": {None: draft.default_schema()}, "render_schema_translate": True}
    try:
        metadata.create_all(engine, checkfirst=False)
    except SQLAlchemyError as error:
        raise refusal(f"the models give no DDL for {dialect.title}: {error}", place, "Check --dialect.") from None
    ddl = TextFile(reference, ";\n".join(statements))
    schema = ReadsDdl.of(dialect).read_ddl([ddl], dialect.default_schema, unread)
    entries = {name: Describer(schema, dialect.language).entries(table) for name, table in schema.tables.items()}
    pin_routes(entries, schema, dialect, unread)
    for name, listed in entries.items():
        for entry in listed:
            label = f"{entry.constraint or next(iter(entry.settings))} on {name}"
            draft.tests.append(Test(place, label, [], name, [entry.settings], notes=entry.warnings))
    for problem in unread.demoted():
        written = problem.place.excerpt()[:1] if problem.place else []
        draft.tests.append(Test(place, "a statement of the DDL", written, reason=problem.message))


def _metadata(reference: str) -> MetaData:
    (module, _, attribute) = reference.partition(":")
    place = Place(reference)
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    try:
        found = reduce(getattr, attribute.split("."), import_module(module))
    except (Exception, SystemExit) as error:
        remedy = "Run this in the folder, and the environment, in which that module can be imported."
        raise refusal(f"cannot import it: {type(error).__name__}: {error}", place, remedy) from None
    finally:
        sys.path.remove(folder)
    metadata = getattr(found, "metadata", found)
    if not (isinstance(metadata, MetaData) and metadata.tables):
        raise refusal("this has no tables", place, "Name the declarative base, in a module that imports all models.")
    return metadata
