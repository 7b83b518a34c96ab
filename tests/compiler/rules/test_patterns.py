"""Rule sets, and entries that are for many tables."""

import json

import jsonschema
import pytest
import yaml

import ruleroute
from support import ROOT, counts, everything_shown

DDL = """
CREATE TABLE tenant_a.member (id int, age int, email text, made date);
CREATE TABLE tenant_b.member (id int, age int, email text, made date);
CREATE TABLE tenant_b.visit (id int, made date) PARTITION BY RANGE (id);
CREATE TABLE tenant_b.visit_1 PARTITION OF tenant_b.visit DEFAULT;
CREATE TABLE tenant_b.alembic_version (version_num text);
CREATE VIEW tenant_b.adult AS SELECT id FROM tenant_b.member;
CREATE TABLE tenant_old.member (id int);
CREATE TABLE core.member (id int);
"""
RULES = """
ddl: schema.sql
vars: {min_age: 18, level: E}
rule_sets:
  audited:
    - not_null: made
tables:
  tenant_*.*:
    exclude: tenant_old
    owner: platform
    use: [audited]
  tenant_?.member:
    owner: crm
    use: audited
    rules:
      - name: adult
        check: age >= {{min_age}}
        owner: legal
      - {name: mailed, not_null: email, severity: "{{level}}"}
  tenant_b.member:
    owner: sales
    rules:
      - not_null: [id, made]
"""


@pytest.fixture
def rules(work):
    work.write("schema.sql", DDL)
    return work.write("ruleroute.yml", RULES)


def owners(**options):
    found = {}
    for rule in ruleroute.explain(**options).rules:
        found.setdefault(rule.table, {})[rule.name] = rule.owner
    return found


def test_a_table_gets_the_rules_of_all_entries_and_the_settings_of_the_narrowest(rules):
    assert owners() == {
        "tenant_a.member": {"made_not_null": "crm", "adult": "legal", "mailed": "crm"},
        "tenant_b.member": {"made_not_null": "sales", "id_not_null": "sales", "adult": "legal", "mailed": "sales"},
        "tenant_b.visit": {"made_not_null": "platform"},
    }


def test_the_files_of_a_folder_share_variables_sets_and_tables(rules, work):
    whole = owners()
    for key, value in yaml.safe_load(RULES).items():
        for number, name in enumerate(value if key != "ddl" else ()):
            work.write(f"rules/{key}{number}.yml", json.dumps({key: {name: value[name]}}))
    assert owners(rules="rules", ddl="schema.sql") == whole


def test_the_json_schema_takes_all_of_it():
    validator = jsonschema.Draft7Validator(json.loads((ROOT / "ruleroute.schema.json").read_text()))
    validator.validate(yaml.safe_load(RULES))
    for wrong in ({"vars": {"run": 1}}, {"rule_sets": {"a": [{"chek": "a"}]}}, {"tables": {"t": {"gate": "{x}"}}}):
        assert not validator.is_valid(wrong)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("tenant_?.member:", "tenant_?.membr:", 12),
        ("tenant_?.member:", "client_*.member:", 12),
        ("tenant_?.member:", "tenant_*.ad*:", 12),
        ("tenant_?.member:", "*.member:", 12),
        ("tenant_?.member:", "'*_a.member':", 13),
        ("use: audited", "use: audit", 14),
        ("owner: crm", "source: core.member", 13),
        ("owner: crm", "file: member.csv", 13),
        ("owner: sales", "exclude: visit", 21),
        ("not_null: [id, made]", "{name: adult, check: age > 1}", 16),
        ("not_null: made", "{foreign_key: id, references: client_*.member (id)}", 6),
    ],
)
def test_a_fault_is_reported_where_it_is_written(rules, wording, old, new, line):
    rules.write_text(RULES.replace(old, new))
    with wording.raises(ruleroute.InputError, at=f"ruleroute.yml:{line}"):
        ruleroute.explain()


def test_one_fault_of_many_tenants_is_one_error(work, wording):
    work.write("schema.sql", "".join(f"CREATE TABLE t{number:02}.member (id int);" for number in range(30)))
    work.rules({"not_null": "age"}, table="t*.member")
    with wording.raises(ruleroute.InputError) as caught:
        ruleroute.explain(ddl="schema.sql")
    assert len(caught.value.diagnostics) == 1


