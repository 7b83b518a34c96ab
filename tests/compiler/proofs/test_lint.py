"""What `lint` reports and what it does not, and where its problems show up besides."""

import json
import subprocess
import sys

import psycopg
import pytest

import ruleroute
from corpus import POSTGRES, load

TYPES = """CREATE TYPE size AS ENUM ('s', 'm', 'l'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE p (id int PRIMARY KEY, code text, UNIQUE (id, code));
CREATE TABLE q (id int, code text, FOREIGN KEY (id, code) REFERENCES p (id, code));
CREATE FUNCTION f(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 % 7';
CREATE DOMAIN zero AS int DEFAULT 0 CHECK (VALUE > 0); CREATE DOMAIN folded AS text;
CREATE FUNCTION alike(folded, folded) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT lower($1) = lower($2)';
CREATE OPERATOR = (LEFTARG = folded, RIGHTARG = folded, FUNCTION = alike);"""
PLAIN = "a int, b int, c int, s varchar(5), price numeric(4,2), d date, e size"


def case(*rules, table=PLAIN, problems="", undecided=""):
    """The rules are called r1, r2 and so on. A text stands for a `check`."""
    written = [
        {"name": f"r{at}"} | ({"check": rule} if isinstance(rule, str) else rule) for at, rule in enumerate(rules, 1)
    ]
    return table, written, sorted(tuple(line.split()) for line in problems.split(";") if line), undecided.split()


def warning(test):
    return {"check": test, "severity": "W"}


