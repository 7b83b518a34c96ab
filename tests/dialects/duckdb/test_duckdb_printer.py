"""What DuckDB's printer takes flags the same rows as PostgreSQL, and the rest is refused by name."""

from types import SimpleNamespace

import duckdb
import pytest

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine import registry
from ruleroute.engine.binding import Binder
from ruleroute.engine.language import Context
from ruleroute.files import TextFile
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.sql.expressions.translation import translate
from ruleroute_duckdb.language.printer import DuckDbPrinter

TABLE = """CREATE TABLE t (id int, a int, b smallint, price numeric(18,2), ratio float8, name text, code char(3),
    ok boolean, day date, seen timestamp)"""
ROWS = """INSERT INTO t VALUES
    (1, -7, 2, -2.5, 0.1, 'ab', 'ab', true, '2020-01-31', '2020-01-31 00:00'),
    (2, 1, 32767, 9999999999999999.99, 'NaN', 'ab ', 'x', false, '2020-01-31', '2020-01-31 23:30'),
    (3, 0, 0, 0.1, 1, 'é😀', NULL, NULL, '2019-12-31', NULL),
    (4, NULL, 1, NULL, -1, '', '', true, NULL, '2020-03-01'),
    (5, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
PREDICATES = [
    *("a > 0 AND NOT ok OR b = 0", "(a > 0) = ok", "ok IS NOT TRUE", "(a < b) IS UNKNOWN", "code IS NULL"),
    *("a IN (1, b, NULL)", "a NOT IN (0, 0.5)", "a BETWEEN SYMMETRIC b AND price", "a IS DISTINCT FROM b"),
    *("a / 2 = -3", "a % 2 = -1", "b + 1 > 32767", "price * price > 1e6", "price * 3 - 0.3 = 0", "abs(-price) = 2.5"),
    *("CASE b WHEN 0 THEN price ELSE a END > 0", "coalesce(a, price, 0.5) < 1", "nullif(a, 1) IS NULL"),
    *("name = 'ab'", "length(name) = 2", "name || 'x' <> ALL (ARRAY['abx', 'x'])", "ratio BETWEEN 0.1 AND 1"),
    *("day < seen", "seen::date = day", "day >= '20200131'", "ok::int + a = 1"),
    *("day BETWEEN '2020-01-31 10:00' AND seen", "day BETWEEN SYMMETRIC seen AND '2020-01-31 10:00'"),
    *("day IN ('2020-01-31 10:00', seen)", "day NOT IN ('2020-01-31 10:00', '2019-12-31 10:00', seen)"),
    *("'2020-01-31 10:00' IN (day, seen)", "'2020-01-31 10:00' BETWEEN seen AND day"),
    *("day IN ('2019-12-31 10:00', '2020-01-31'::timestamp)", "day = ANY (ARRAY['2020-01-31 10:00', seen])"),
]
DUCKDB = SimpleNamespace(title="DuckDB", printed=lambda tree, context: DuckDbPrinter(context).translation(tree))


def for_duckdb(predicate):
    postgres = registry.named("postgres")
    schema = postgres.read_ddl([TextFile("t.sql", TABLE)], "public", Diagnostics())
    columns = schema.tables[TableName("public", "t")].columns
    binder = Binder("t", {name: column.type for name, column in columns.items()}, schema, "public")
    tree = binder.bind(postgres.language.parse(predicate).tree)
    context = Context("t", is_condition=True, is_filter=False, version=0)
    return translate(tree, columns, schema, postgres, DUCKDB, context).sql


def test_each_row_gets_the_verdict_that_postgres_gives(db):
    with duckdb.connect() as embedded:
        for statement in (TABLE, ROWS):
            db.run(statement)
            embedded.execute(statement)
        for predicate in PREDICATES:
            verdicts = embedded.execute(f"SELECT {for_duckdb(predicate)} FROM t ORDER BY id").fetchall()
            assert verdicts == db.rows(f"SELECT {predicate} FROM t ORDER BY id"), predicate


@pytest.mark.parametrize(
    ("predicate", "construct"),
    [
        ("a / b > 1", "the operator /"),
        ("price / 3 > 1", "the operator /"),
        ("price * price * price > 0", "more than 38 digits"),
        ("name < 'b'", "the order of text"),
        ("code = 'ab'", "ignores trailing blanks"),
        ("name::int > 0", "the conversion of the column name"),
        ("upper(name) = 'SS'", r"the function upper\(\)"),
    ],
)
def test_what_duckdb_would_judge_differently_is_refused(predicate, construct):
    with pytest.raises(SqlError, match=f"{construct}.* has no faithful translation for DuckDB"):
        for_duckdb(predicate)
