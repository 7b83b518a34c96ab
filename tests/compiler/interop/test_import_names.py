"""An import arrives at the tables that the other tool reads, and each of its options has an effect or is refused."""

import json
import textwrap

import pytest
import yaml

import ruleroute
from peer_dbt import dbt


def rules_of(*inputs, **options):
    tables = yaml.safe_load(ruleroute.import_rules(list(inputs), strict=True, **options).text)["tables"]
    return {name: table["rules"] for name, table in tables.items()}


def reasons(*inputs, **options):
    return [listed.reason for listed in ruleroute.import_rules(list(inputs), **options).untranslated]


def test_each_version_of_a_model_gets_its_rules(work):
    model = {"name": "fares", "latest_version": 2, "versions": [{"v": 1}, {"v": 2}]}
    work.write("s.yml", json.dumps({"models": [model | {"columns": [{"name": "id", "tests": ["not_null"]}]}]}))
    assert rules_of("s.yml") == {"public.fares_v1": [{"not_null": "id"}], "public.fares_v2": [{"not_null": "id"}]}


PROJECT = {
    "dbt_project.yml": """
        name: shop
        profile: shop
        quoting: {identifier: false}
        models:
          shop:
            +materialized: table
            marts: {+schema: marts, renamed: {+alias: by_project}}
            loose: {+materialized: view}
        seeds: {+schema: seeded}
    """,
    "models/schema.yml": """
        sources:
          - name: app
            schema: Landing
            quoting: {schema: false, column: true}
            tables:
              - {name: kept, identifier: Kept, columns: [{name: Id, tests: [not_null]}]}
              - name: folded
                identifier: FOLDED
                quoting: {identifier: false}
                columns: [{name: Id, quote: false, tests: [not_null]}]
        seeds: [{name: lands, columns: [{name: id, tests: [not_null]}]}]
        snapshots: [{name: past, columns: [{name: id, tests: [not_null]}]}]
        models:
          - name: fares
            tests: [{unique: {column_name: code}}]
            columns: [{name: id, tests: [not_null]}, {name: zone, tests: [not_null]}]
            versions:
              - {v: 1, config: {alias: fares_of_old}, columns: [{include: all, exclude: [zone]}]}
              - v: 1.5
                defined_in: between
                data_tests: []
                columns: [{include: [zone]}, {name: more, tests: [unique]}]
              - {v: 10}
          - {name: renamed, columns: [{name: id, tests: [not_null]}]}
          - {name: in_file, config: {alias: outranked}, columns: [{name: id, tests: [not_null]}]}
          - {name: seen, columns: [{name: id, tests: [not_null]}]}
          - name: Trips
            columns:
              - {name: a, tests: [{relationships: {to: "ref('fares')", field: id}}]}
              - {name: b, tests: [{relationships: {to: "ref('fares', v=1)", field: id}}]}
              - {name: c, tests: [{relationships: {to: "ref('undescribed')", field: id}}]}
    """,
    **{f"models/{name}.sql": "select 1" for name in ("fares", "fares_v1", "between", "Trips", "loose/seen")},
    "models/marts/renamed.sql": "select 1",
    "models/marts/in_file.sql": "{# {{ config(alias='no') }} #} {{ config(alias='by_file', schema='own') }} select 1",
    "models/marts/undescribed.sql": "{{ config({'alias': 'found'}) }} select 1",
    "seeds/lands.csv": "id\n1\n",
    "snapshots/s.sql": """
        {% snapshot past %}
        {{ config(target_schema='history', unique_key='id', strategy='check', check_cols='all') }} select 1 as id
        {% endsnapshot %}
    """,
}
PLACED = {
    'landing."Kept"': ['not_null "Id" pipeline'],
    "landing.folded": ["not_null id pipeline"],
    "history.past": ["not_null id"],
    "public_seeded.lands": ["not_null id"],
    "public.fares_of_old": ["not_null id", "unique code"],
    "public.fares_v1_5": ["not_null zone", "unique more"],
    "public.fares_v10": ["not_null id", "not_null zone", "unique code"],
    "public_marts.by_project": ["not_null id"],
    "public_own.by_file": ["not_null id"],
    "public.seen": ["not_null id"],
    "public_marts.found": [],
    "public.trips": [
        "foreign_key a public.fares_v10 (id)",
        "foreign_key b public.fares_of_old (id)",
        "foreign_key c public_marts.found (id)",
    ],
}


def placed(*inputs, **options):
    def short(rule):
        rule.pop("name", None)
        return " ".join([next(iter(rule)), *rule.values()])

    return {table: sorted(map(short, rules)) for table, rules in rules_of(*inputs, **options).items()}


@pytest.fixture
def shop(work):
    for name, text in PROJECT.items():
        work.write(f"shop/{name}", text)
    return work.path / "shop"


def test_a_projects_files_say_where_its_tables_are(shop):
    assert placed(shop, schema="public") == placed(shop / "models/schema.yml", schema="public") == PLACED