CASES = {
    "two bounds": case("a > 10", "b > 0", "a < 5", problems="contradiction r1 r3"),
    "one rule": case("a > 10 AND a < 5", problems="contradiction r1"),
    "a cycle": case("a < b", "b < c", "c < a", problems="contradiction r1 r2 r3"),
    "the fewest rules": case("a > 10", "a < b", "b < 5", "a < 7", problems="contradiction r1 r4"),
    "no whole number between": case("a > 1", "a < 2", problems="contradiction r1 r2"),
    "no cent between": case("price > 1.001", "price < 1.009", problems="contradiction r1 r2"),
    "fail_when": case({"fail_when": "a < 10"}, {"fail_when": "a > 5"}, problems="contradiction r1 r2"),
    "a constraint": case("a < 0", table="a int CONSTRAINT k CHECK (a > 0)", problems="contradiction r1 k"),
    "a domain": case("a < 0", table="a positive", problems="contradiction r1 a_positive"),
    "a generated column": case(
        "a > 5", "b < 5", table="a int, b int GENERATED ALWAYS AS (a * 2) STORED", problems="contradiction r1 r2"
    ),
    "patterns": case("s LIKE 'a%'", "s LIKE 'b%'", problems="contradiction r1 r2"),
    "a pattern and a length": case("s LIKE '__-%x'", "length(s) < 4", problems="contradiction r1 r2"),
    "dates": case("d > '2020-01-31'", "d + 1 < '2020-02-02'", problems="contradiction r1 r2"),
    "the clock": case("d > current_date", "d < '2020-01-01'", problems="contradiction r1 r2"),
    "the order of an enum": case("e > 'm'", "e <> 'l'", problems="contradiction r1 r2"),
    "a function": case("f(a) > 3", "f(a) < 2", problems="contradiction r1 r2"),
    "one regular expression": case("s ~ '^a'", "s !~ '^a'", problems="contradiction r1 r2"),
    "two regular expressions": case("s ~ '^a'", "s ~ '^b'", undecided="r1 r2"),
    "chance": case("random() > 0.5 OR a > 0", "a <= 0", "random() < 0.5", undecided="r1 r3"),
    "one of two columns": case("(a IS NULL) <> (b IS NULL)", "a > 0", "b > 0"),
    "a column that is to stay empty": case("a IS NULL", "a > 0", problems="contradiction r1 r2"),
    "a parent without rows": case(table="a int, CHECK (false) NO INHERIT"),
    "other scopes": case({"check": "a > 9", "where": "b = 1"}, {"check": "a < 5", "where": "b = 2"}),
    "one scope": case(
        {"check": "a > 9", "where": "b = 1"}, {"check": "a < 5", "where": "b = 1"}, problems="dead-scope r1 r2"
    ),
    "NULL in a list": case("s IN ('a', NULL)", "f(a) IN (1, NULL)", problems="never-fails r1; never-fails r2"),
    "NULL in a list of what is forbidden": case("a NOT IN (1, NULL)"),
    "the type's own limits": case("length(s) <= 5", "a <= 2147483647", problems="never-fails r1; never-fails r2"),
    "NaN": case("price < 100"),
    "a cast that is there to raise": case("s IS NULL OR s::int IS NOT NULL"),
    "a where that is never true": case({"not_null": "a", "where": "b <> b"}, problems="never-fails r1"),
    "an enum as derive writes it": case({"accepted_values": "e", "values": ["s", "m", "l"], "route": "pipeline"}),
    "a weaker bound": case("a > 0", "a > 10", problems="redundant r1 r2"),
    "the same twice": case("a > 0", "a >= 1", problems="redundant r2 r1"),
    "two that imply a third": case("a <= b", "b <= c", {"not_null": "b"}, "a <= c", problems="redundant r4 r1 r2 r3"),
    "unless the middle is NULL": case("a <= b", "b <= c", "a <= c"),
    "a shadowed warning": case("a > 10", warning("a > 0"), problems="redundant r2 r1"),
    "a warning before the error": case("a > 0", warning("a > 10")),
    "a constraint behind a pipeline rule": case("a > 0", {"check": "a > 10", "route": "pipeline"}),
    "a rule and its constraint": case("a > 0", "b >= 1", table="a int CHECK (a > 0), b int CHECK (b > 0)"),
    "an edited rule and its constraint": case(
        {"check": "a < 0", "constraint": "k"}, table="a int CONSTRAINT k CHECK (a > 0)"
    ),
    "a list and a regular expression": case("s IN ('a', 'b')", "s ~ '^[a-z]$'", problems="redundant r2 r1"),
    "a wider key": case({"unique": "a"}, {"unique": ["b", "a"]}, problems="redundant r2 r1"),
    "a wider key that sees NULL": case({"unique": "a"}, {"unique": ["b", "a"], "nulls": "equal"}),
    "a key on some rows": case({"unique": "a", "where": "b > 0"}, {"unique": ["b", "a"]}),
    "a key beside its folding": case({"unique": "s"}, {"unique": "lower(s)"}, problems="redundant r1 r2"),
    "not_null beside a primary key": case({"primary_key": "a"}, {"not_null": "a"}),
    "a value that is too long": case(
        {"accepted_values": "s", "values": ["new", "cancelled"]}, problems="dead-value r1"
    ),
    "a value that a rule refuses": case(
        "s IN ('a', 'B', 'c')", "s ~ '^[a-z]'", "s <> 'zz' OR a > 0", problems="dead-value r1 r2; redundant r3 r1"
    ),
    "a misspelt value in a where": case(
        "s IN ('new', 'paid')", {"not_null": "a", "where": "s IN ('new', 'payed')"}, problems="dead-value r2 r1"
    ),
    "a default": case("a > 0", table="a int DEFAULT 0", problems="default-refused r1"),
    "a default that is rounded": case("a > 0", table="a numeric(4,2) DEFAULT 0.004", problems="default-refused r1"),
    "a default and a regular expression": case(
        "s ~ '@'", table="s text DEFAULT ''::text", problems="default-refused r1"
    ),
    "a default that needs another value": case("s <> 'new' OR a > 0", table="s text DEFAULT 'new', a int DEFAULT 0"),
    "a default and a warning": case(warning("a > 0"), table="a int DEFAULT 0"),
    "the time as a default": case("d <= now()", table="d timestamptz NOT NULL DEFAULT now()"),
    "SET NULL": case(
        table="a int NOT NULL CONSTRAINT k REFERENCES p ON DELETE SET NULL", problems="action-refused k a_not_null"
    ),
    "SET NULL by rules": case(
        {"foreign_key": "a", "references": "p", "on_update": "set null"},
        {"not_null": "a"},
        problems="action-refused r1 r2",
    ),
    "SET NULL of one column": case(
        table="a int NOT NULL, s text, FOREIGN KEY (a, s) REFERENCES p (id, code) ON DELETE SET NULL (s)"
    ),
    "SET DEFAULT": case(
        "a > 0",
        {"not_null": "a"},
        table="a int CONSTRAINT k REFERENCES p ON DELETE SET DEFAULT",
        problems="action-refused k r2",
    ),
    "a default of a domain": case(table="a zero", problems="default-refused a_zero"),
    "a default of JSON": case("j ? 'k'", table="j jsonb DEFAULT '{}'::jsonb", problems="default-refused r1"),
    "a default of an array": case("cardinality(l) > 0", table="l text[] DEFAULT '{}'", problems="default-refused r1"),
    "a default that a cast cuts": case("length(s) < 4", table="s text DEFAULT 'abcdef'::varchar(3)"),
    "a default that the type cuts": case("i <= interval '1 day'", table="i interval day DEFAULT '1 day 2 hours'"),
    "a generated time that is rounded": case(
        "b <= a", table="a timestamp, b timestamp(0) GENERATED ALWAYS AS (a) STORED", undecided="r1"
    ),
    "the end of the day": case("extract(hour FROM t) < 24", table="t time"),
    "a constraint that children lack": case(table="a int CHECK (a > 0), CHECK (a > 10) NO INHERIT"),
    "a key that keeps a duplicate": case({"unique": "a", "keep": "b"}, {"unique": ["a", "c"]}),
    "the start of a range": case({"unique": "lower(r)"}, {"unique": "r"}, table="r int4range"),
    "operators of a domain": case("a = b", "a::text <> b::text", table="a folded, b folded", undecided="r1 r2"),
    "NULLIF upon NULLIF": case("nullif(" * 30 + "a" + ", 1)" * 30 + " > 0", undecided="r1"),
    "other rows": case("a < (SELECT max(id) FROM p)", {"row_count": {"min": 1}}, undecided="r1 r2"),
    "a function that only a server has": case("f(a) = 1", undecided="r1"),
    "too hard": case("a::numeric * a * a + b::numeric * b * b <> c::numeric * c * c + 33", undecided="r1"),
}