def test_without_a_schema_the_pattern_stands_for_its_tenants(work, wording):
    work.rules({"name": "adult", "check": "age >= 18"}, table="tenant_*.member")
    assert owners() == {"tenant_*.member": {"adult": None}}
    work.write("m.csv", "age\n17\n")
    for table, name in ((None, "tenant_*.member"), ("tenant_a.member", "tenant_a.member")):
        run = ruleroute.check(file="m.csv", tables=table, store=False)
        assert (run.tables[0].table, counts(run)) == (name, {"adult": 1})
    for command in (ruleroute.compile, lambda: ruleroute.export(to="odcs")):
        with wording.raises(ruleroute.InputError):
            command()


def test_a_shared_rule_changes_its_severity_for_all_or_none(rules, wording):
    for name in ("tenant_b.member.adult", "mailed"):
        with wording.raises(ruleroute.InputError):
            ruleroute.demote(rule=name)
    assert rules.read_text() == RULES
    assert ruleroute.demote(rule="adult").tables == ("tenant_b.member", "tenant_a.member")
    assert rules.read_text() == RULES.replace("owner: legal\n", "owner: legal\n        severity: W\n")


def test_a_pattern_s_rule_is_shared_though_only_one_table_is_named(work):
    work.tables({"core.*": {"rules": [{"name": "r", "not_null": "a"}]}, "core.t": {"owner": "crm"}})
    with pytest.raises(ruleroute.InputError, match="shares r"):
        ruleroute.demote(rule="core.t.r")


def test_a_merge_leaves_patterns_alone(rules, work):
    work.write("schema.sql", DDL.replace("made date", "made date NOT NULL").replace("age int", "age int UNIQUE"))
    assert ruleroute.derive(ddl="schema.sql", tables="tenant_?.member", out=rules, merge=True).added == 2
    before, after = (yaml.safe_load(text)["tables"] for text in (RULES, rules.read_text()))
    assert {name for name in after if after[name] != before.get(name)} == {"tenant_a.member", "tenant_b.member"}


def test_an_export_has_plain_rules(rules, work):
    ruleroute.export(to="odcs", out="contract.yaml", vars={"min_age": 21})
    ruleroute.import_rules("contract.yaml", out="back.yml")

    def described(path, **options):
        return {(r.table, r.fingerprint, r.owner) for r in ruleroute.explain(path, ddl="schema.sql", **options).rules}

    assert described("back.yml") == described("ruleroute.yml", vars={"min_age": 21})


@pytest.mark.any_version
def test_each_tenant_loads_its_own_rows_and_refers_to_its_own_tables(db, work):
    for tenant, team in (("t_a", 1), ("t_b", 2)):
        db.run(f"CREATE SCHEMA {tenant}; CREATE TABLE {tenant}.member (team int, email text)")
        db.run(f"CREATE SCHEMA {tenant}_in; CREATE TABLE {tenant}_in.team AS SELECT {team} AS id")
        db.run(f"CREATE TABLE {tenant}.team (id int PRIMARY KEY)")
        work.write(f"in/{tenant}/member.csv", f"team,email\n1,one@{tenant}\n2,two@{tenant}\n")
    inner = {"check": "team IN (SELECT id FROM t_?.team)", "severity": "W"}
    member = {
        "file": "in/{{schema}}/{{table}}.csv",
        "rules": [{"foreign_key": "team", "references": "t_?.team"}, inner],
    }
    tables = {"t_?.team": {"source": "{{schema}}_in.{{table}}"}, "t_?.member": member}
    work.tables(tables)
    assert [table.table for table in ruleroute.check(db=db.url, tables="t_b.*", store=False).tables] == [
        "t_b.team",
        "t_b.member",
    ]
    run = ruleroute.load(db=db.url)
    assert db.rows("TABLE t_a.member UNION ALL TABLE t_b.member") == [(1, "one@t_a"), (2, "two@t_b")]
    names = [[rule.name for rule in table.rules] for table in run.tables if table.table.endswith("member")]
    assert names[0] == names[1]
    work.tables({**tables, "*.*": {"columns": {"email": {"pii": True}}}})
    assert [row.data["email"] for row in ruleroute.findings(db=db.url, rows=True).rows] == ["***"] * 2
    assert len(ruleroute.status(db=db.url).tables) == 4
    db.run("DROP SCHEMA t_b CASCADE")
    assert {table.table for table in ruleroute.status(db=db.url, as_of="2100-01-01").tables} == {
        "t_a.team",
        "t_a.member",
    }


