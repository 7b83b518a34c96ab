import codecs
import json

import jsonschema
import pytest
import yaml

import ruleroute
from ruleroute.model.privacy import COLUMN_KEYS
from ruleroute.rules.file import reader, rules, tables
from ruleroute.rules.file.batch_kinds import BATCH_KINDS
from ruleroute.rules.file.kinds import KINDS
from support import FIXTURES, ROOT, assert_golden

GOOD = "version: 1\ntables:\n  t:\n    rules:\n      - name: größe\n        check: |\n          a <> 'ü'\n"
SCHEMA = json.loads((ROOT / "ruleroute.schema.json").read_text())


@pytest.mark.parametrize("path", sorted((FIXTURES / "diagnostics").glob("*.yml")), ids=lambda path: path.stem)
def test_every_fault_of_a_file_is_reported_in_one_go(work, monkeypatch, path):
    monkeypatch.chdir(path.parent)
    done = work.cli("explain", "-r", path.name)
    assert_golden(path.with_suffix(".txt"), f"{done.stderr}exit {done.exit_code}\n")


def test_scalars_keep_their_written_text(db, work):
    db.run("CREATE TABLE t (a text)")
    values = "[NO, 010, 1.10, 1e3, on, 'null', null, ~, 12:30, 2020-01-01, '']"
    work.write("ruleroute.yml", f"tables: {{t: {{rules: [{{accepted_values: a, values: {values}}}]}}}}")
    work.roll_out(db)
    for value in ("NO", "010", "1.10", "1e3", "on", "null", "12:30", "2020-01-01", ""):
        assert not db.refuses(f"INSERT INTO t VALUES ('{value}')")
    for value in ("false", "8", "1.1", "None", "~"):
        assert db.refuses(f"INSERT INTO t VALUES ('{value}')")


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.replace("\n", "\r\n").encode("utf-16"),
        GOOD.encode("utf-16-be"),
        f"---\n{GOOD}---\n".encode(),
        json.dumps(yaml.safe_load(GOOD), indent="\t").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "utf-16 unmarked", "markers", "json"],
)
def test_a_file_reads_the_same_however_it_was_saved(work, saved):
    work.write("plain/rules.yml", GOOD)
    (work.path / "rules.yml").write_bytes(saved)
    assert ruleroute.compile("rules.yml").files == ruleroute.compile("plain/rules.yml").files


def test_a_code_page_is_refused_with_its_place(work, wording):
    (work.path / "ruleroute.yml").write_bytes(GOOD.encode("cp1252"))
    said = work.refusal("explain")
    assert said.startswith("ruleroute.yml:5:17: ")
    wording(said)


def test_json_may_escape_any_character(work):
    assert work.routed({"not_null": "a", "name": "ok \U0001f600 \\ud83d"})[0].name == "ok \U0001f600 \\ud83d"


@pytest.mark.parametrize(
    "line",
    [
        "age < 18   # a finding where this is TRUE",
        "age < 18 # minors",
        "age < 18 # 2024",
        "age < 18 #123",
        "age < 18 # age < 21 before",
        "age < 18 # age <= 17",
        "age < limit_ # minors and children",
        "age < limit_ # (see the contract)",
        "active # important",
        "age IS NULL # TODO: age = 0 too",
        "'flags # 4 = 0' # quoted",
    ],
)
def test_ordinary_comments_stay_legal(work, line):
    work.write("schema.sql", "CREATE TABLE t (age int, limit_ int, active bool, flags int)")
    work.write("ruleroute.yml", f"ddl: schema.sql\ntables:\n  t:\n    rules:\n      - fail_when: {line}\n")
    assert ruleroute.explain().rules[0].constraint


