"""What an audit finds without reading rows. Wherever it gives DDL, that is run, and must end the finding."""

import re

import pytest
import yaml

import ruleroute
from corpus import POSTGRES, SQLSERVER
from ruleroute.model.codes import Code
from support import ROOT

PARENT = "CREATE TABLE p (id int PRIMARY KEY);"


def found(audit, *, low=False):
    return [(f.code, ",".join(f.columns)) for f in audit.findings if low or f.confidence != "low"]


def mend(db, work, audit):
    db.script(work.write("fix.sql", "\n".join(f.fix.sql or "" for f in audit.findings if f.confidence != "low")))


WEAK = {
    "a reference": (f"{PARENT} CREATE TABLE t (id int PRIMARY KEY, p_id int)", "missing-foreign-key", "p_id"),
    "no key": ("CREATE TABLE t (id int, a text)", "no-primary-key", "id"),
    "no key, partitioned": (
        "CREATE TABLE t (id int, day date) PARTITION BY RANGE (day); CREATE TABLE k PARTITION OF t DEFAULT",
        "no-primary-key",
        "id,day",
    ),
    "not valid": (
        "CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t ADD CHECK (id > 0) NOT VALID",
        "not-validated",
        "id",
    ),
    "the child's triggers": (
        f"{PARENT} CREATE TABLE t (id int PRIMARY KEY, a int REFERENCES p); ALTER TABLE t DISABLE TRIGGER ALL",
        "disabled-triggers",
        "a",
    ),
    "the parent's triggers": (
        f"{PARENT} CREATE TABLE t (id int PRIMARY KEY, a int REFERENCES p); ALTER TABLE p DISABLE TRIGGER ALL",
        "disabled-triggers",
        "a",
    ),
    "the clock": ("CREATE TABLE t (id int PRIMARY KEY, d date CHECK (d < now()))", "check-reads-clock", "d"),
    "a hidden query": (
        f"""{PARENT} CREATE FUNCTION known(int) RETURNS bool LANGUAGE sql AS 'SELECT $1 IN (SELECT id FROM p)';
        CREATE TABLE t (id int PRIMARY KEY, a int CHECK (known(a)))""",
        "check-hides-query",
        "a",
    ),
    "NULL in a list": (
        "CREATE TABLE t (id int PRIMARY KEY, s varchar(5) CHECK (s IN ('a', NULL, 'b')))",
        "check-never-false",
        "s",
    ),
    "other types": (
        f"{PARENT} CREATE TABLE t (id int PRIMARY KEY, a smallint REFERENCES p)",
        "foreign-key-types-differ",
        "a",
    ),
    "some partitions": (
        f"""{PARENT} CREATE TABLE t (id int PRIMARY KEY, p_id int) PARTITION BY RANGE (id);
        CREATE TABLE k1 PARTITION OF t FOR VALUES FROM (0) TO (9); CREATE TABLE k2 PARTITION OF t DEFAULT;
        ALTER TABLE k1 ADD FOREIGN KEY (p_id) REFERENCES p""",
        "foreign-key-on-some-partitions",
        "p_id",
    ),
    "a nullable part": (
        "CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL, parent int REFERENCES t, UNIQUE (parent, name))",
        "nullable-unique-key",
        "parent,name",
    ),
    "an index like the key": (
        "CREATE TABLE t (id int PRIMARY KEY); CREATE UNIQUE INDEX ON t (id)",
        "duplicate-constraint",
        "id",
    ),
    "a CHECK in other words": (
        "CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a > 0), CHECK (NOT 0 >= a))",
        "duplicate-constraint",
        "a",
    ),
    "a CHECK like a NOT NULL": (
        "CREATE TABLE t (id int PRIMARY KEY CHECK (id IS NOT NULL))",
        "duplicate-constraint",
        "id",
    ),
    "not enforced": ("CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0) NOT ENFORCED)", "not-enforced", "id"),
    "a reference not enforced": (
        f"{PARENT} CREATE TABLE t (id int PRIMARY KEY, a int REFERENCES p NOT ENFORCED)",
        "not-enforced",
        "a",
    ),
}


