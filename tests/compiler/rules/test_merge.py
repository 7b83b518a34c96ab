import json

import pytest

import ruleroute

DDL = """
CREATE TABLE a (id int PRIMARY KEY, age int NOT NULL CHECK (age >= 18), n int NOT NULL CHECK (n < 5), s varchar(5));
ALTER TABLE a ADD CONSTRAINT known CHECK (s IN ('x', 'y')), ADD UNIQUE (s);
CREATE TABLE b (id int NOT NULL);
CREATE TABLE c (id int NOT NULL);
"""
MINE = """\
# Our rules.
version: 1
tables:
    B:
        owner: crm   # no rules yet

    a:
        rules:
        # Minors are only watched.
        - fail_when: age < 18
          severity: W
        - not_null: n  # always
        - accepted_values: s
          values: [x, y]
        - name: other
          check: |
            n <> 3
        # The end of a.
project: sales
"""
MERGED = """\
# Our rules.
version: 1
tables:
    B:
        owner: crm   # no rules yet
        rules:
          - not_null: id

    a:
        rules:
        # Minors are only watched.
        - fail_when: age < 18
          severity: W
        - not_null: n  # always
        - accepted_values: s
          values: [x, y]
        - name: other
          check: |
            n <> 3
        - primary_key: id
          constraint: a_pkey
        - not_null: [id, age]
        - check: n < 5
          constraint: a_n_check
        - unique: s
          constraint: a_s_key

    public.c:
      rules:
        - not_null: id
        # The end of a.
project: sales
"""


def merge(work):
    return ruleroute.derive(ddl=work.write("schema.sql", DDL), out="ruleroute.yml", merge=True)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_new_rules_are_added_and_everything_else_is_left_alone(work, wording, encoding, newline):
    path = work.path / "ruleroute.yml"
    path.write_bytes(MINE.replace("\n", newline).encode(encoding))
    first = merge(work)
    assert path.read_bytes() == MERGED.replace("\n", newline).encode(encoding)
    assert (first.added, len(first.warnings)) == (7, 1)
    wording(first.warnings)
    assert (merge(work).added, path.read_bytes().decode(encoding)) == (0, MERGED.replace("\n", newline))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"tables": {"a": {"rules": [{"not_null": "n"}]}, "b": {}}}, indent=2),
        "tables: {}",
        "tables:\n  a:\n    rules: []\n  b: {rules: [{not_null: id},]}",
        "tables:\n  a:\n    rules:\n      - {not_null: n}",
    ],
)
def test_json_and_brackets(work, text):
    work.write("ruleroute.yml", text)
    merged = merge(work)
    assert len(ruleroute.explain().rules) == 10
    if text.startswith("{"):
        assert list(json.loads(merged.text)["tables"]) == ["a", "b", "public.c"]


def test_a_rule_with_the_constraints_name_and_another_meaning_is_reported_and_kept(work, wording):
    work.rules({"check": "s <> 'z'", "constraint": "known"}, table="a")
    merged = merge(work)
    assert merged.text.count("known") == 1
    wording(merged.warnings[0])


def test_a_list_that_tables_share_is_not_added_to(work, wording):
    text = "tables:\n  a:\n    rules: &shared\n      - not_null: id\n  b:\n    rules: *shared\n"
    path = work.write("ruleroute.yml", text)
    with wording.raises(ruleroute.InputError):
        merge(work)
    assert path.read_text() == text
