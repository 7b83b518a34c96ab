"""The rows that the strategy makes are inserted into a real table."""

import psycopg
import pytest
from hypothesis import find, given, settings

import ruleroute
from ruleroute.testing import rows

DDL = """CREATE TYPE size AS ENUM ('s', 'm', 'l'); CREATE DOMAIN percent AS int CHECK (VALUE BETWEEN 0 AND 100);
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, a percent NOT NULL, b int NOT NULL,
    twice int GENERATED ALWAYS AS (a * 2) STORED,
    code varchar(12) NOT NULL, mail text, price numeric(6,2) CHECK (price <> 13),
    starts date NOT NULL, ends date, e size,
    uid uuid NOT NULL, doc jsonb NOT NULL, at timestamptz, ratio real, flag char(2), wait interval, spot polygon)"""
RULES = {
    "sum": "a + b = 100",
    "coded": r"code ~ '^[A-Z]{3}-\d{4,6}$'",
    "mailed": "mail LIKE '%_@_%.org' AND mail = lower(mail)",
    "priced": "price BETWEEN 10 AND 20",
    "short": "ends - starts BETWEEN 1 AND 14",
    "sized": "e > 's' OR twice < 10",
}


@pytest.fixture
def rules(work):
    work.rules(*({"name": name, "check": test} for name, test in RULES.items()), {"check": "a < 0", "severity": "W"})
    return work.write("schema.sql", DDL)


def drawn(strategy, count):
    found = []
    settings(max_examples=count)(given(strategy)(lambda row: found.append(row)))()
    return found


@pytest.mark.any_version
def test_rows_pass_every_rule_or_break_just_the_one(db, rules):
    db.run(DDL)

    def broken(row):
        insert = f"INSERT INTO t ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))})"
        verdicts = db.connection.execute(
            f"{insert} RETURNING {', '.join(RULES.values()).replace('%', '%%')}", [*row.values()]
        )
        return [name for name, verdict in zip(RULES, verdicts.fetchone(), strict=True) if verdict is False]

    valid = drawn(rows("ruleroute.yml", "t", db=db.url), settings().max_examples)
    assert [broken(row) for row in valid] == [[]] * settings().max_examples
    assert min(len({row[name] for row in valid}) for name in ("a", "code", "mail", "price", "ends")) > 2
    assert any(row["ends"] is None for row in valid)
    for name in RULES:
        assert [broken(row) for row in drawn(rows("ruleroute.yml", "t", ddl=rules, breaking=name), 3)] == [[name]] * 3
    with pytest.raises(psycopg.errors.CheckViolation, match="t_price_check"):
        broken(drawn(rows("ruleroute.yml", "t", ddl=rules, breaking="t_price_check"), 1)[0])
    assert db.rows("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()") == [(1,)]


def test_a_failing_row_shrinks(work):
    work.rules({"check": "a + b = 100"}, {"not_null": ["a", "b"]}, columns={name: {"type": "int"} for name in "ab"})
    assert find(rows("ruleroute.yml", "t"), lambda row: row["a"] > 1000) == {"a": 1001, "b": -901}


@pytest.mark.any_version
def test_rows_on_the_clock_last_and_find_a_partition(db, work):
    db.run("CREATE TABLE t (at timestamptz NOT NULL, n int NOT NULL) PARTITION BY RANGE (n)")
    db.run("CREATE TABLE part PARTITION OF t FOR VALUES FROM (7000) TO (8000)")
    work.rules({"check": "at > now() - interval '1 hour' AND at <= now()"})
    for row in drawn(rows("ruleroute.yml", "t", db=db.url), 12):
        db.connection.execute("INSERT INTO t VALUES (%(at)s, %(n)s)", row)
    assert db.rows("SELECT count(*) FROM t WHERE at BETWEEN now() - interval '55 minutes' AND now()") == [(12,)]


@pytest.mark.parametrize(
    ("tests", "breaking"),
    [
        (["a > 5", "a < 3", "a IS NOT NULL"], None),
        (["a > 5", "a > 3"], "r1"),
        (["initcap(s) = s AND s IS NOT NULL"], None),
        (["a > 5"], "r2"),
        (["a > (SELECT max(a) FROM t)"], "r0"),
    ],
)
def test_what_cannot_be_made_is_refused_at_once(wording, tests, breaking):
    written = {"tables": {"t": {"rules": [{"name": f"r{at}", "check": test} for at, test in enumerate(tests)]}}}
    with pytest.raises(ruleroute.InputError) as caught:
        rows(written, "t", breaking=breaking)
    wording(caught.value)
