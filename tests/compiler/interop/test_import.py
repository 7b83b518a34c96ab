"""The other formats that rules are imported from, and the command itself."""

import json
import shlex
import sys

import pytest
import yaml
from sqlalchemy import create_engine

import ruleroute
from peer_dbt import verdict
from support import FIXTURES, ROOT, assert_golden, counts
from tsql.checker import complaints

pytestmark = pytest.mark.any_version

CASES = FIXTURES / "import"
SODA = yaml.safe_load((CASES / "soda.yml").read_text())


def verdicts(db, work, document):
    """With the dirt of shop.sql, and without."""
    ruleroute.import_rules(work.write("in.yml", json.dumps(document)), out="ruleroute.yml", force=True, strict=True)
    said = []
    for rows in ("everything", "sale_copy"):
        db.run(f"TRUNCATE sale; INSERT INTO sale TABLE {rows}")
        said.append(verdict(*ruleroute.check(db=db.url, store=False).tables[0].rules))
    return " ".join(said)


@pytest.fixture(scope="module")
def shop(module_db):
    module_db.script(CASES / "shop.sql")
    module_db.run("CREATE TABLE everything AS TABLE sale")
    return module_db


@pytest.mark.parametrize(("check", "expected"), SODA["sodacl"], ids=str)
def test_sodacl(shop, work, check, expected):
    assert verdicts(shop, work, {"checks for SALE": [check]}) == expected


@pytest.mark.parametrize(("column", "check", "expected"), SODA["contract"] + SODA["older contract"], ids=str)
def test_soda_contracts(shop, work, column, check, expected):
    body = {"columns": [{"name": column, "checks": [check]}]} if column else {"checks": [check]}
    assert verdicts(shop, work, {"dataset": "SALE" if "type" in check else "shop/db/public/sale", **body}) == expected


def test_sodacl_filters_configurations_and_loops(shop, work):
    filtered = {"filter sale [old]": {"where": "id < 102"}, "checks for sale [old]": ["missing_count(code) = 0"]}
    assert verdicts(shop, work, filtered) == "pass pass"
    configured = {"configurations for sale": {"valid values for land": ["DE", "AT"]}}
    assert verdicts(shop, work, configured | {"checks for sale": ["invalid_count(land) = 0"]}) == "fail pass"
    looped = {"for each dataset T": {"datasets": ["sale"], "checks": ["invalid_count(land) = 0"]}}
    assert verdicts(shop, work, configured | looped) == "fail pass"
    added = {"checks for sale": [{"invalid_count(land) = 0": {"valid values": ["FR"]}}]}
    assert verdicts(shop, work, configured | added) == "pass pass"


def test_a_time_without_a_zone_is_in_utc_for_a_freshness(db, work):
    db.run(f"ALTER DATABASE {db.name} SET timezone = 'Asia/Tokyo'")
    db.run("CREATE TABLE t AS SELECT now() AT TIME ZONE 'UTC' AS plain, now() AS zoned")
    work.write("in.yml", "checks for t:\n  - freshness(plain) < 1h\n  - freshness(zoned) < 1h\n")
    ruleroute.import_rules("in.yml", out="ruleroute.yml", strict=True)
    assert [*counts(ruleroute.check(db=db.url, store=False)).values()] == [0, 0]


def contract(*properties, **more):
    part = {"name": "Sales", "physicalName": "sale", "properties": list(properties), **more}
    buyers = {
        "name": "people",
        "id": "b",
        "physicalName": "buyer",
        "properties": [{"name": "no", "physicalName": "id"}],
    }
    return {"apiVersion": "v3.1.0", "kind": "DataContract", "schema": [part, buyers]}


