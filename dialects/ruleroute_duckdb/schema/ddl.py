"""Reads DuckDB's DDL by running it in an empty database that can reach no file."""

import re
from collections.abc import Sequence
from dataclasses import replace

import duckdb

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute.model.schema import Schema
from ruleroute.sql.emulation.scripts import statements
from ruleroute_duckdb.connection import Connection, describe
from ruleroute_duckdb.schema.catalog import read_catalog
from ruleroute_duckdb.sql.text import QUOTED, quote

_DEFINES = re.compile(r"(\s|--[^\n]*|/\*.*?\*/)*(CREATE|ALTER|DROP)\b", re.I | re.S)


def read_ddl(files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
    with Connection() as connection:
        connection.rows(f"CREATE SCHEMA IF NOT EXISTS {quote(default_schema)}; USE memory.{quote(default_schema)}")
        connection.rows("SET enable_external_access = false")
        for file in files:
            for sql, offset in statements(file, QUOTED):
                try:
                    if _DEFINES.match(sql):
                        connection.rows(sql)
                except duckdb.Error as error:
                    found.error(describe(error), file.place(offset), "Write it as DuckDB would take it.")
        return replace(read_catalog(connection, lambda name: True), origin="ddl")