def test_each_case_has_just_its_problems(work, wording):
    tables = {f"t{number}": described for number, described in enumerate(CASES.values())}
    work.write("schema.sql", TYPES + "".join(f"\nCREATE TABLE {name} ({case[0]});" for name, case in tables.items()))
    lint = ruleroute.lint({"tables": {name: {"rules": case[1]} for name, case in tables.items()}}, ddl="schema.sql")
    found = {name: ([], []) for name in ("p", "q", *tables)}
    for problem in lint.problems:
        found[problem.table.removeprefix("public.")][0].append((problem.code, *problem.rules))
    for one in lint.undecided:
        found[one.table.removeprefix("public.")][1].append(one.rule)
    assert (found.pop("p"), found.pop("q")) == (([], []), ([], []))
    assert {title: tuple(map(sorted, both)) for title, both in zip(CASES, found.values(), strict=True)} == {
        title: case[2:] for title, case in CASES.items()
    }
    wording(sorted({f"{problem.message}. {problem.remedy}" for problem in lint.problems}))
    wording(sorted({one.reason for one in lint.undecided}))


def test_a_server_settles_what_only_it_can_run_and_an_edited_rule_replaces_its_constraint(db, work):
    db.run(f"{TYPES} CREATE TABLE t (a int DEFAULT 7, b int)")
    work.rules({"name": "odd", "check": "f(a) > 0"}, {"name": "big", "check": "b > 10"})
    assert ruleroute.apply(db=db.url).ok
    work.rules({"name": "odd", "check": "f(a) > 0"}, {"name": "small", "check": "b < 5"})
    before = db.dump()
    lint = ruleroute.lint(db=db.url)
    assert ([(problem.code, problem.column) for problem in lint.problems], lint.undecided) == (
        [("default-refused", "a")],
        (),
    )
    assert db.refuses("INSERT INTO t (b) VALUES (11)")
    assert db.dump() == before


@pytest.mark.any_version
def test_what_a_trigger_may_set_is_not_taken_for_refused(db, work):
    ddl = """CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (a int DEFAULT 0 CHECK (a > 0), b int NOT NULL REFERENCES p ON DELETE SET NULL);
        CREATE TABLE u (a int DEFAULT 0, c int DEFAULT 0 CHECK (c > 0));
        CREATE FUNCTION mend() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.a := 1; new.b := 1; RETURN new; END';
        CREATE TRIGGER added BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION mend();
        CREATE TRIGGER changed BEFORE UPDATE ON u FOR EACH ROW EXECUTE FUNCTION mend();
        ALTER TABLE u ADD b int NOT NULL REFERENCES p ON DELETE SET NULL"""
    db.run(ddl)
    for source in ({"db": db.url}, {"ddl": work.write("schema.sql", ddl)}):
        assert [(problem.table, problem.column) for problem in ruleroute.lint(**source).problems] == [("public.u", "c")]


def test_t_sql_proves_nothing_of_what_its_types_round(work):
    ddl = """CREATE TABLE t (x smalldatetime CHECK (x >= '2024-01-01 00:00:20' AND x <= '2024-01-01 00:00:10'),
        a decimal(38,10) NOT NULL CHECK (a > 0), b decimal(38,10) NOT NULL CHECK (b > 0), CHECK (a * b <> 0),
        n int DEFAULT 0.5 CHECK (n = 0), [Set] int DEFAULT 0 CHECK ([Set] > 0))
        GO
        CREATE TRIGGER mend ON t INSTEAD OF INSERT AS INSERT INTO t ([Set]) VALUES (1)"""
    lint = ruleroute.lint(ddl=work.write("s.sql", ddl), dialect="sqlserver")
    assert lint.problems == ()
    assert lint.undecided