@pytest.mark.parametrize(
    ("column", "said", "expected"),
    [
        ("code", {"required": True}, "fail pass"),
        ("code", {"unique": True}, "fail pass"),
        ("buyer", {"relationships": [{"to": "people.no"}]}, "fail pass"),
        ("buyer", {"relationships": [{"to": "schema/b/properties/no"}]}, "fail pass"),
        ("amount", {"logicalTypeOptions": {"minimum": -5, "format": "f32"}}, "pass pass"),
        ("amount", {"logicalTypeOptions": {"minimum": -5, "exclusiveMinimum": True}}, "fail pass"),
        ("amount", {"logicalTypeOptions": {"exclusiveMaximum": 5000}}, "fail pass"),
        ("amount", {"logicalTypeOptions": {"multipleOf": 10}}, "fail pass"),
        ("starts", {"logicalTypeOptions": {"maximum": "2020-01-04"}}, "fail pass"),
        ("note", {"logicalTypeOptions": {"minLength": 1}}, "fail pass"),
        ("code", {"logicalTypeOptions": {"pattern": "^AB-\\d$"}}, "fail pass"),
        ("buyer", {"quality": [{"metric": "nullValues", "mustBeLessThan": 3}]}, "warn pass"),
        ("buyer", {"quality": [{"metric": "nullValues", "mustBe": 0, "severity": "warning"}]}, "warn pass"),
        ("buyer", {"quality": [{"metric": "nullValues", "mustBeLessThan": 25, "unit": "percent"}]}, "fail pass"),
        (
            "note",
            {"quality": [{"metric": "missingValues", "arguments": {"missingValues": [None, ""]}, "mustBe": 2}]},
            "pass fail",
        ),
        (
            "grade",
            {"quality": [{"metric": "invalidValues", "arguments": {"validValues": ["A", "B", None]}, "mustBe": 0}]},
            "fail pass",
        ),
        ("code", {"quality": [{"rule": "duplicateCount", "mustBeLessThan": 2}]}, "fail pass"),
        (
            "amount",
            {"quality": [{"type": "sql", "query": "SELECT max({property}) FROM {object}", "mustBeBetween": [0, 5000]}]},
            "fail pass",
        ),
        (
            "amount",
            {"quality": [{"type": "sql", "query": "select count(*) from sale where amount < 0", "mustBe": 0}]},
            "fail pass",
        ),
        (
            "amount",
            {
                "quality": [
                    {"type": "sql", "query": "select count(*) from sale where id > 2 group by id > 0", "mustBe": 2}
                ]
            },
            "fail pass",
        ),
    ],
)
def test_odcs(shop, work, column, said, expected):
    assert verdicts(shop, work, contract({"name": "It", "physicalName": column, **said})) == expected


def test_an_odcs_key_keeps_its_stated_order_and_a_view_takes_no_constraint(db, work):
    members = [{"name": name, "primaryKey": True, "primaryKeyPosition": at} for name, at in (("a", 2), ("b", 1))]
    members[0]["classification"] = "Restricted"
    text = ruleroute.import_rules(work.write("c.yml", json.dumps(contract(*members))), out="ruleroute.yml").text
    assert yaml.safe_load(text)["tables"]["public.sale"]["columns"] == {"a": {"sensitivity": "restricted"}}
    db.run("CREATE TABLE sale (a int, b int)")
    ruleroute.apply(db=db.url)
    assert list(db.constraints("sale").values()) == ["PRIMARY KEY (b, a)"]
    assert (
        ruleroute.import_rules(work.write("c.yml", json.dumps(contract(*members, physicalType="view")))).constraints
        == 0
    )


GATE = [
    {"type": "not_null", "column": "a", "label": "has an a"},
    {"type": "unique", "column": "id"},
    {"type": "min_rows", "value": 4},
    {"type": "max_rows", "value": 3},
    {"type": "custom_sql", "sql": "SELECT * FROM {{ upstream }} WHERE id > 1;"},
]


