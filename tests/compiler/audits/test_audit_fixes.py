"""What the fixes of types, optional keys, duplicates and tenants leave behind."""

import psycopg
import pytest

import ruleroute
from audited import audited_ddl
from ruleroute.audits.key_types import conversion
from ruleroute.audits.tenants import tenant_columns
from ruleroute.audits.weaknesses import weaknesses
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName

TYPES = "foreign-key-types-differ"
TENANTS = "reference-crosses-tenants"


def seen(ddl, code, dialect="postgres"):
    return [found for found in weaknesses(audited_ddl(ddl, dialect)) if found.code == code]


def run(db, *observations):
    for found in observations:
        for statement in found.statements:
            db.run(statement)


def type_of(db, table, column):
    where = f"attrelid = '{table}'::regclass AND attname = '{column}'"
    return db.column(f"SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE {where}")[0]


def pair(parent, child):
    return f"CREATE TABLE p (id {parent} PRIMARY KEY); CREATE TABLE c (a {child} REFERENCES p);"


@pytest.mark.parametrize(
    ("parent", "child", "confidence", "changes"),
    [
        ("bigserial", "int", "high", ["c ALTER a TYPE bigint"]),
        ("varchar(9)", 'varchar(5) COLLATE "C"', "medium", ['c ALTER a TYPE varchar(9) COLLATE "C"']),
        ("varchar(9)", "text", "low", ["p ALTER id TYPE text"]),
        ("numeric(9,2)", "int", "medium", ["p ALTER id TYPE numeric(12,2)", "c ALTER a TYPE numeric(12,2)"]),
        ("char(2)", "text", "low", []),
        ("timestamp", "date", "medium", []),
        ("bigint", "positive", "medium", []),
    ],
)
def test_the_narrower_side_is_widened(parent, child, confidence, changes):
    (found,) = seen(f"CREATE DOMAIN positive AS int CHECK (VALUE > 0); {pair(parent, child)}", TYPES)
    altered = [sql.removeprefix("ALTER TABLE public.") for sql in found.statements if sql not in ("BEGIN", "COMMIT")]
    assert (found.confidence, altered) == (confidence, changes)


def test_a_widened_parent_takes_its_sequence_and_its_children_along(db):
    ddl = pair("serial", "bigint") + "CREATE TABLE d (a int REFERENCES p);"
    db.run(ddl)
    (live,) = ruleroute.audit(db=db.url, codes=TYPES).findings
    assert "ALTER SEQUENCE public.p_id_seq AS bigint" in live.fix.sql
    run(db, *seen(ddl, TYPES))
    db.run("SELECT setval('p_id_seq', 2147483647); INSERT INTO p DEFAULT VALUES; INSERT INTO d SELECT id FROM p")
    assert db.column("SELECT a FROM d") == [2147483648]


def test_a_view_on_a_child_leaves_no_parent_half_widened(db):
    ddl = pair("int", "bigint") + "CREATE TABLE d (a int REFERENCES p); CREATE VIEW v AS SELECT max(a) FROM d;"
    db.run(ddl)
    (live,) = ruleroute.audit(db=db.url, codes=TYPES).findings
    assert (live.fix.sql, "the view public.v" in live.fix.advice) == (None, True)
    with pytest.raises(psycopg.NotSupportedError):
        run(db, *seen(ddl, TYPES))
    db.run("COMMIT")
    assert type_of(db, "p", "id") == "integer"


def test_a_long_change_is_spelled_out_once():
    ddl = "CREATE TABLE p (id int PRIMARY KEY);"
    ddl += "".join(f"CREATE TABLE c{n} (a {'bigint' if n < 3 else 'int'} REFERENCES p);" for n in range(20))
    assert [len(found.statements) for found in seen(ddl, TYPES)] == [20, 0, 0]


def converting(ddl, dialect="postgres"):
    audited = audited_ddl(ddl, dialect)
    child, parent = (TableName(audited.engine.default_schema, name) for name in "cp")
    return conversion(audited, audited.schema.tables[child], ForeignKey(("a",), parent, ("id",)))


