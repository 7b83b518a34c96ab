"""DuckDB as the compiler sees it: the core of an engine, and none of the capabilities."""

from contextlib import AbstractContextManager

from ruleroute.engine.column_types import ColumnTypes
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Context, Translation
from ruleroute.engine.session import Session
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Column, Schema
from ruleroute.model.typed import Typed
from ruleroute.model.value_types import Family
from ruleroute_duckdb.checks.column_types import DuckDbTypes
from ruleroute_duckdb.language.lexicon import DuckDbLexicon
from ruleroute_duckdb.language.printer import DuckDbPrinter

_KINDS = {
    Family.INTEGER: ValueKind.INTEGER,
    Family.DECIMAL: ValueKind.NUMBER,
    Family.FLOAT: ValueKind.NUMBER,
    Family.TEXT: ValueKind.TEXT,
    Family.DATE: ValueKind.DATE,
    Family.TIMESTAMP: ValueKind.DATE,
}


class DuckDb(Dialect):
    name = "duckdb"
    title = DuckDbLexicon.title
    default_schema = "main"
    url_schemes = ("duckdb",)
    versions = (1,)
    version = versions[0]
    lexicon = DuckDbLexicon()

    def printed(self, tree: Typed, context: Context) -> Translation:
        return DuckDbPrinter(context).translation(tree)

    def kind_of(self, column: Column, schema: Schema) -> ValueKind:
        return _KINDS.get(self.lexicon.column_type(column).family, ValueKind.OTHER)

    def column_types(self, schema: Schema) -> ColumnTypes:
        return DuckDbTypes()

    def connect(self, url: str) -> AbstractContextManager[Session]:
        from ruleroute_duckdb.session import connect  # the driver is slow to import

        return connect(url)