@pytest.mark.any_version
def test_a_pattern_marks_the_column_wherever_it_is(db, work, wording):
    db.run("CREATE VIEW v AS SELECT 'ann@x' AS email; CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE u (email text)")
    named = {"v": {"rules": [{"check": "email = ''"}]}, "t": {"rules": [{"check": "n = 0"}]}}
    work.tables({"*": {"columns": {"email": {"pii": True}}}, **named})
    run = ruleroute.check(db=db.url)
    assert {t.table: t.rules[0].examples[0].value for t in run.tables} == {
        "public.v": {"email": "***"},
        "public.t": {"n": "1"},
    }
    db.run("CREATE TABLE w (contact text)")
    work.write("w.csv", "email\nbob@x\n")
    loaded = {"columns": {"contact": {"from": "email"}}, "rules": [{"check": "contact = ''"}]}
    work.tables({"*": {"columns": {"email": {"pii": True}}}, "w": loaded})
    assert "bob@x" not in everything_shown(db, work, "load w --file w.csv", "findings --rows")
    work.tables({"*": {"columns": {"emial": {"pii": True}}}, **named})
    with wording.raises(ruleroute.InputError):
        ruleroute.check(db=db.url, store=False)


def test_a_misspelt_exclusion_is_warned_of(rules, wording):
    rules.write_text(RULES.replace("exclude: tenant_old", "exclude: [tenant_old, tenant_b.vist]"))
    wording(ruleroute.explain().warnings)


def test_a_table_keeps_the_calendar_of_its_pattern_s_file(work):
    work.write("t.csv", "made\n2030-01-04\n")
    fresh = {"rules": [{"freshness": "made", "error_after": "2d"}]}
    work.write("rules/a.yml", json.dumps({"calendar": {"days": ["mon", "fri"]}, "tables": {"*": fresh}}))
    work.write("rules/b.yml", "tables: {t: {owner: crm}}")
    assert ruleroute.check("rules", file="t.csv", as_of="2030-01-07T12:00", store=False).ok


def test_an_import_adds_no_rule_that_a_set_gives(work):
    columns = [{"name": name, "tests": ["not_null"]} for name in ("made", "id")]
    work.write("models.yml", json.dumps({"version": 2, "models": [{"name": "t", "columns": columns}]}))
    work.write("ruleroute.yml", "rule_sets: {s: [not_null: made]}\ntables:\n  t:\n    use: s\n")
    changes = ruleroute.import_rules("models.yml", merge=True).changes
    assert [change.rule for change in changes if change.action == "add"] == ["id_not_null"]
    assert ruleroute.import_rules("models.yml", check=True).ok


def test_files_are_checked_for_the_tenant_that_is_named(work, wording):
    work.write("in/t_a/m.csv", "n\n0\n")
    rules = [{"name": "r", "check": "n > 0"}]
    work.tables(
        {"t_*.m": {"file": "in/{{schema}}/m.csv", "rules": rules}, "core.m": {"file": "in/*/m.csv", "rules": rules}}
    )
    assert counts(ruleroute.check(tables="core.m", store=False)) == {"r": 1}
    assert counts(ruleroute.check(tables="t_a.*", store=False)) == {"r": 1}
    with wording.raises(ruleroute.InputError):
        ruleroute.check(store=False)


@pytest.mark.any_version
@pytest.mark.parametrize(("pattern", "sound", "odd"), [("t_*.m", "t_a.m", "t_b.m"), ("t_a.*", "t_a.m", "t_a.odd")])
def test_a_table_that_lacks_a_column_does_not_stop_the_load_of_another(db, work, pattern, sound, odd):
    db.run(f"CREATE SCHEMA t_a; CREATE SCHEMA t_b; CREATE TABLE {sound} (n int); CREATE TABLE {odd} (other int)")
    work.rules({"check": "n > 0"}, table=pattern)
    ruleroute.load(db=db.url, tables=sound, file=work.write("m.csv", "n\n1\n"))
    assert db.rows(f"TABLE {sound}") == [(1,)]
    with pytest.raises(ruleroute.InputError) as caught:
        ruleroute.check(db=db.url)
    assert [broken.table for broken in caught.value.run.broken] == [odd]
