"""Reads the tables and views of the session's current catalog."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pyspark.sql import SparkSession

from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Table
from ruleroute_spark.errors import OF_SQL
from ruleroute_spark.schema.columns import table_column
from ruleroute_spark.sql.text import quote

_DEFAULT = "default"


@dataclass
class Catalog:
    spark: SparkSession
    # What the rules call the schema of a bare name, such as `public`.
    default_schema: str
    _read: dict[TableName, Table] = field(default_factory=dict)

    @cached_property
    def _schemas(self) -> dict[str, str]:
        """By each database, the rules' name for it. Their default schema is Spark's, unless it has one of that name."""
        databases = [name.strip("`") for (name,) in self.spark.sql("SHOW DATABASES").collect()]
        aliases = {} if self.default_schema in databases else {_DEFAULT: self.default_schema}
        return {database: aliases.get(database, database) for database in databases}

    @cached_property
    def _names(self) -> dict[TableName, str]:
        names = {}
        for database, schema in self._schemas.items():
            for _, table, is_temporary, *_ in self.spark.sql(f"SHOW TABLES IN {quote(database)}").collect():
                if not is_temporary:
                    names[TableName(schema, table)] = f"{quote(database)}.{quote(table)}"
        return names

    def read(self, wanted: Callable[[TableName], bool]) -> Schema:
        names = list(filter(wanted, self._names))
        for name in {*names} - self._read.keys():
            columns = map(table_column, self.spark.table(self._names[name]).schema)
            kind: Literal["view", "table"] = "view" if self._is_view(name) else "table"
            self._read[name] = Table(name, {column.name: column for column in columns}, kind=kind)
        return Schema({name: self._read[name] for name in names}, frozenset(self._names), origin="database")

    def among(self, schema: Schema) -> dict[TableName, str]:
        """What Spark calls those of the tables that are its own, as opposed to namesakes that DDL describes."""
        return {name: self._names[name] for name, table in schema.tables.items() if table is self._read.get(name)}

    def _is_view(self, name: TableName) -> bool:
        return name in self._names and self.spark.catalog.getTable(self._names[name]).tableType == "VIEW"

    def views(self, among: Collection[TableName]) -> dict[TableName, str | None]:
        return {name: self._definition(name) for name in among if self._is_view(name)}

    def _definition(self, view: TableName) -> str | None:
        """With the rules' names for the tables, or their marks would not be found."""
        try:
            sql: str = self.spark.sql(f"SHOW CREATE TABLE {self._names[view]}").collect()[0][0]
        except OF_SQL:
            return None
        sql = re.sub(rf"(?i)(?<![\w.])`?{re.escape(self.spark.catalog.currentCatalog())}`?\.", "", sql)
        return re.sub(rf"(?i)(?<![\w.])`?{_DEFAULT}`?\.", f"{self._schemas.get(_DEFAULT, _DEFAULT)}.", sql)