@pytest.mark.parametrize("name", WEAK)
def test_a_weakness_is_found_live_and_in_ddl_and_its_fix_ends_it(db, work, name):
    ddl, *expected = WEAK[name]
    assert found(ruleroute.audit(ddl=work.write("schema.sql", ddl))) == [tuple(expected)]
    if "NOT ENFORCED" in ddl and db.version < 18:
        pytest.skip("NOT ENFORCED came with PostgreSQL 18; only the DDL was audited")
    db.run(ddl)
    audit = ruleroute.audit(db=db.url)
    assert found(audit) == [tuple(expected)]
    (finding,) = (f for f in audit.findings if f.confidence != "low")
    work.write("pasted.yml", f"tables:\n {finding.table}:\n  rules:\n" + re.sub("(?m)^", "  ", finding.fix.rule))
    assert len(ruleroute.explain("pasted.yml", db=db.url).rules) == 1
    mend(db, work, audit)
    assert found(ruleroute.audit(db=db.url)) == []


def test_a_failed_index_build(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL); INSERT INTO t VALUES (1, 1), (2, 1)")
    assert db.psql("-c", "CREATE UNIQUE INDEX CONCURRENTLY k ON t (a)").returncode
    audit = ruleroute.audit(db=db.url)
    assert found(audit) == [("invalid-index", "a")]
    db.run("DELETE FROM t WHERE id = 2")
    mend(db, work, audit)
    assert db.column("SELECT bool_and(indisvalid) FROM pg_index") == [True]


@pytest.mark.parametrize("data", [False, True])
def test_an_invalid_index_does_not_make_up_for_a_key(db, data):
    db.run("CREATE TABLE t (id int NOT NULL); INSERT INTO t VALUES (1), (1)")
    assert db.psql("-c", "CREATE UNIQUE INDEX CONCURRENTLY k ON t (id)").returncode
    (keyless,) = ruleroute.audit(db=db.url, codes="no-primary-key", data=data).findings
    assert (keyless.confidence, "unique" in keyless.evidence) == ("medium", False)


def test_a_sound_schema_has_no_findings(db):
    db.run(f"""{PARENT} CREATE DOMAIN whole AS int;
        CREATE TABLE t (id int PRIMARY KEY, p_id whole REFERENCES p, a int NOT NULL, b int, c int, UNIQUE (a, b));
        CREATE UNIQUE INDEX ON t (a) WHERE b IS NULL; CREATE UNIQUE INDEX ON t (a, c) WHERE c IS NOT NULL;
        ALTER TABLE t DISABLE TRIGGER ALL; ALTER TABLE t ENABLE TRIGGER ALL;
        CREATE TABLE big (id int PRIMARY KEY CHECK (id > 0), p_id int REFERENCES p) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF big DEFAULT; CREATE VIEW v AS SELECT p_id FROM t""")
    assert ruleroute.audit(db=db.url).findings == ()


NEVER = (
    "a IN (1, NULL); a <> NULL; a <> 1 OR a <> 2; s <> 'x' OR s <> 'y'; a > 0 OR a <= 0; a >= 0 OR a <= 9; a = a; true"
)
NEVER += "; a IS NULL OR a IS NOT NULL; length(s) >= 0; a IS NOT NULL OR a > 0; a IN (1, NULL) AND s IN ('x', NULL)"
SOMETIMES = "a NOT IN (1, NULL); a IN (1, NULL) AND a > 0; a <> 1 OR b <> 2; a > 0 OR a < 0; a <> 1 OR a <> 1.0; a = b"
SOMETIMES += (
    "; (a IN (1, NULL)) IS TRUE; a IS NULL OR a > 0; a >= 2 OR a <= 0; a IN (1, NULL) "
    "AND a IS NOT NULL; a <> b OR a <> 1"
)


def test_a_check_is_called_never_false_exactly_if_no_row_breaks_it(db):
    tests = [*NEVER.split("; "), *SOMETIMES.split("; ")]
    for number, test in enumerate(tests):
        db.run(f"CREATE TABLE t{number} (a int, b int, s text, CHECK ({test}))")
    called = {tests[int(f.table[8:])] for f in ruleroute.audit(db=db.url, codes="check-never-false").findings}
    rows = "unnest('{NULL,-1,0,1,2,10}'::int[]) a, unnest('{NULL,1,2}'::int[]) b, unnest('{NULL,x,y,z}'::text[]) s"
    assert called == {test for test in tests if not db.rows(f"SELECT FROM {rows} WHERE ({test}) IS FALSE")}
    assert called == set(NEVER.split("; "))


def test_the_mended_list_refuses_other_values(db, work):
    db.run(WEAK["NULL in a list"][0])
    mend(db, work, ruleroute.audit(db=db.url))
    assert [db.refuses(f"INSERT INTO t VALUES (1, {value})") for value in ("'a'", "'b'", "NULL", "'c'")] == [0, 0, 0, 1]