def test_rules_in_the_dialect_duckdb(work):
    tests = ["a > 10", "a BETWEEN 1 AND 5.5", "s IN ('x', 'y')", "s <> 'z'", "d >= '2020-01-02'", "d < '2020-01-01'"]
    tests += ["regexp_matches(u, 'a') OR u IS NULL", "year(e) > 3", "month(e) < 2"]
    rules = [{"name": f"r{at}", "check": test} for at, test in enumerate(tests)]
    columns = {"a": {"type": "int"}, "d": {"type": "date"}, "e": {"type": "date"}}
    work.tables({"t": {"rules": rules, "columns": columns}}, dialect="duckdb")
    assert {(problem.code, *problem.rules) for problem in ruleroute.lint().problems} == {
        *(("contradiction", "r0", "r1"), ("redundant", "r3", "r2"), ("contradiction", "r4", "r5"))
    }


def test_t_sql_knows_its_collation_and_its_types(work):
    ddl = """CREATE TABLE t (a tinyint CONSTRAINT byte CHECK (a >= 0), s varchar(3) CONSTRAINT d DEFAULT ('x'),
        flag bit DEFAULT ((0)) CONSTRAINT is_on CHECK (flag = 1), u nvarchar(9))"""
    rules = {"known": "s IN ('a', 'b')", "lower": "u = 'abc'", "upper": "u = 'ABC '"}
    work.tables({"t": {"rules": [{"name": name, "check": test} for name, test in rules.items()]}}, dialect="sqlserver")
    found = {(problem.code, *problem.rules) for problem in ruleroute.lint(ddl=work.write("s.sql", ddl)).problems}
    assert found == {("never-fails", "byte"), ("default-refused", "known"), ("default-refused", "is_on")}


def test_without_a_schema_the_types_come_from_the_rules(work, wording):
    work.rules({"check": "a > 1"}, {"check": "a < 2"}, {"check": "d > '2020-01-02'"}, {"check": "d < '2020-01-01'"})
    lint = ruleroute.lint()
    assert [problem.line for problem in lint.problems] == [13]
    wording(lint.warnings)
    work.rules({"check": "a > 1"}, {"check": "a < 2"}, columns={"a": {"type": "int"}})
    assert ([problem.code for problem in ruleroute.lint().problems], ruleroute.lint().warnings) == (
        ["contradiction"],
        (),
    )


@pytest.fixture
def faulty(work):
    work.write("schema.sql", "CREATE TABLE t (a int, s text);\nCREATE TABLE u (n int DEFAULT 0 CHECK (n > 0));")
    rules = """\
        ddl: schema.sql
        tables:
          t:
            rules:
              - {name: "big, [really]", check: a > 10}
              - {name: small, check: a < 5}
              - {name: named, check: "s <> '::%'"}
              - {name: again, check: "NOT s = '::%'"}
              - {name: pretty, check: initcap(s) = s, severity: W}
        """
    return work.write("ruleroute.yml", rules)


def test_the_formats(work, faulty, wording):
    done = {form: work.cli("lint", "--format", form) for form in ("text", "json", "sarif", "github")}
    assert {result.exit_code for result in done.values()} == {1}
    wording([done["text"].stdout, done["github"].stdout])
    data = json.loads(done["json"].stdout)
    assert [(p["code"], p["level"], p["table"], p["rules"]) for p in data["problems"]] == [
        ("contradiction", "error", "public.t", ["big, [really]", "small"]),
        ("default-refused", "error", "public.u", ["u_n_check"]),
        ("redundant", "warning", "public.t", ["again", "named"]),
    ]
    assert [(one["table"], one["rule"]) for one in data["undecided"]] == [("public.t", "pretty")]
    (run,) = json.loads(done["sarif"].stdout)["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places] == [
        *(("ruleroute.yml", 5), ("schema.sql", 2), ("ruleroute.yml", 8))
    ]
    assert {result["ruleId"] for result in run["results"]} < {rule["id"] for rule in run["tool"]["driver"]["rules"]}