@pytest.mark.parametrize(("holds", "loaded"), [(True, 0), (False, 3)])
def test_a_quality_gate_judges_the_whole_batch(db, work, holds, loaded):
    db.run("CREATE TABLE t (id int, a int); CREATE TABLE s AS VALUES (1, 1), (2, NULL), (3, 3)")
    db.run("ALTER TABLE s RENAME column1 TO id; ALTER TABLE s RENAME column2 TO a")
    work.write("gate.json", json.dumps({"fail_on_error": holds, "rules": GATE}))
    assert "--table" in work.cli("import", "gate.json").stderr
    assert work.cli("import", "gate.json", "--table", "t", "-o", "ruleroute.yml").exit_code == 0
    run = ruleroute.load(db=db.url, tables="t", source="s")
    assert counts(run) == {"has an a": 1, "id_unique": 0, "row_count": 1, "row_count_2": 0, "custom_sql": 2}
    severity = "E" if holds else "W"
    assert ({rule.severity for rule in run.tables[0].rules}, len(db.rows("TABLE t"))) == ({severity}, loaded)
    assert ("gate: batch" in (work.path / "ruleroute.yml").read_text()) == holds


RULE_TABLE = """\
check_type,schema_name,table_name,id1_column,id2_column,id3_column,\
check_column,where_clause,severity,message,max_occurrence
constraint,inbox,person,id,,,age,age < 18,W,"Under 18, it seems",
constraint,inbox,person,id,,,land,land IS NULL,E,No land,
constraint,inbox,person,id,,,land,land IS NOT NULL AND \
NOT EXISTS (SELECT FROM inbox.land l WHERE l.code = person.land),E,,
constraint,inbox,land,code,,,code,code IS NULL,E,,
unique,inbox,land,code,,,code,,E,,1
unique,inbox,person,id,,,"age, land",,E,Twins,1
unique,inbox,person,id,,,land,,I,,2
guess,inbox,person,id,,,age,,E,,
"""


@pytest.mark.parametrize("live", [False, True])
def test_a_rule_table_constrains_targets_and_never_staging(db, work, live):
    db.run("CREATE SCHEMA inbox; CREATE SCHEMA core; CREATE TABLE inbox.person (id int, age int, land text)")
    db.run("CREATE TABLE inbox.land AS SELECT 'DE' AS code; CREATE TABLE core.land (code text)")
    db.run("CREATE TABLE core.person (LIKE inbox.person)")
    db.run("INSERT INTO inbox.person VALUES (1, 17, 'DE'), (2, 30, NULL), (3, 40, 'DE'), (4, 40, 'DE'), (5, 50, 'X')")
    path = work.write("rules.csv", RULE_TABLE)
    db.run(f"CREATE TABLE checks ({RULE_TABLE.partition(chr(10))[0].replace(',', ' text,')} int)")
    db.psql("-c", f"\\copy checks FROM '{path}' CSV HEADER")
    given = {"rule_table": "checks", "db": db.url} if live else {"inputs": path}
    result = ruleroute.import_rules(**given, out="ruleroute.yml")
    assert (result.tests, result.translated, result.constraints) == (8, 7, 0)
    assert not ruleroute.plan(db=db.url).steps
    ruleroute.import_rules(**given, out="ruleroute.yml", force=True, target_schema="core")
    ruleroute.apply(db=db.url)
    assert list(db.constraints("core.person").values()) == ["UNIQUE (age, land)"]
    assert db.not_null("core.person") == {"land"}
    assert db.constraints("inbox.person") == db.constraints("inbox.land") == {}
    ruleroute.load(db=db.url)
    assert db.column("SELECT id FROM core.person") == [1]
    assert db.rows("SELECT message, row_key FROM ruleroute.finding WHERE severity = 'W'") == [
        ("Under 18, it seems", {"id": "1"})
    ]
    assert work.cli("import", path, "--target-schema", "inbox").exit_code == 2


MODELS = """
    from sqlalchemy import CheckConstraint, Enum, ForeignKey, Index, String, UniqueConstraint, func
    from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

    class Base(DeclarativeBase):
        pass

    class User(Base):
        __tablename__ = "user"
        id: Mapped[int] = mapped_column(primary_key=True)
        mail: Mapped[str] = mapped_column("Mail", String(80))
        kind: Mapped[str | None] = mapped_column(Enum("a", "b", name="kind"))
        __table_args__ = (CheckConstraint('''"Mail" LIKE '%@%' ''', name="has_at"),)

    class Post(Base):
        __tablename__ = "post"
        id: Mapped[int] = mapped_column(primary_key=True)
        user_id: Mapped[int] = mapped_column(ForeignKey("user.id", ondelete="CASCADE"))
        slug: Mapped[str | None] = mapped_column(String(40))
        __table_args__ = (UniqueConstraint("user_id", "slug"), Index("any_case", func.lower(slug), unique=True))
"""


