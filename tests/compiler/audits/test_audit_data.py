"""What an audit finds in the rows, and what it takes for chance."""

import pytest

import ruleroute
from support import wait_for

pytestmark = pytest.mark.any_version

ORDERS = """
CREATE TABLE buyer AS SELECT g AS id, md5(g::text)::uuid AS token FROM generate_series(1, 500) g;
CREATE TABLE sale AS
SELECT g AS id, 1 + abs(hashint4(g)) % 500 AS buyer_id, 'S' || g AS code,
    (ARRAY['new', 'paid', 'sent'])[1 + g % 3] AS status,
    (g % 90)::numeric(8, 2) AS amount, date '2020-01-01' + g % 400 AS start_date,
    date '2020-01-01' + g % 400 + g % 7 AS end_date, nullif(g % 5, 0) AS stars, g % 11 - 5 AS fee
FROM generate_series(1, {rows}) g;
ANALYZE"""


def audited(db, table="sale", **options):
    audit = ruleroute.audit(db=db.url, data=True, **options)
    return [f for f in audit.findings if f.table == f"public.{table}" and f.confidence != "low"]


def brief(findings):
    return {(f.code, f.kind, ",".join(f.columns)) for f in findings}


@pytest.mark.parametrize("rows", [2000, 30_000], ids=["whole", "sampled"])
def test_what_holds_is_proposed_and_the_server_accepts_it(db, work, rows):
    db.run(ORDERS.format(rows=rows))
    before = db.dump()
    findings = audited(db)
    assert db.dump() == before
    assert brief(findings) == {
        ("no-primary-key", "primary_key", "id"),
        ("missing-foreign-key", "foreign_key", "buyer_id"),
        ("always-unique", "unique", "code"),
        ("small-value-set", "check", "status"),
        ("never-negative", "check", "amount"),
        ("ordered-dates", "check", "start_date,end_date"),
        *(("never-null", "not_null", c) for c in "buyer_id code status amount start_date end_date fee".split()),
    }
    db.script(work.write("fix.sql", "\n".join(f.fix.sql for f in (*audited(db, "buyer"), *findings))))
    assert audited(db) == []


@pytest.mark.parametrize(
    ("change", "kind", "columns"),
    [
        ("buyer_id = 9999", "foreign_key", "buyer_id"),
        ("code = NULL", "not_null", "code"),
        ("status = 'piad'", "check", "status"),
        ("amount = -1", "check", "amount"),
        ("end_date = start_date - 1", "check", "start_date,end_date"),
        ("code = 'same'", "unique", "code"),
    ],
)
def test_a_near_miss_shows_its_rows_wherever_the_sample_falls(db, change, kind, columns):
    db.run(ORDERS.format(rows=25_000))
    db.run(f"UPDATE sale SET {change} WHERE id IN (17, 24999)")
    findings = audited(db)
    (miss,) = (finding for finding in findings if finding.code == "near-miss")
    assert (miss is findings[0], miss.kind, ",".join(miss.columns)) == (True, kind, columns)
    assert [row["id"] for row in miss.examples] == ["17", "24999"]
    assert (miss.violations, sorted(db.column(miss.violations_sql))) == (1 if kind == "unique" else 2, [17, 24999])
    assert [f for f in findings if (f.kind, f.columns) == (miss.kind, miss.columns)] == [miss]


def test_a_key_with_a_duplicate_is_still_the_key(db):
    db.run(ORDERS.format(rows=2000))
    db.run("INSERT INTO buyer VALUES (7, gen_random_uuid())")
    assert {("near-miss", "primary_key", "id"), ("no-primary-key", "primary_key", "id")} <= brief(audited(db, "buyer"))
    assert ("missing-foreign-key", "foreign_key", "buyer_id") in brief(audited(db))


def test_few_rows_are_weak_evidence(db):
    db.run(ORDERS.format(rows=40))
    assert {finding.code for finding in audited(db)} == {"no-primary-key", "missing-foreign-key"}


def test_small_integers_are_contained_in_everything_but_sparse_ones_are_not(db):
    db.run("""
        CREATE TABLE a AS SELECT g AS id FROM generate_series(1, 50) g;
        CREATE TABLE b AS SELECT g * 37 + 1000 AS id FROM generate_series(1, 300) g;
        CREATE TABLE c AS SELECT md5(g::text)::uuid AS id FROM generate_series(1, 300) g;
        CREATE TABLE t AS SELECT g AS id, 1 + g % 5 AS stars, 1 + g % 50 AS floor, 1 + g % 9 AS batch_id,
            (1 + g % 200) * 37 + 1000 AS x, md5((1 + g % 99)::text)::uuid AS y FROM generate_series(1, 2000) g""")
    assert [(f.columns, f.references) for f in audited(db, "t") if f.references] == [
        (("x",), "public.b"),
        (("y",), "public.c"),
    ]