def test_dbt_puts_them_there_too(db, shop):
    dbt(db, shop, "parse")
    assert placed(shop / "target/manifest.json") == PLACED


ONE_TEST = "models: [{name: t, columns: [{name: a, tests: [not_null]}]}]"
REFERRING = ONE_TEST.replace("not_null", """{relationships: {to: "ref('other')", field: id}}""")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dbt_project.yml", "name: p\nmodels: {p: {+schema: marts}}"),
        ("dbt_project.yml", "name: p\nmodels: {p: {t: {+enabled: false}}}"),
        ("models/t.sql", "{{ config(alias=var('name')) }}"),
        ("models/t.sql", "{% if x %}{{ config(alias='u') }}{% endif %}"),
        ("models/t.sql", "{{ config(materialized='ephemeral') }}"),
        ("macros/m.sql", "{% macro generate_schema_name(a, b) %}"),
        ("macros/m.sql", "{% macro postgres__test_not_null(a, b) %}"),
        ("tests/generic/m.sql", "{% test not_null(a, b) %}"),
        ("models/s.yml", REFERRING),
        ("models/s.yml", """sources: [{name: s, schema: "{{ var('s') }}", tables: [{name: t, tests: [unique]}]}]"""),
    ],
)
def test_what_only_dbt_could_place_is_listed(work, wording, name, text):
    for path, content in ({"dbt_project.yml": "name: p", "models/s.yml": ONE_TEST} | {name: text}).items():
        work.write(f"p/{path}", content)
    (said,) = reasons("p")
    wording(said)


def manifest(work, *models, **more):
    nodes = {}
    for package, name, relation in models:
        database, schema, _ = relation.split(".")
        key = f"model.{package}.{name}"
        common = {"name": name, "package_name": package}
        nodes[key] = common | {"resource_type": "model", "relation_name": relation, "database": database}
        nodes[key] |= {"schema": schema, "config": {"materialized": "table"}}
        nodes[f"test.{key}"] = common | {"resource_type": "test", "attached_node": key}
        nodes[f"test.{key}"]["test_metadata"] = {"name": "not_null", "kwargs": {"column_name": package}}
    metadata = {"dbt_schema_version": "v12", "project_name": "own", "adapter_type": "postgres"}
    return work.write("manifest.json", json.dumps({"metadata": metadata, "nodes": nodes, "sources": {}} | more))


def test_models_of_one_name_in_two_packages_stay_apart(work):
    path = manifest(work, ("own", "t", "d.a.t"), ("theirs", "t", "d.b.t"))
    assert placed(path) == {"a.t": ["not_null own"], "b.t": ["not_null theirs"]}


def test_tables_of_another_database_are_listed(work, wording):
    path = manifest(work, ("own", "t", "d.a.t"), ("own", "u", "d.a.u"), ("own", "v", "far.a.v"))
    wording(reasons(path))
    for database in ("one", "two"):
        work.write(f"{database}.yml", f"dataset: x/{database}/s/t\nchecks: [row_count]")
    first, second = reasons("one.yml", "two.yml")
    wording([first, second])


def test_a_manifest_is_held_to_its_engine_and_its_macros(work, wording):
    path = manifest(work, ("own", "t", "d.a.t"), macros={"macro.own.test_not_null": {}})
    wording(reasons(path)[0])
    with pytest.raises(ruleroute.InputError, match="--dialect postgres"):
        ruleroute.import_rules(path, dialect="sqlserver")


CONTRACT = {"apiVersion": "v3.1.0", "kind": "DataContract"}
INPUTS = {
    "dbt.yml": ONE_TEST,
    "sodacl.yml": "checks for t:\n  - missing_count(a) = 0",
    "soda.yml": "dataset: x/d/s/t\ncolumns: [{name: a, checks: [missing]}]",
    "odcs.yml": json.dumps(CONTRACT | {"schema": [{"name": "t", "properties": [{"name": "a", "required": True}]}]}),
    "gate.json": '{"fail_on_error": true, "rules": [{"type": "not_null", "column": "a"}]}',
    "table.csv": "check_type,table_name,where_clause\nconstraint,t,a IS NULL\n",
    "plain_models.py": "from sqlalchemy import *\nall = MetaData()\nTable('t', all, Column('a', Text, nullable=False))",
}


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("manifest.json", {"--encoding"}),
        ("dbt.yml", {"--encoding", "--schema"}),
        ("sodacl.yml", {"--encoding", "--schema"}),
        ("soda.yml", {"--encoding"}),
        ("odcs.yml", {"--encoding", "--schema"}),
        ("gate.json --table t", {"--encoding", "--schema", "--table"}),
        ("table.csv", {"--encoding", "--schema", "--target-schema"}),
        ("plain_models:all", {"--schema"}),
    ],
)
def test_an_option_is_used_or_refused(work, wording, given, used):
    manifest(work, ("own", "t", "d.a.t"))
    for name, text in INPUTS.items():
        work.write(name, text)
    for option, value in {
        "--schema": "chosen",
        "--table": "chosen",
        "--target-schema": "chosen",
        "--encoding": "cp1252",
    }.items():
        result = work.cli("import", *(given.split()[:1] if option == "--table" else given.split()), option, value)
        if option in used:
            assert (result.exit_code, "chosen" in result.stdout) == (0, value == "chosen"), option
        else:
            assert (result.exit_code, result.stdout, option in result.stderr) == (2, "", True), option
            wording(result.stderr)


