"""Spark as the compiler sees it. pyspark is imported only for a session."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ReadsDdl, ReadsFiles, TracesLineage
from ruleroute.engine.cluster import Cluster, RunsOnClusters
from ruleroute.engine.column_types import ColumnTypes
from ruleroute.engine.dialect import Dialect, KeyPart
from ruleroute.engine.language import Context, Translation
from ruleroute.engine.session import Session
from ruleroute.files import TextFile
from ruleroute.model.conditions import Condition, Exclusion
from ruleroute.model.expression import SqlError
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Column, Schema
from ruleroute.model.typed import Typed
from ruleroute.model.value_types import Family, Type
from ruleroute.sql.emulation.keys import require_equality
from ruleroute.sql.emulation.kinds import kind_of
from ruleroute.sql.emulation.scripts import statements
from ruleroute_spark.language.language import SparkLanguage
from ruleroute_spark.language.lineage import LINEAGE
from ruleroute_spark.language.types import TYPE_PREFIX, has_order, held_as, is_own, own_column
from ruleroute_spark.requirements import require_pyspark
from ruleroute_spark.sql.text import QUOTED

_LOCAL = re.compile(r"local\[(\*|[1-9]\d*)(, ?\d+)?\]|local-cluster\[\d+, ?\d+, ?\d+\]")


class Spark(Dialect, RunsOnClusters, ReadsFiles, ReadsDdl, TracesLineage):
    name = SparkLanguage.name
    title = SparkLanguage.title
    default_schema = "default"
    text_column = own_column("", "STRING")
    number_column = own_column("", "BIGINT")
    url_schemes = ("sc", "spark")
    versions = (4,)
    version = versions[0]
    rereads_translations = False
    lexicon = SparkLanguage()
    lineage = LINEAGE
    _store: Dialect | None = None

    def takes(self, url: str, scheme: str) -> bool:
        return scheme in self.url_schemes or bool(_LOCAL.fullmatch(url))

    def beside(self, store: Dialect) -> Dialect:
        engine = copy(self)
        engine._store = store  # noqa: SLF001 - a copy of itself
        return engine

    def for_rules(self, written_in: Dialect) -> Dialect:
        if self._store is None:
            return self
        engine = copy(self)
        engine.default_schema = self._store.for_rules(written_in).default_schema
        return engine

    def column_for(self, name: str, kind: Type) -> Column:
        if kind.family is Family.UUID or (kind.family is Family.DECIMAL and kind.precision is None):
            return own_column(name, kind.family.name)
        return own_column(name, held_as(kind) or "STRING")

    def can_judge(self, column: Column) -> bool:
        return is_own(column) or held_as(registry.type_of(column)) is not None

    def printed(self, tree: Typed, context: Context) -> Translation:
        from ruleroute_spark.language.printer import SparkPrinter

        return SparkPrinter(context).translation(tree)

    def require_key(self, condition: Condition, parts: Sequence[KeyPart]) -> None:
        if isinstance(condition, Exclusion):
            remedy = "Write it as a window with lag(), or check it on the server."
            raise SqlError(f"on {self.title}, ruleroute cannot run an exclusion rule", remedy=remedy)
        for part in parts:
            require_equality(part, _has_equality, self.title)

    def kind_of(self, column: Column, schema: Schema) -> ValueKind:
        return kind_of(column)

    def column_types(self, schema: Schema) -> ColumnTypes:
        from ruleroute_spark.checks.column_types import SparkTypes

        return SparkTypes()

    def code_page(self, ddl: bytes) -> None:
        """Its scripts name none."""

    def read_ddl(self, files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
        from ruleroute_spark.schema.ddl import read_ddl

        return read_ddl(files, default_schema, found)

    def statements(self, file: TextFile) -> Iterator[tuple[str, int]]:
        return statements(file, QUOTED)

    def connect(self, url: str) -> AbstractContextManager[Session]:
        return self.join(Cluster(self.name, url))

    def join(self, cluster: Cluster) -> AbstractContextManager[Session]:
        require_pyspark()
        from ruleroute_spark.session import join

        return join(cluster, self.default_schema)


def _has_equality(kind: Type) -> bool:
    if kind.name.startswith(TYPE_PREFIX):
        return has_order(kind.name.removeprefix(TYPE_PREFIX))
    return kind.family is Family.UNKNOWN or held_as(kind) is not None