def test_rows_overrule_a_name(db, wording):
    db.run(
        "CREATE TABLE p AS SELECT 1 AS id; CREATE TABLE t AS SELECT g AS id, g + 5 AS p_id "
        "FROM generate_series(1, 99) g"
    )
    (finding,) = ruleroute.audit(db=db.url, data=True, codes=["missing-foreign-key", "near-miss"]).findings
    assert finding.confidence == "low"
    wording(finding.evidence)


def test_pairs(db):
    db.run("""
        CREATE TABLE link AS SELECT a AS left_id, b AS right_id FROM generate_series(1, 30) a, generate_series(1, 30) b;
        CREATE TABLE t AS SELECT g AS id, g % 40 AS shop_id, 'c' || g / 40 AS code, hashint4(g) % 9999 AS x_id
        FROM generate_series(1, 1600) g""")
    assert ("no-primary-key", "primary_key", "left_id,right_id") in brief(audited(db, "link"))
    assert {f.columns for f in audited(db, "t") if f.kind == "unique"} == {("shop_id", "code")}


def test_any_type_and_any_name(db, work):
    db.run("""
        CREATE TYPE pair AS (a int, b int); CREATE TYPE mood AS ENUM ('a', 'b'); CREATE DOMAIN doc AS json;
        CREATE TABLE "we{i}rd %s" AS SELECT g AS "Id", '{}'::doc AS j, point(1, 1) AS "select", ROW(1, NULL)::pair AS r,
            'a'::mood AS m, 1::money AS price, ARRAY[1] AS l, 'NaN'::float AS "to{0}tal cost", '<a/>'::xml AS x,
            (ARRAY['it''s', '100%', '', ' a\\b'])[1 + g % 4] AS "the ""state" FROM generate_series(1, 1200) g""")
    audit = ruleroute.audit(db=db.url, data=True, write="proposed.yml")
    assert (audit.unexamined, audit.written) == ((), 13)
    assert sum(rule.findings for rule in ruleroute.check("proposed.yml", db=db.url).tables[0].rules) == 0
    db.script(work.write("fix.sql", "\n".join(f.fix.sql for f in audit.findings)))


def test_a_table_that_cannot_be_read_is_named_and_the_others_go_on(db):
    role = f"reader_{db.name}"
    db.run(ORDERS.format(rows=200))
    db.run(f"""CREATE ROLE {role} LOGIN; ALTER ROLE {role} SET default_transaction_read_only = on;
        CREATE TABLE hidden AS TABLE buyer; ALTER TABLE hidden ENABLE ROW LEVEL SECURITY; CREATE TABLE denied (a int);
        GRANT SELECT ON sale, buyer, hidden TO {role}""")
    audit = ruleroute.audit(db=db.url.replace("postgres@", f"{role}@"), data=True)
    assert [(t.table, t.reason.split()[0]) for t in audit.unexamined] == [
        ("public.denied", "permission"),
        ("public.hidden", "query"),
    ]
    assert {f.table for f in audit.findings if f.code == "never-null"} == {"public.buyer", "public.sale"}


def test_what_is_not_confirmed_in_time_is_not_proposed(db, work, wording):
    db.run(ORDERS.format(rows=200))
    done = work.cli("audit", "--db", db.url, "--data", "--time-limit", "0.000001")
    assert (done.exit_code, "never-null" in done.stdout, "missing-foreign-key" in done.stdout) == (0, False, True)
    wording(done.stdout, about=r"public\.buyer, public\.sale")


def test_a_table_is_scanned_only_a_few_times(db):
    db.run(ORDERS.format(rows=30_000))
    scans = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'sale'"
    audited(db)
    wait_for(
        db,
        f"{scans} AND seq_tup_read > 0 AND (SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND backend_type = 'client backend') = 1",
    )
    assert db.column(scans)[0] <= 5 * 30_000


def test_correcting_a_near_miss_brings_nothing_new(db, work):
    db.run(ORDERS.format(rows=2000))
    db.run("UPDATE sale SET amount = -1 WHERE id = 3")
    ruleroute.audit(db=db.url, data=True, baseline="known.json", update_baseline=True)
    db.run("UPDATE sale SET amount = 1 WHERE id = 3")
    assert ruleroute.audit(db=db.url, data=True, baseline="known.json", fail_on="low").ok


def test_rows_try_a_reference_of_a_type_that_is_no_text_or_number(db):
    db.run("""CREATE TABLE hosts (id int PRIMARY KEY, address inet UNIQUE);
        INSERT INTO hosts SELECT g, inet '10.0.0.0' + g FROM generate_series(1, 50) g;
        CREATE TABLE pings AS SELECT g AS id, inet '10.0.0.1' + g % 51 AS host_address
            FROM generate_series(1, 500) g""")
    (miss,) = ruleroute.audit(db=db.url, data=True, codes="near-miss").findings
    assert (miss.columns, miss.references, miss.violations) == (("host_address",), "public.hosts", 9)