def test_against_the_rules(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int CHECK (b > 0), c int CHECK (c > 0), d int)")
    db.run("CREATE TABLE staged (LIKE t)")
    rules = [{"primary_key": "id"}, {"fail_when": "b <= 0", "severity": "W"}, {"check": "0 < c"}, {"check": "d > 0"}]
    work.rules(*rules, source="staged")
    audit = ruleroute.audit(db=db.url)
    assert found(audit) == [
        ("rule-without-constraint", "d"),
        ("lenient-rule-enforced", "b"),
        ("constraint-without-rule", "a"),
    ]
    assert audit.findings[0].file == "ruleroute.yml"
    mend(db, work, audit)
    assert db.refuses("INSERT INTO t VALUES (1, 1, 1, 1, 0)") == 1
    assert db.refuses("INSERT INTO t VALUES (1, 1, 0, 1, 1)") == 0
    work.rules(*rules, *yaml.safe_load(audit.findings[2].fix.rule), source="staged")
    assert (found(ruleroute.audit(db=db.url)), ruleroute.plan(db=db.url).steps) == ([], ())


@pytest.mark.parametrize(
    ("rule", "routes"),
    [
        ({"check": "a BETWEEN 1 AND 5 AND d <= current_date"}, ["pipeline", "check"]),
        ({"fail_when": "a < 0 OR a IN (SELECT n FROM p)"}, ["pipeline", "check"]),
        ({"fail_when": "NOT EXISTS (SELECT FROM p WHERE p.id = a)"}, ["not_null", "foreign_key"]),
        ({"foreign_key": "a", "references": "p (id)", "where": "a IS NOT NULL"}, ["foreign_key"]),
        ({"foreign_key": "a", "references": "p (n)"}, ["foreign_key", "unique"]),
        ({"check": "a IN (SELECT u FROM p)"}, ["foreign_key"]),
        ({"fail_when": "EXISTS (SELECT FROM t o WHERE o.a = t.a AND o.id <> t.id)"}, ["unique"]),
        ({"fail_when": "(SELECT count(*) FROM t o WHERE o.a = t.a) > 1"}, ["unique"]),
        ({"check": "d <= current_date"}, ["check"]),
        ({"check": "a > 0 OR a IN (SELECT n FROM p)"}, None),
        ({"foreign_key": "a", "references": "p (id)", "where": "id > 5"}, None),
        ({"fail_when": "EXISTS (SELECT FROM t o WHERE o.a = t.a AND o.d <> t.d)"}, None),
        ({"check": "a > 0 AND d <= current_date", "severity": "W"}, None),
    ],
    ids=str,
)
def test_a_rewrite_becomes_a_constraint(db, work, rule, routes):
    db.run("CREATE TABLE p (id int PRIMARY KEY, n int, u int UNIQUE)")
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int, d date, made date DEFAULT current_date)")
    work.rules(rule)
    findings = ruleroute.audit(db=db.url, codes="rule-could-be-constraint").findings
    assert len(findings) == bool(routes)
    for fix in (finding.fix for finding in findings):
        own, _, parents = fix.rule.partition("# Under public.p:")
        work.tables({"t": {"rules": yaml.safe_load(own)}, "p": {"rules": yaml.safe_load(parents) or []}})
        assert [rule.route for rule in ruleroute.explain(db=db.url).rules] == routes
        assert (fix.sql is None) == ("made" in fix.rule)  # that one says something else than the rule did
        if fix.sql:
            db.script(work.write("fix.sql", fix.sql))
            assert ruleroute.plan(db=db.url).steps == ()


def test_sql_server_states(work):
    ddl = """CREATE TABLE p (id int PRIMARY KEY)
        CREATE TABLE t (id int PRIMARY KEY, a int, b int CONSTRAINT ck_b CHECK (b > 0), pId int,
            c int CONSTRAINT ck_c CHECK NOT FOR REPLICATION (c > 0), d int NOT NULL CONSTRAINT uq UNIQUE,
            s char(1) CONSTRAINT ck_s CHECK (s IN (NULL, 'a')))
        ALTER TABLE t WITH NOCHECK ADD CONSTRAINT ck_a CHECK (a > 0)
        ALTER TABLE t NOCHECK CONSTRAINT ck_b
        ALTER INDEX uq ON t DISABLE"""
    audit = ruleroute.audit(ddl=work.write("schema.sql", ddl), dialect="sqlserver")
    assert found(audit) == [
        *(("not-enforced", "b"), ("invalid-index", "d"), ("check-never-false", "s")),
        *(("not-validated", "a"), ("not-validated", "c"), ("missing-foreign-key", "pId")),
    ]
    fixes = work.write("fixes.sql", "\n".join(finding.fix.sql for finding in audit.findings))
    assert found(ruleroute.audit(ddl=["schema.sql", fixes], dialect="sqlserver")) == []