def test_a_conversion_stops_at_a_value_that_would_change(db):
    uuid = "0e37df36-f698-11e6-8dd4-cb9ced3df976"
    for parent, child, good, bad in (
        ("integer", "text DEFAULT '7'", "7", "007"),
        ("numeric(5,1)", "varchar(9)", "7.5", "7.54"),
        ("uuid", "text", uuid, f"{uuid}0"),
        ("character varying(3)", "int DEFAULT 123", "123", "1234"),
        ("text", "uuid", uuid, None),
    ):
        ddl = f"CREATE TABLE p (id {parent} PRIMARY KEY); CREATE TABLE c (a {child});"
        db.run(
            f"DROP TABLE IF EXISTS p, c; {ddl} INSERT INTO p VALUES ('{good}'); INSERT INTO c VALUES ('{good}'), (NULL)"
        )
        statements, _ = converting(ddl)
        if bad:
            with pytest.raises(psycopg.DataError):
                db.run(f"INSERT INTO c VALUES ('{bad}'); {statements[0]}")
        db.run(";".join([*statements, "INSERT INTO c DEFAULT VALUES"]))
        assert (type_of(db, "c", "a"), len(db.constraints("c"))) == (parent, 1)
        assert db.column("SELECT a::text FROM c WHERE a IS NOT NULL") == [good] * (1 + ("DEFAULT" in child))


@pytest.mark.parametrize(
    ("dialect", "parent", "child", "expected"),
    [
        ("postgres", "bigint", "int", (False, False)),
        ("postgres", "int", "text DEFAULT ''", (False, True)),
        ("postgres", "int", "text CHECK (a <> '')", (False, True)),
        ("postgres", "int", "numeric", (False, True)),
        ("sqlserver", "bigint", "int", (True, True)),
        ("sqlserver", "int", "bigint", (False, True)),
        ("sqlserver", "int", "varchar(9) UNIQUE", (False, True)),
        ("sqlserver", "varchar(9)", "nvarchar(5)", (False, True)),
    ],
)
def test_an_unsafe_conversion_is_only_advised(dialect, parent, child, expected):
    ddl = f"CREATE TABLE p (id {parent} PRIMARY KEY); CREATE TABLE c (a {child});"
    assert tuple(map(bool, converting(ddl, dialect))) == expected


@pytest.mark.parametrize(
    ("columns", "is_scope"),
    [
        ("parent_id int REFERENCES t, name text NOT NULL, UNIQUE (parent_id, name)", True),
        ("p_id int REFERENCES p, slug text NOT NULL, UNIQUE (p_id, slug)", True),
        ("parent_id int REFERENCES t ON DELETE SET NULL, name text NOT NULL, UNIQUE (parent_id, name)", False),
        ("parent_id int REFERENCES t, user_id int, name text NOT NULL, UNIQUE (parent_id, name)", False),
        ("p_id int REFERENCES p, site_id int NOT NULL, name text NOT NULL, UNIQUE (p_id, name)", False),
        ("p_id int NOT NULL REFERENCES p, external_ref text, UNIQUE (p_id, external_ref)", False),
        ("external_id text, name text NOT NULL, UNIQUE (external_id, name)", False),
        ("email text UNIQUE", False),
    ],
)
def test_only_a_scope_gets_a_key_for_its_nulls(columns, is_scope):
    ddl = f"CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, {columns})"
    (found,) = seen(ddl, "nullable-unique-key")
    assert (found.confidence, bool(found.rules)) == ("medium" if is_scope else "low", is_scope)


@pytest.mark.parametrize(
    ("first", "second", "dropped"),
    [
        ("FOREIGN KEY (a) REFERENCES t", "FOREIGN KEY (a) REFERENCES t ON DELETE CASCADE", None),
        ("FOREIGN KEY (a) REFERENCES t INITIALLY DEFERRED", "FOREIGN KEY (a) REFERENCES t", "x"),
        ("CHECK (a > 0) NO INHERIT", "CHECK (a > 0)", "x"),
        ("UNIQUE (a)", "UNIQUE (a) INCLUDE (b)", "x"),
        ("UNIQUE (a, b)", "UNIQUE (b, a)", None),
    ],
)
def test_a_duplicate_is_dropped_only_if_nothing_goes_with_it(first, second, dropped):
    ddl = f"CREATE TABLE t (id int PRIMARY KEY, a int, b int, CONSTRAINT x {first}, CONSTRAINT y {second})"
    (found,) = seen(ddl, "duplicate-constraint")
    assert (found.constraint.name if found.statements else None) == dropped


