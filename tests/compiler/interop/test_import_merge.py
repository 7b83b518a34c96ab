"""`import --merge` and `import --check`, on a rule file and tests that are both edited."""

import json

import pytest
import yaml

import ruleroute

TESTS = """\
models:
  - name: t
    config: {materialized: incremental}
    columns:
      - name: id
        tests: [unique, not_null]
      - name: amount
        tests:
          - dbt_utils.accepted_range: {min_value: 0}
          - mystery
      - name: state
        tests:
          - accepted_values: {values: [a, b]}
"""
RANGE = "      - name: amount_accepted_range\n        check: amount >= 0\n"


class Files:
    def __init__(self, work):
        self.tests = work.write("models/s.yml", TESTS)
        self.rules = work.path / "ruleroute.yml"
        ruleroute.import_rules("models", out=self.rules)

    @property
    def text(self):
        return self.rules.read_text().partition("tables:\n")[2]

    def edit(self, path, old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    def merge(self, source="models"):
        """`check` must foretell it, and a second one must find nothing to do."""
        before = self.rules.read_bytes()
        checked = ruleroute.import_rules(source, check=True)
        assert self.rules.read_bytes() == before
        merged = ruleroute.import_rules(source, merge=True)
        assert (checked.changes, checked.text, checked.ok) == (merged.changes, merged.text, not merged.changes)
        after = self.rules.read_bytes()
        assert ruleroute.import_rules(source, merge=True).changes == ()
        assert self.rules.read_bytes() == after
        return [(change.action, change.rule) for change in merged.changes]


@pytest.fixture
def files(work):
    return Files(work)


def test_edits_alone_leave_nothing_to_merge(files):
    files.edit(files.rules, "    rules:\n", "    owner: sales  # since May\n    rules:\n      - check: id > 0\n")
    files.edit(files.rules, RANGE, "      # Refunds!\n      - {name: positive, check: amount >= 0, severity: warn}\n")
    files.edit(files.rules, "      - not_null: id\n", "")
    files.edit(files.rules, "[a, b]", "[a, b, z]")
    files.edit(files.rules, "incremental", "snapshot")
    before = files.rules.read_bytes()
    assert files.merge() == []
    assert files.rules.read_bytes() == before


def test_an_unedited_file_becomes_what_a_new_import_gives(files):
    files.edit(files.tests, "[unique, not_null]", "[{not_null: {config: {severity: warn}}}]")
    files.edit(files.tests, "min_value: 0", "min_value: 1")
    files.edit(
        files.tests, "[a, b]}", "[a, b, c]}\n          - not_null\n  - {name: u, tests: [{unique: {column_name: k}}]}"
    )
    files.edit(files.tests, "incremental", "table")
    assert sorted(action for action, _ in files.merge()) == ["add"] * 3 + ["remove"] + ["update"] * 4
    assert files.rules.read_text() == ruleroute.import_rules("models").text


def test_a_changed_test_keeps_the_rules_name_severity_and_comments(files):
    edited = "      # Refunds!\n      - name: positive\n        check: amount >= 0  # in cents\n        severity: W\n"
    files.edit(files.rules, RANGE, edited)
    expected = files.text.replace("amount >= 0", "amount >= 5")
    files.edit(files.tests, "min_value: 0", "min_value: 5")
    assert files.merge() == [("update", "positive")]
    assert files.text == expected


def test_where_both_have_changed_the_edit_stays_and_is_named_once(files, work, wording):
    files.edit(files.rules, "amount >= 0", "amount >= 7")
    files.edit(files.rules, "unique: id\n", "unique: id\n        severity: I\n")
    files.edit(files.rules, "      - accepted_values: state\n        values: [a, b]\n", "")
    files.edit(files.rules, "incremental", "snapshot")
    expected = files.text
    files.edit(files.tests, "min_value: 0", "min_value: 5")
    files.edit(files.tests, "[unique,", "[{unique: {severity: warn}},")
    files.edit(files.tests, "[a, b]", "[c]")
    files.edit(files.tests, "incremental", "view")
    wording(work.cli("import", "models", "--check").output)
    assert [action for action, _ in files.merge()] == ["keep"] * 4
    assert files.text == expected


@pytest.mark.parametrize(
    "edited",
    [
        RANGE + "        severity: W\n",
        RANGE.replace("amount_accepted_range", "positive"),
        RANGE.replace(">= 0", ">= 1"),
        RANGE.replace(">= 0", ">= 0  # in cents, not euros"),
        "      # Legal wants this.\n" + RANGE,
    ],
)
def test_an_edited_rule_outlives_its_test(files, edited):
    files.edit(files.rules, RANGE, edited)
    expected = files.text
    files.edit(files.tests, "          - dbt_utils.accepted_range: {min_value: 0}\n", "")
    assert [action for action, _ in files.merge()] == ["keep"]
    assert files.text == expected


def test_a_table_whose_tests_have_all_gone_stays_so_that_its_constraints_are_dropped(files, work):
    files.tests.unlink()
    work.write("models/other.yml", "models: [{name: u}]")
    assert [action for action, _ in files.merge()] == ["remove"] * 4
    assert yaml.safe_load(files.text) == {"public.t": {"materialized": "incremental", "rules": []}}
    work.write("models/s.yml", TESTS)
    assert [action for action, _ in files.merge()] == ["add"] * 4
    assert RANGE in files.text


def test_the_rules_of_other_inputs_stay(files, work, monkeypatch):
    work.write("soda.yml", "checks for t:\n  - missing_count(id) = 0\n  - row_count > 0\n")
    assert [action for action, _ in files.merge("soda.yml")] == ["add"]
    files.edit(files.tests, "[unique, not_null]", "[]")
    assert files.merge() == [("remove", "id_unique")]
    assert "not_null: id" in files.text
    monkeypatch.chdir("models")
    files.edit(files.tests, "min_value: 0", "min_value: 5")
    assert len(ruleroute.import_rules(".", out="../ruleroute.yml", check=True).changes) == 1


def test_a_test_that_moves_to_another_file_keeps_its_rule(files, wording):
    files.edit(files.rules, "unique: id\n", "unique: id\n        severity: I\n")
    files.tests.rename(files.tests.with_name("t.yml"))
    wording(ruleroute.import_rules("models/t.yml", check=True).warnings)
    assert files.merge() == []
    assert "models/s.yml," not in files.rules.read_text()


def test_a_file_without_a_record_keeps_its_rules_for_good(files, work):
    rules = "      - not_null: [id, state]\n      - {name: amount_accepted_range, check: amount > 9}\n"
    work.write("ruleroute.yml", f"tables:\n  t:\n    rules:\n{rules}      - {{unique: id, severity: W}}\n")
    changes = [("keep", "id_unique"), ("keep", "amount_accepted_range"), ("add", "state_accepted_values")]
    assert files.merge() == [*changes, ("update", None)]
    assert f"    materialized: incremental\n    rules:\n{rules}" in files.text
    files.edit(files.tests, "[unique, not_null]", "[]")
    assert [action for action, _ in files.merge()] == ["keep"] * 2


def test_a_test_may_become_another_kind_of_rule_and_its_note_follows(files):
    files.edit(files.tests, "[a, b]}", "[a, b], config: {error_if: '>2'}}")
    reference = """{relationships: {column_name: id, to: "ref('t')", field: id}}"""
    files.edit(
        files.tests, "models:", f"models:\n  - {{name: u, config: {{materialized: incremental}}, tests: [{reference}]}}"
    )
    files.merge()
    assert "# No foreign key" in files.text
    assert "accepted_values: state" not in files.text
    files.edit(files.tests, "name: u, config: {materialized: incremental}", "name: u, config: {materialized: table}")
    assert files.merge() == [("update", None)]
    assert "# No foreign key" not in files.text


def test_what_is_appended_to_the_file_counts(files):
    files.rules.write_text(files.rules.read_text() + "      - check: id > 0\n  mine:\n    rules: [{unique: id}]\n")
    assert files.merge() == []
    assert len(ruleroute.explain().rules) == 6


def test_a_rule_keeps_its_name_when_its_test_gets_another_and_still_goes_with_it(files):
    files.edit(files.tests, "{min_value: 0}", "{min_value: 1, name: floor}")
    assert files.merge() == [("update", "amount_accepted_range")]
    files.edit(files.tests, "dbt_utils.accepted_range", "unknown")
    assert files.merge() == [("remove", "amount_accepted_range")]


def test_a_rule_loses_its_first_keys_and_gains_a_neighbour(files):
    files.edit(files.tests, "[unique,", "[{unique: {where: id > 0}},")
    files.merge()
    files.edit(files.tests, "where: id > 0}},", "error_if: '>3'}}, {not_null: {where: id > 1}},")
    assert [action for action, _ in files.merge()] == ["update", "add"]
    assert "rules:\n      - query: " in files.text


def test_json_stays_json(files):
    files.rules.write_text(json.dumps(yaml.safe_load(files.rules.read_text()), indent=1))
    files.edit(files.tests, "[unique, not_null]", "[{not_null: {error_if: '>3'}}]")
    files.edit(
        files.tests, "accepted_values: {values: [a, b]}", "unique\n  - {name: u, tests: [{unique: {column_name: k}}]}"
    )
    files.merge()
    assert json.loads(files.rules.read_text()) == yaml.safe_load(ruleroute.import_rules("models").text)


def test_the_encoding_and_line_ends_stay(files):
    files.rules.write_bytes(f"# Größe\n{files.rules.read_text()}".replace("\n", "\r\n").encode("utf-16"))
    files.edit(files.tests, "min_value: 0", "min_value: 5")
    files.merge()
    text = files.rules.read_bytes().decode("utf-16")
    assert text.startswith("# Größe\r\n") and "amount >= 5\r\n" in text and "\n" not in text.replace("\r\n", "")


def test_the_commands(files, work, wording):
    files.edit(files.tests, "[unique, not_null]", "[unique]")
    files.edit(files.tests, "- mystery", "- not_null")
    behind = work.cli("import", ".", "--check", "--format", "json")
    assert (behind.exit_code, behind.stderr, json.loads(behind.stdout)["behind"]) == (1, "", True)
    assert json.loads(behind.stdout)["changes"][0].keys() == {"table", "rule", "action", "detail"}
    with pytest.raises(ruleroute.RulesFailed, match=r"public\.t"):
        ruleroute.import_rules("models", check=True).raise_for_status()
    options = ("--check", "--merge -r ruleroute.yml", "--check -o ruleroute.yml", "--merge -o new.yml")
    results = [work.cli("import", "models", *given.split()) for given in options]
    assert [result.exit_code for result in results] == [1, 0, 0, 0]
    assert (work.path / "new.yml").read_text() == ruleroute.import_rules("models").text
    wording([result.output for result in results])


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("", "", "--merge --check"),
        ("", "", "--merge --force"),
        ("", "", "-r ruleroute.yml"),
        ("", "", "--check -o missing.yml"),
        ("", "", "-o ruleroute.yml"),
        ("dialect: postgres", "dialect: sqlserver", "--merge"),
        ("unique: id", "uniqe: id", "--merge"),
        ("materialized=", "materialized is ", "--merge"),
        ("unique: id", "unique: id\n        route: constraint", "--merge"),
        ("[a, b]\n", "[a, b]\n  public.copy: *shared\n", "--merge"),
    ],
)
def test_what_cannot_be_merged_is_refused(files, work, wording, old, new, options):
    files.edit(files.rules, "  public.t:\n", "  public.t: &shared\n")
    files.edit(files.rules, old, new)
    files.edit(files.tests, "[unique,", "[{unique: {severity: warn}},")
    before = files.rules.read_bytes()
    wording(work.refusal("import", "models", *options.split()).split("for help.\n\n")[-1])
    assert files.rules.read_bytes() == before


def test_reject_parent_is_an_edit_that_outlasts_its_test(files):
    reference = "[unique, not_null, {relationships: {to: ref('p'), field: id}}]"
    files.edit(files.tests, "[unique, not_null]", reference)
    files.merge()
    files.edit(files.rules, "foreign_key: id\n", "foreign_key: id\n        reject_parent: true\n")
    files.edit(files.tests, "field: id", "field: code")
    assert [action for action, _ in files.merge()] == ["update"]
    assert "references: public.p (code)" in files.text
    assert "reject_parent: true" in files.text
    files.edit(files.tests, reference.replace("field: id", "field: code"), "[unique, not_null]")
    assert [action for action, _ in files.merge()] == ["keep"]
    assert "reject_parent: true" in files.text