def test_every_code_is_explained():
    assert set(re.findall(r"(?m)^\| `([a-z-]+)` \|", (ROOT / "docs/audit-codes.md").read_text())) == set(Code)


def test_the_known_faults_of_real_schemas(corpus, work):
    def audit(folder, name, code):
        path = corpus / folder / (POSTGRES if folder == "postgres" else SQLSERVER)[name]
        return ruleroute.audit(ddl=path, dialect=folder, codes=code).findings

    for folder in ("postgres", "sqlserver"):
        clocks = [f.constraint for f in audit(folder, "adventureworks", "check-reads-clock")]
        assert clocks == ["CK_Employee_BirthDate", "CK_Employee_HireDate"]
    assert len(audit("sqlserver", "northwind-utf16", "not-validated")) == 16
    assert len(audit("postgres", "panoptes", "not-validated")) == 2
    assert len(audit("postgres", "panoptes", "no-primary-key")) == 3
    lacking = audit("postgres", "pagila", "foreign-key-on-some-partitions")
    assert [(f.table, len(f.partitions)) for f in lacking] == [("public.payment", 49)] * 3


def test_a_duplicate_that_something_relies_on_is_not_simply_dropped(db, work, wording):
    db.run("""
        CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL UNIQUE);
        CREATE UNIQUE INDEX by_a ON t (a); CREATE UNIQUE INDEX by_id ON t (id);
        ALTER TABLE t REPLICA IDENTITY USING INDEX by_a;
        CREATE TABLE u (id int PRIMARY KEY); CREATE UNIQUE INDEX again ON u (id);
        ALTER TABLE u REPLICA IDENTITY USING INDEX again;
        CREATE TABLE c (id int PRIMARY KEY REFERENCES t)""")
    fixes = {(f.table, *f.columns): f.fix for f in ruleroute.audit(db=db.url, codes="duplicate-constraint").findings}
    assert "t_a_key" in fixes["public.t", "a"].sql
    assert "c_id_fkey" in fixes["public.t", "id"].advice
    assert fixes["public.u", "id"].sql is None
    wording(fixes["public.u", "id"].advice)


def test_a_domain_that_refuses_nothing(work):
    ddl = "CREATE DOMAIN d AS text CHECK (VALUE IN ('a', NULL)); CREATE TABLE t (id int PRIMARY KEY, v d);"
    assert found(ruleroute.audit(ddl=work.write("s.sql", ddl))) == [("check-never-false", "v")]


@pytest.mark.parametrize(("code", "remedy"), [("near-miss", "--data"), ("rule-without-constraint", "-r")])
@pytest.mark.parametrize("option", ["--fail-on", "--code"])
def test_a_gate_on_what_is_not_looked_for_is_refused(work, option, code, remedy):
    result = work.cli("audit", "--ddl", work.write("s.sql", PARENT), option, code)
    assert (result.exit_code, remedy in result.stderr) == (2, True)


@pytest.mark.parametrize("ddl", ["CREATE\xa0TABLE t (a int);", "CREATE TABLE t (a\xa0 int NOT\xa0NULL);"])
def test_a_no_break_space_in_ddl_is_named(work, wording, ddl):
    wording(work.refusal("audit", "--ddl", work.write("s.sql", ddl)), varying="syntax error .*")


@pytest.mark.parametrize(("column", "expected"), [("NOT NULL", []), ("CHECK (ABS(a) < 9)", [("medium", "")])])
def test_no_constraint_is_dropped_for_a_rule_that_may_say_something_else(work, column, expected):
    work.tables({"t": {"rules": [{"check": "ABS(a) > 0", "severity": "W"}]}}, dialect="sqlserver")
    ddl = work.write("t.sql", f"CREATE TABLE t (a int {column})")
    findings = ruleroute.audit("ruleroute.yml", ddl=ddl, codes="lenient-rule-enforced").findings
    assert [(finding.confidence, finding.fix.sql or "") for finding in findings] == expected