def shop(column="tenant_id", *, parent="NOT NULL", child="NOT NULL", action="", more=""):
    return f"""CREATE TABLE roots (id int PRIMARY KEY);
        CREATE TABLE customers (id int PRIMARY KEY, {column} int {parent});
        CREATE TABLE orders (id int PRIMARY KEY, {column} int {child},
            customer_id int CONSTRAINT old REFERENCES customers (id) {action}); {more}"""


def lines(column):
    return f"""ALTER TABLE orders ADD UNIQUE ({column}, id);""" + "".join(
        f"""CREATE TABLE {name} ({column} int NOT NULL, o int,
            FOREIGN KEY ({column}, o) REFERENCES orders ({column}, id));"""
        for name in ("lines", "notes")
    )


ROOTED = "NOT NULL REFERENCES roots"
SHOPS = {
    "plain": (shop(), ["medium"]),
    "with a root": (shop(parent=ROOTED, child=ROOTED), ["medium"]),
    "shown by other keys": (shop("shop_id", more=lines("shop_id")), ["high"]),
    "a person": (shop("user_id", more=lines("user_id")), []),
    "a project": (shop("project_id", parent=ROOTED, child=ROOTED), []),
    "an account by its name alone": (shop("account_id"), []),
    "shared parents": (shop(parent=""), []),
    "two tenants": (shop(child=f"{ROOTED}, buyer int REFERENCES roots"), ["low"]),
}


@pytest.mark.parametrize("name", SHOPS)
def test_a_tenant_is_told_from_evidence(name):
    ddl, expected = SHOPS[name]
    findings = seen(ddl, TENANTS)
    assert [found.confidence for found in findings] == expected
    assert all(bool(found.statements) == (found.confidence != "low") for found in findings)


def test_a_policy_shows_a_tenant(db):
    db.run(shop("account_id") + "CREATE POLICY own ON orders USING (account_id = current_setting('app.account')::int)")
    assert [finding.confidence for finding in ruleroute.audit(db=db.url, codes=TENANTS).findings] == ["medium"]


def test_each_tenants_fix_works_alone_and_keeps_the_action(db):
    more = """CREATE TABLE visits (tenant_id int NOT NULL, customer_id int REFERENCES customers ON DELETE CASCADE)
        PARTITION BY LIST (tenant_id); CREATE TABLE rest PARTITION OF visits DEFAULT"""
    ddl = shop(action="ON DELETE SET NULL", more=more)
    assert {name.name for name in tenant_columns(audited_ddl(ddl))} == {"customers", "orders", "visits", "rest"}
    db.run(f"{ddl}; INSERT INTO customers VALUES (1, 1)")
    db.run("INSERT INTO orders VALUES (1, 1, 1); INSERT INTO visits VALUES (1, 1)")
    orders, visits = seen(ddl, TENANTS)
    run(db, visits, orders)
    assert (orders.decision, "old" in db.constraints("orders")) == ("tenant_id", False)
    assert db.refuses("INSERT INTO orders VALUES (2, 2, 1)")
    assert db.refuses("INSERT INTO visits VALUES (2, 1)")
    assert db.column("SELECT count(*) FROM pg_indexes WHERE tablename = 'customers'") == [2]
    db.run("DELETE FROM customers")
    assert (db.rows("TABLE orders"), db.rows("TABLE visits")) == ([(1, 1, None)], [])