def test_sqlalchemy_models_give_the_constraints_that_they_create(db, work):
    work.write("blog_app/tables.py", MODELS)
    result = ruleroute.import_rules("blog_app.tables:Base", out="ruleroute.yml", strict=True)
    engine = create_engine(db.url.replace("postgresql:", "postgresql+psycopg:"))
    sys.modules["blog_app.tables"].Base.metadata.create_all(engine)
    engine.dispose()
    plan = ruleroute.plan(db=db.url)
    assert (plan.steps, plan.already_enforced >= 10, result.constraints) == ((), True, 10)
    assert [f.code for f in ruleroute.audit(db=db.url, codes="constraint-without-rule").findings] == []
    elsewhere = yaml.safe_load(ruleroute.import_rules("blog_app.tables:Base", schema="blog").text)["tables"]
    assert [rule["references"] for rule in elsewhere["blog.post"]["rules"] if "references" in rule] == [
        "blog.user (id)"
    ]
    assert "dbo.post:" in ruleroute.import_rules("blog_app.tables:Base", dialect="sqlserver").text


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.yml", "colour: red", "a.yml"),
        ("a.yml", "", "a.yml"),
        ("a.yml", "models:\n  - name: t\n   tests: [", "a.yml:3:4"),
        ("a.yml", "models:\n  - 5", "a.yml:2:5"),
        ("a.yml", "models:\n  - columns: []", "a.yml:2:5"),
        ("a.yml", "apiVersion: v2.2.2\nkind: DataContract", "a.yml:1:1"),
        ("a.json", '{"metadata": {"dbt_schema_version": "x"}, "results": []}', "a.json"),
        ("a.json", '{"metadata": {"dbt_schema_version": "x"', "a.json:1:40"),
        ("a.csv", "table_name,severity\nt,E\n", "a.csv"),
        ("nowhere.yml", None, "nowhere.yml"),
        ("no_such.module:Base", None, "no_such.module:Base"),
        ("json:loads", None, "json:loads"),
    ],
)
def test_wrong_input_is_named(work, wording, name, content, place):
    if content is not None:
        work.write(name, content)
    result = work.cli("import", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"{place}: ")
    wording(result.stderr)


def test_an_import_replaces_no_file_unasked_and_never_its_input(work):
    work.write("in.yml", "checks for t:\n  - row_count > 0\n")
    work.write("out.yml", "mine")
    assert work.cli("import", "in.yml", "-o", "out.yml").exit_code == 2
    assert work.cli("import", "in.yml", "-o", "in.yml", "--force").exit_code == 2
    assert ((work.path / "out.yml").read_text(), "checks for" in (work.path / "in.yml").read_text()) == ("mine", True)


def test_the_corpus_imports_and_the_page_has_its_figures(corpus, work):
    files = sorted(path for path in (corpus / "rules").glob("*/*") if "json-schema" not in path.name)
    results = {path: ruleroute.import_rules(path) for path in files}
    for result in results.values():
        work.write("ruleroute.yml", result.text)
        assert len(ruleroute.explain().rules) == result.rules
        assert result.text.count("# Not translated") == len(result.untranslated) == result.tests - result.translated
        assert all(listed.line for listed in result.untranslated)
    of_dbt = [result for path, result in results.items() if path.parent.name == "dbt"]
    assert sum(result.tests for result in of_dbt) == 380
    assert [u for result in of_dbt for u in result.untranslated if not u.test.startswith("dbt_")] == []
    figures = {
        f"{path.parent.name}/{path.name}": (r.tests, r.translated, r.constraints, r.hooked)
        for path, r in results.items()
    }
    figures["All"] = tests, translated, *_ = tuple(map(sum, zip(*figures.values(), strict=True)))
    assert translated >= 0.8 * tests
    page = ROOT / "docs/import.md"
    head = "| --- | ---: | ---: | ---: | ---: |\n"
    before, _, after = page.read_text().partition(head)
    table = "".join(f"| {name} | {' | '.join(map(str, row))} |\n" for name, row in figures.items())
    assert_golden(page, before + head + table + after[after.index("\n\n") + 1 :])