def test_anchors_and_merges_share_rules(work):
    text = """
        x-soft: &soft {severity: W}
        tables:
          a: {rules: &shared [{<<: *soft, not_null: id}, {<<: *soft, unique: id, severity: info}]}
          b: {rules: *shared}"""
    work.write("ruleroute.yml", text)
    assert [(rule.table, rule.severity) for rule in ruleroute.explain().rules] == [
        (f"public.{t}", s) for t in "ab" for s in "WI"
    ]


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (BOMB, "ruleroute.yml:7:31"),
        ("tables: " + "[" * 100_000, "ruleroute.yml:1"),
        ("tables: &loop [*loop]", "ruleroute.yml:1:16"),
        ("#" * (17 << 20), "ruleroute.yml"),
        ("tables: {t: {rules: [{check: " + "a + " * 20_000 + "1 > 0}]}}", "ruleroute.yml:1:30"),
        ("tables: {t: {rules: [{check: " + "NOT " * 500 + "a}]}}", "ruleroute.yml:1:30"),
        ("tables: {t: {rules: [{check: " + "(" * 20_000 + "a" + ")" * 20_000 + "}]}}", "ruleroute.yml:1:30"),
        ("tables: {t: {rules: [{check: a = '" + "x" * 100_000 + "'}]}}", "ruleroute.yml:1:30"),
        ("", "ruleroute.yml"),
        ("- a", "ruleroute.yml:1:1"),
        ("version: 2\ntables: {}", "ruleroute.yml:1:10"),
        ("tables: {}\n---\ntables: {}", "ruleroute.yml:3:1"),
        ("tables:\n\tt: {}", "ruleroute.yml:2:1"),
        ("tables: \x07", "ruleroute.yml:1:9"),
        ("dialect: oracle\ntables: {}", "ruleroute.yml:1:10"),
        ("tables: {t: {rules: [{primary_key: a}, {primary_key: b}]}}", "ruleroute.yml:1:41"),
        (
            "tables: {t: {rules: [{unique: a, constraint: k}]}, u: {rules: [{unique: b, constraint: k}]}}",
            "ruleroute.yml:1:88",
        ),
        ("tables: {t: {}, public.T: {}}", "ruleroute.yml:1:17"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_beyond_the_limits_or_the_format_is_refused(work, wording, text, place):
    work.write("ruleroute.yml", text)
    with pytest.raises(ruleroute.InputError) as refused:
        ruleroute.explain()
    (diagnostic,) = refused.value.diagnostics
    # Where too deep a nesting is noticed on its line depends on the YAML parser.
    assert f"{diagnostic.place}:".startswith(f"{place}:")
    wording(f"{diagnostic.message}\n{diagnostic.remedy}")


def test_sql_at_the_nesting_limit_works(work):
    assert work.routed({"check": "abs(" * 95 + "a" + ")" * 95 + " > 0"})[0].route == "check"
    assert "constraints.sql" in ruleroute.compile(dialect="sqlserver").files


def test_a_folder_is_read_whole_and_its_errors_come_together(work, wording):
    work.write("rules/a.yml", "tables: {a: {rules: [{not_null: id}]}}")
    work.write("rules/sub/b.json", '{"tables": {"b": {"rules": [{"not_null": "id"}]}}}')
    assert [rule.table for rule in ruleroute.explain("rules").rules] == ["public.a", "public.b"]
    work.write("rules/c.yaml", "tables: [")
    work.write("rules/d.yml", "tables: {a: {}}")
    said = work.refusal("explain", "-r", "rules")
    assert ("rules/c.yaml:" in said, "rules/d.yml:" in said) == (True, True)
    wording(said.splitlines()[-1])


def test_the_json_schema_has_exactly_the_keys_that_are_read():
    definitions = SCHEMA["$defs"]
    assert set(SCHEMA["properties"]) == {*reader.FILE_KEYS, "$schema"}
    assert set(definitions["table"]["properties"]) == set(tables.TABLE_KEYS)
    column = definitions["table"]["properties"]["columns"]["additionalProperties"]
    assert set(column["properties"]) == {"from", "type", *COLUMN_KEYS}
    kind_keys = {key for kind in (KINDS | BATCH_KINDS).values() for key in kind.keys}
    assert set(definitions["rule"]["properties"]) == {*KINDS, *BATCH_KINDS, *rules.COMMON_KEYS, *kind_keys}


def test_the_json_schema_takes_good_files_and_refuses_a_bad_one():
    validator = jsonschema.Draft7Validator(SCHEMA)
    validator.check_schema(SCHEMA)
    for name in ("chinook", "scripts"):
        validator.validate(yaml.safe_load((FIXTURES / name / "rules.yml").read_text()))
    validator.validate({"tables": {"t": {"rules": [{"check": {"postgres": "a", "sqlserver": "a = 1"}}]}}})
    bad = [{"chek": "a"}, {"check": "a", "unique": "a"}, {"foreign_key": "a"}, {"check": "a", "severity": "x"}]
    for rule in (*bad, {"check": {"oracle": "a"}}):
        assert not validator.is_valid({"tables": {"t": {"rules": [rule]}}})


@pytest.mark.parametrize(
    "rule",
    [
        "not_null:\xa0a",
        "check: a\xa0> 0",
        "not_null: a\u200b",
    ],
)
def test_a_hidden_character_in_a_faulty_line_is_named(work, wording, rule):
    work.write("ruleroute.yml", f"tables:\n  t:\n    rules:\n      - {rule}\n")
    result = work.cli("plan", "--ddl", work.write("s.sql", "CREATE TABLE t (a int);"))
    assert result.exit_code == 2
    wording(result.stderr)