def test_a_database_is_only_for_a_rule_table(work, wording):
    with wording.raises(ruleroute.InputError):
        ruleroute.import_rules(work.write("s.yml", ONE_TEST), db="postgresql:///unused")


def test_bare_names_in_sql_are_in_the_inputs_schema(db, work, wording):
    db.run("CREATE SCHEMA core; CREATE TABLE core.t AS SELECT 1 AS a; CREATE TABLE core.u AS SELECT 1 AS a")
    db.run("CREATE TABLE public.u (a int)")
    checks = [
        {"failed rows": {"fail query": "WITH w AS (SELECT a FROM u) SELECT t.a FROM t JOIN w USING (a)"}},
        {"failed rows": {"fail condition": "a IN (SELECT a FROM u WHERE 'from u' <> '')"}},
        {"row_count = 0": {"filter": "a IN (SELECT a FROM u)"}},
        {"failed rows": {"fail query": "SELECT 1 FROM t, u"}},
    ]
    work.write("in.yml", json.dumps({"checks for t": checks}))
    result = ruleroute.import_rules("in.yml", schema="core", out="ruleroute.yml")
    wording([listed.reason for listed in result.untranslated])
    assert [rule.findings for rule in ruleroute.check(db=db.url, store=False).tables[0].rules] == [1, 1, 1]


def test_sodas_configurations_and_filters_hold_across_files(work):
    work.write("a.yml", "checks for t [new]:\n  - missing_count(a) = 0")
    work.write("b.yml", "configurations for t:\n  missing values for a: [n/a]\nfilter t [new]:\n  where: id > 1")
    (rule,) = rules_of("a.yml", "b.yml")["public.t"]
    assert (rule["fail_when"], rule["where"]) == ("a IS NULL OR a IN ('n/a')", "id > 1")


@pytest.mark.parametrize(
    "text",
    [
        "checks for ${ TABLE }:\n  - row_count > 0",
        "checks for t: []\nreconciliation r:\n  checks: [rows diff = 0]",
        "dataset: x/d/s/t\nreconciliation: {checks: [row_count_diff]}",
        "checks for t:\n  - invalid_count(a) = 0: {valid values: [x, null]}",
        "checks for t:\n  - m = 0: {m query: 'SELECT 1, 2'}",
    ],
)
def test_what_soda_reads_otherwise_is_listed(work, wording, text):
    (said,) = reasons(work.write("in.yml", text))
    wording(said)


def test_a_rule_table_has_names_with_blanks_and_rules_that_are_switched_off(work, wording):
    rows = """\
        check_type,schema_name,table_name,where_clause,is_active
        constraint,Inbox,Order Lines,a < 0,Y
        constraint,Inbox,Order Lines,b < 0,N
    """
    result = ruleroute.import_rules(work.write("rules.csv", textwrap.dedent(rows)))
    wording([listed.reason for listed in result.untranslated])
    assert yaml.safe_load(result.text)["tables"] == {
        'inbox."Order Lines"': {"rules": [{"fail_when": "a < 0", "route": "pipeline"}]}
    }


@pytest.mark.parametrize("regex", [r"^[A-Z]{2}\d$", "^(new|paid)$", "@"])
def test_a_regular_expression_for_sql_server_is_what_compile_makes_of_it(work, regex):
    work.rules({"check": f"code ~ '{regex}'"})
    work.write("t.sql", "CREATE TABLE t (code nvarchar(9))")
    compiled = ruleroute.compile(dialect="sqlserver", ddl="t.sql").files["constraints.sql"]
    member = {"name": "code", "logicalTypeOptions": {"pattern": regex}}
    for document in (
        {"checks for t": [{"invalid_count(code) = 0": {"valid regex": regex}}]},
        CONTRACT | {"schema": [{"name": "t", "properties": [member]}]},
    ):
        (rule,) = rules_of(work.write("in.yml", json.dumps(document)), dialect="sqlserver")["dbo.t"]
        assert f"CHECK ({rule['check']})" in compiled


def test_a_regular_expression_that_sql_server_cannot_hold_is_listed(work):
    work.write("in.yml", "checks for t:\n  - invalid_count(a) = 0: {valid regex: '^(ab)+$'}")
    assert "2025" in reasons("in.yml", dialect="sqlserver")[0]
