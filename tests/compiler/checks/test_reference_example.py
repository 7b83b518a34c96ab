"""Five rules, seven rows: the example that the demo tells."""

import json

import pytest

import ruleroute
from ruleroute_postgres.demo import RULES, SETUP

COUNTERS = "SELECT sys_error, sys_warning, sys_info FROM staging.customer ORDER BY customer_id"
PROMOTED = RULES.replace("severity: W", "severity: E", 1)
SIXTEEN = "INSERT INTO core.customer (customer_id, country_code, age) VALUES (8, 'FR', 16)"


@pytest.fixture(autouse=True)
def example(db, work):
    db.run(SETUP)
    work.write("ruleroute.yml", RULES)


def test_eleven_findings_and_their_counters(db, work):
    done = work.cli("check", "--db", db.url, "--format", "json")
    (table,) = json.loads(done.stdout)["tables"]
    assert done.exit_code == 1
    assert (table["table"], table["blocked"]) == ("core.customer", False)
    assert table["rows"] == {"input": 7, "passed": 3, "rejected": 4}
    assert [(rule["severity"], rule["findings"]) for rule in table["rules"]] == [
        ("E", 4),
        ("E", 2),
        ("W", 2),
        ("W", 1),
        ("I", 2),
    ]
    assert db.rows(COUNTERS) == [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (2, 0, 0), (1, 1, 0), (2, 1, 1)]
    assert db.findings("customer_id") == {
        "country_code_not_null": [2, 5, 6, 7],
        "age_not_null": [5, 7],
        "adult": [3, 6],
        "has_email": [7],
        "has_phone": [4, 7],
    }
    assert db.column("SELECT count(*) FROM core.customer") == [0]


def test_the_target_gets_two_not_nulls_and_rows_1_3_and_4(db, work):
    work.roll_out(db)
    done = work.cli("load", "--db", db.url, "--format", "json")
    assert done.exit_code == 0
    assert json.loads(done.stdout)["tables"][0]["rows"] == {
        **{"input": 7, "passed": 3, "rejected": 4, "inserted": 3},
        **{"updated": 0, "unchanged": 0, "repeated": 0, "stale": 0, "held": 0, "missing": 0, "skipped": 0},
    }
    assert db.column("SELECT customer_id FROM core.customer ORDER BY 1") == [1, 3, 4]
    assert db.not_null("core.customer") == {"customer_id", "country_code", "age"}
    assert list(db.constraints("core.customer")) == ["customer_pkey"]


def test_promotion_and_demotion(db, work):
    work.roll_out(db, "v1")
    ruleroute.load(db=db.url)
    before = db.dump()

    work.write("ruleroute.yml", PROMOTED)
    (table,) = ruleroute.check(db=db.url).tables
    assert sum(rule.findings for rule in table.rules) == 11
    assert db.column("SELECT customer_id FROM staging.customer WHERE sys_error = 0 ORDER BY 1") == [1, 4]

    ruleroute.compile(out="v2")
    db.script("v2/constraints.sql")
    assert db.constraints("core.customer")["ck_customer_adult"] == "CHECK ((NOT (age < 18))) NOT VALID"
    assert db.refuses(SIXTEEN)
    assert "is violated by some row" in db.psql("-f", "v2/validate.sql").stderr
    db.run("DELETE FROM core.customer WHERE customer_id = 3")
    db.script("v2/validate.sql")
    assert db.constraints("core.customer")["ck_customer_adult"] == "CHECK ((NOT (age < 18)))"

    db.script("v2/rollback.sql")
    assert not db.refuses(SIXTEEN)
    assert db.dump() == before
