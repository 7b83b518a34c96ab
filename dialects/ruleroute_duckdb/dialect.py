"""DuckDB as the compiler sees it. The driver is imported only for a connection."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from pathlib import Path
from urllib.parse import urlencode

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded, ReadsDdl, ReadsFiles, TracesLineage
from ruleroute.engine.column_types import ColumnTypes
from ruleroute.engine.dialect import Dialect, KeyPart
from ruleroute.engine.language import Context, Translation
from ruleroute.engine.session import Session
from ruleroute.files import TextFile
from ruleroute.model.conditions import Condition
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Column, Schema
from ruleroute.model.typed import Typed
from ruleroute.model.value_types import Container, Family, Type
from ruleroute.sql.emulation.kinds import kind_of
from ruleroute.sql.emulation.scripts import statements
from ruleroute_duckdb.language import keys
from ruleroute_duckdb.language.language import DuckDbLanguage
from ruleroute_duckdb.language.lineage import LINEAGE
from ruleroute_duckdb.language.types import held_as, is_own, own_column
from ruleroute_duckdb.sql.text import QUOTED

_NO_DATABASE = "duckdb://?"


class DuckDb(Dialect, Embedded, ReadsFiles, ReadsDdl, TracesLineage):
    name = "duckdb"
    title = DuckDbLanguage.title
    default_schema = "main"
    text_column = own_column("", "VARCHAR")
    number_column = own_column("", "BIGINT")
    url_schemes = ("duckdb",)
    versions = (2,)
    version = versions[0]
    rereads_translations = False
    lexicon = DuckDbLanguage()
    lineage = LINEAGE
    has_database = True

    def url(self, store: Path | None) -> str:
        return _NO_DATABASE + urlencode({"store": store} if store else {}, errors="surrogateescape")

    def with_memory_limit(self, url: str, size: str) -> str:
        return f"{url}{'&' if '?' in url else '?'}{urlencode({'memory_limit': size})}"

    def at(self, url: str) -> Dialect:
        if not url.startswith(_NO_DATABASE):
            return self
        engine = copy(self)
        engine.has_database = False
        return engine

    def for_rules(self, written_in: Dialect) -> Dialect:
        if self.has_database:
            return self
        engine = copy(self)
        engine.default_schema = written_in.default_schema
        return engine

    def column_for(self, name: str, kind: Type) -> Column:
        if kind.container is Container.JSON:
            return own_column(name, "JSON")
        is_unsized = kind.family is Family.DECIMAL and kind.precision is None
        return own_column(name, "DECIMAL" if is_unsized else held_as(kind) or "VARCHAR")

    def can_judge(self, column: Column) -> bool:
        return is_own(column) or held_as(registry.type_of(column)) is not None

    def printed(self, tree: Typed, context: Context) -> Translation:
        from ruleroute_duckdb.language.printer import DuckDbPrinter

        return DuckDbPrinter(context).translation(tree)

    def require_key(self, condition: Condition, parts: Sequence[KeyPart]) -> None:
        keys.require_key(condition, parts)

    def kind_of(self, column: Column, schema: Schema) -> ValueKind:
        return kind_of(column)

    def column_types(self, schema: Schema) -> ColumnTypes:
        from ruleroute_duckdb.checks.column_types import DuckDbTypes

        return DuckDbTypes()

    def code_page(self, ddl: bytes) -> None:
        """Its scripts name none."""

    def read_ddl(self, files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
        from ruleroute_duckdb.schema import ddl

        return ddl.read_ddl(files, default_schema, found)

    def statements(self, file: TextFile) -> Iterator[tuple[str, int]]:
        return statements(file, QUOTED)

    def connect(self, url: str) -> AbstractContextManager[Session]:
        from ruleroute_duckdb.session import connect

        return connect(url)