def test_what_is_imported_for_sql_server_parses_and_binds(work, wording):
    tests = yaml.safe_load((CASES / "dbt_tests.yml").read_text())
    text = (
        yaml.safe_dump({"models": [{"name": "sale", "tests": tests}]})
        .replace("||", "+")
        .replace(": active", ": active = 1")
    )
    result = ruleroute.import_rules(work.write("in.yml", text), dialect="sqlserver", out="ruleroute.yml")
    wording(sorted({listed.reason for listed in result.untranslated}))
    assert {listed.test.split("_")[3] for listed in result.untranslated} == {"median", "quantile"}
    columns = (
        "due datetime2, id int, buyer int, land varchar(9), code varchar(9), grade varchar(9), amount money, paid money"
    )
    ddl = "".join(
        f"CREATE TABLE {name} ({columns}, note varchar(9), starts date, ends date, seen datetime2, active bit)\nGO\n"
        for name in ("sale", "sale_copy", "buyer")
    )
    queries = [
        rule["query"].replace("{{source}}", "sale")
        for rule in yaml.safe_load(result.text)["tables"]["dbo.sale"]["rules"]
        if "query" in rule
    ]
    script = ruleroute.compile().files["checks.sql"].replace("[landing].[feed]", "sale_copy")
    assert len(queries) > 15
    assert complaints(work.path, [ddl + sql for sql in (script, *queries)]) == []


def test_sodas_freshness_and_patterns_bind_on_sql_server(work):
    checks = ["freshness(seen) < 1d", {"invalid_count(code) = 0": {"invalid regex": "^(x|y)$", "filter": "id > 1"}}]
    work.write("in.yml", json.dumps({"checks for t": checks}))
    ruleroute.import_rules("in.yml", dialect="sqlserver", out="ruleroute.yml", strict=True)
    ddl = "CREATE TABLE t (id int, seen date, code varchar(9))\nGO\n"
    assert complaints(work.path, [ddl + ruleroute.compile().files["checks.sql"]]) == []


def test_the_pre_commit_hook_validates_without_a_database(work):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    for hook, of_contradiction in zip(hooks, (0, 1), strict=True):
        program, *arguments = shlex.split(hook["entry"])
        for rule, code in (({"not_null": "a"}, 0), ({"not_nul": "a"}, 2), ({"check": "a > a"}, of_contradiction)):
            work.rules(rule)
            assert (program, work.cli(*arguments, env={"RULEROUTE_DB": "no database"}).exit_code) == ("ruleroute", code)


@pytest.mark.parametrize(
    "said",
    [
        {"requierd": True},
        {"quality": [{"metric": "nullValues", "mustBe": 0, "severty": "warning"}]},
        {"logicalTypeOptions": {"pattern": "^\\d{5}\\b"}},
        {"properties": [{"name": "inner", "required": True}]},
    ],
)
def test_what_a_contract_may_mean_otherwise_is_listed(work, said):
    result = ruleroute.import_rules(work.write("c.yml", json.dumps(contract({"name": "a", **said}))))
    assert (result.tests, result.rules) == (1, 0)


def test_servers_that_disagree_need_a_schema(work):
    servers = [{"type": "postgres", "schema": name} for name in ("staging", "staging_dev")]
    work.write("c.yml", json.dumps(contract({"name": "a", "required": True}) | {"servers": servers}))
    assert "--schema" in work.cli("import", "c.yml").stderr
    assert [ruleroute.import_rules("c.yml", schema=name).constraints for name in ("staging", "core")] == [0, 1]