def test_an_ignore_needs_a_reason_and_has_to_match(work, faulty, wording):
    def with_ignores(*ignores):
        work.write("ignores.yml", json.dumps({"lint": {"ignore": ignores}}))
        return [faulty, "ignores.yml"]

    lint = ruleroute.lint(
        with_ignores(
            {"code": "contradiction", "table": "t", "rules": ["sm*"], "reason": "closed for now"},
            {"table": "public.u", "reason": "theirs"},
            {"code": "redundant", "rules": ["other"], "reason": "idle"},
        )
    )
    assert (lint.ok, [problem.code for problem in lint.problems]) == (True, ["redundant"])
    assert [problem.ignored_for for problem in lint.ignored] == ["closed for now", "theirs"]
    wording(lint.warnings, about="warning")
    assert not any("contradiction" in said for said in ruleroute.plan([faulty, "ignores.yml"]).warnings)
    for ignore in ({"code": "redundant"}, {"code": "no-primary-key", "reason": "of the audit"}):
        with pytest.raises(ruleroute.InputError) as caught:
            ruleroute.lint(with_ignores(ignore))
        wording(caught.value, about="error|For example|Write")


def test_plan_and_apply_warn_before_they_lock_out_every_write(db, work, wording):
    db.run("CREATE TABLE t (a int NOT NULL CONSTRAINT theirs CHECK (a < 5), b int)")
    work.rules({"name": "big", "check": "a > 10"}, {"check": "b > 1"}, {"check": "b < 1", "severity": "W"})
    declined = work.cli("apply", "--db", db.url, input="n\n")
    (said,) = ruleroute.plan(db=db.url).warnings
    assert declined.output.index(said) < declined.output.index("Run these steps?")
    assert ruleroute.compile(db=db.url).warnings == (said,)
    wording(said)


def test_the_audit_says_the_same_of_existing_constraints(work):
    ddl = """CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, a int CONSTRAINT big CHECK (a > 10) CONSTRAINT small CHECK (a < 5),
            b int DEFAULT 0 CONSTRAINT positive CHECK (b > 0) CONSTRAINT signed CHECK (b > -9),
            p_id int NOT NULL CONSTRAINT parent REFERENCES p ON DELETE SET NULL,
            s varchar(1) CONSTRAINT known CHECK (s IN ('a', 'bc')), n smallint CONSTRAINT fits CHECK (n < 40000))"""
    findings = ruleroute.audit(ddl=work.write("schema.sql", ddl)).findings
    assert [(finding.code, finding.constraint) for finding in findings] == [
        *(("check-never-false", "fits"), ("contradiction", "big"), ("default-refused", "positive")),
        *(("action-refused", "parent"), ("dead-value", "known"), ("redundant", "signed")),
    ]


@pytest.mark.parametrize(
    ("command", "loaded"), [("explain", []), ("plan", []), ("lint", ["ruleroute.solver", "z3"])], ids=str
)
def test_only_a_question_loads_the_solver(work, command, loaded):
    work.write("schema.sql", "CREATE TABLE t (a int CHECK (a > 0))")
    work.tables({"t": {"rules": [{"check": "a > 0"}]}}, ddl="schema.sql")
    code = f"import sys, ruleroute; ruleroute.{command}(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert sorted({"duckdb", "ruleroute.solver", "z3"} & set(modules)) == loaded


def test_the_checks_of_real_schemas_are_decided(corpus):
    lints = [ruleroute.lint(ddl=corpus / "postgres" / file) for file in POSTGRES.values()]
    assert [one for lint in lints for one in lint.undecided] == []
    assert [(p.table, p.code, p.rules[0]) for lint in lints for p in lint.problems if p.level == "error"] == [
        ("purchasing.shipmethod", "default-refused", "CK_ShipMethod_ShipBase"),
        ("purchasing.shipmethod", "default-refused", "CK_ShipMethod_ShipRate"),
        ("public.payment", "action-refused", "payment_rental_id_fkey"),
    ]


@pytest.mark.slow
def test_the_server_confirms_their_errors(db, second_db, work, corpus):
    load(db, work, corpus, "adventureworks")
    for given, refusing in (("shiprate", "ShipBase"), ("shipbase", "ShipRate")):
        with pytest.raises(psycopg.errors.CheckViolation, match=refusing):
            db.run(f"INSERT INTO purchasing.shipmethod (name, {given}) VALUES ('by sea', 1)")
    load(second_db, work, corpus, "sakila")
    second_db.run("""SET session_replication_role = replica;
        INSERT INTO rental (rental_id, rental_date, inventory_id, customer_id, staff_id) VALUES (1, now(), 1, 1, 1);
        INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date) VALUES (1, 1, 1, 1, now());
        RESET session_replication_role""")
    with pytest.raises(psycopg.errors.NotNullViolation, match="rental_id"):
        second_db.run("DELETE FROM rental")