@pytest.mark.parametrize(
    ("dialect", "options"), [("postgres", {"child": ""}), ("sqlserver", {"action": "ON DELETE CASCADE"})]
)
def test_the_old_key_stays_where_it_does_more(dialect, options):
    (found,) = seen(shop(**options), TENANTS, dialect)
    assert [word for word in ("FOREIGN KEY", "DROP", "CASCADE") if word in str(found.statements)] == ["FOREIGN KEY"]


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ("user_roles (user_id int, role_id int)", ("user_id", "role_id")),
        ("user_roles (user_id int, role_id int, created_at date)", ("user_id", "role_id")),
        ("orders (order_id int, total int)", ("order_id",)),
        ("order_lines (order_id int, line_no int, qty int)", ()),
        ("logins (user_id int, device_id int, created_at date)", ()),
        ("price_history (id int, price int)", ()),
        ("docs (id int, version int, body text)", ()),
    ],
)
def test_no_primary_key_is_guessed_that_could_refuse_good_rows(work, table, key):
    (finding,) = ruleroute.audit(ddl=work.write("s.sql", f"CREATE TABLE {table}"), codes="no-primary-key").findings
    assert (finding.columns, bool(finding.fix.sql)) == (key, bool(key))


def test_no_type_is_changed_for_a_parent_without_a_key(work):
    ddl = "CREATE TABLE shops (id int, x text); CREATE TABLE o (id int PRIMARY KEY, shop_id text);"
    (finding,) = ruleroute.audit(ddl=work.write("s.sql", ddl), codes="reference-of-wrong-type").findings
    assert (finding.fix.sql, "needs a key on (id) first" in finding.fix.advice) == (None, True)


def test_a_row_that_crosses_tenants_is_shown_and_the_old_key_outlasts_the_failed_fix(db, work):
    db.run("""CREATE TABLE p (id int PRIMARY KEY, tenant_id int NOT NULL);
        CREATE TABLE c (id int PRIMARY KEY, tenant_id int NOT NULL, p_id int NOT NULL REFERENCES p ON DELETE CASCADE);
        INSERT INTO p VALUES (1, 1); INSERT INTO c VALUES (6, 1, 1), (7, 2, 1)""")
    (finding,) = ruleroute.audit(db=db.url, data=True, codes="reference-crosses-tenants").findings
    assert (finding.violations, [row["id"] for row in finding.examples]) == (1, ["7"])
    assert "violates" in db.psql("-f", work.write("fix.sql", finding.fix.sql)).stderr
    db.run("DELETE FROM p")
    assert db.rows("TABLE c") == []


def test_rows_propose_nothing_against_an_action_or_a_tenants_key(db):
    db.run("""CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE c (id int PRIMARY KEY, p_id int REFERENCES p ON DELETE SET NULL, shop int NOT NULL,
            code text NOT NULL, UNIQUE (shop, code));
        INSERT INTO c SELECT g, 1, 1, g FROM generate_series(1, 1200) g""")
    assert [f.evidence for f in ruleroute.audit(db=db.url, data=True).findings if f.confidence != "low"] == []


def test_a_reference_that_is_only_guessed_is_masked_in_every_finding(db, work):
    db.run("""CREATE TABLE people AS SELECT 'SECRET-' || g AS ssn FROM generate_series(1, 3) g;
        ALTER TABLE people ADD PRIMARY KEY (ssn);
        CREATE TABLE visits AS SELECT ssn AS person_ssn, g AS slot, nullif(g || ssn, '1SECRET-1') AS seen
        FROM people, generate_series(1, 400) g; ALTER TABLE visits ADD PRIMARY KEY (person_ssn, slot)""")
    work.tables({"people": {"columns": {"ssn": {"pii": True}}}})
    shown = work.cli("audit", "--db", db.url, "--data", "--format", "json").stdout
    assert ("near-miss" in shown, "SECRET" in shown) == (True, False)


def test_each_engine_compares_a_reference_of_the_wrong_type(engine):
    engine.run("""CREATE TABLE shops (id int PRIMARY KEY);
        CREATE TABLE notes (id int PRIMARY KEY, shop_id varchar(9));
        INSERT INTO shops VALUES (1), (2), (3);
        INSERT INTO notes VALUES (1, '1'), (2, '2'), (3, '3'), (4, 'x')""")
    (finding,) = ruleroute.audit(db=engine.url, data=True, codes="reference-of-wrong-type").findings
    assert "1 of 4 rows have no match" in finding.evidence
