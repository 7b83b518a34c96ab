"""`promote` and `demote`."""

import json

import pytest

import ruleroute

pytestmark = pytest.mark.any_version

RULES = """\
# Ours.
tables:
  t:
    rules:
      - name: adult   # by law
        check: age >= 18
        severity: warning   # for now
      - {name: short, check: age < 200}
      - name: last
        check: |
          age <> 99
      # The rest.
      - not_null: [id, age, code]  # all three
        tags: [core]
  u:
    rules:
      - name: there
        not_null:
          - a  # first
          - b
      - {name: short, check: a > 0}
"""
EDITS = {
    "promote adult": ("severity: warning ", "severity: E "),
    "demote t.short --to i": ("age < 200}", "age < 200, severity: I}"),
    "demote last": ("<> 99\n", "<> 99\n        severity: W\n"),
    "demote age_not_null": (
        "[id, age, code]  # all three\n        tags: [core]\n",
        "[id, code]  # all three\n        tags: [core]\n"
        "      - not_null: age\n        tags: [core]\n        severity: W\n",
    ),
    "demote public.u.there_a": (
        "there\n        not_null:\n          - a  # first\n          - b\n",
        "there_b\n        not_null:\n          - b\n"
        "      - name: there_a\n        not_null: a  # first\n        severity: W\n",
    ),
    "promote last": ("", ""),
}


@pytest.mark.parametrize("command", EDITS)
def test_only_the_severity_changes(work, command):
    path = work.path / "ruleroute.yml"
    path.write_bytes(RULES.replace("\n", "\r\n").encode("utf-8-sig"))
    assert work.cli(*command.split()).exit_code == 0
    assert path.read_bytes() == RULES.replace(*EDITS[command]).replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize("column", "abc")
def test_json_stays_json(work, column):
    work.rules({"not_null": ["a", "b", "c"], "severity": "W"})
    ruleroute.promote(rule=f"{column}_not_null")
    assert json.loads((work.path / "ruleroute.yml").read_text())["tables"]["t"]["rules"] == [
        {"not_null": [other for other in "abc" if other != column], "severity": "W"},
        {"not_null": column, "severity": "E"},
    ]


def test_a_column_takes_a_condition_for_each_engine_along(work):
    work.write(
        "ruleroute.yml", "tables: {t: {rules: [{not_null: [a, b], where: {postgres: c > 0, sqlserver: c > 0}}]}}"
    )
    ruleroute.demote(rule=ruleroute.explain().rules[0].name)
    assert [(rule.severity, rule.route) for rule in ruleroute.explain().rules] == [("E", "check"), ("W", "pipeline")]


def test_it_shows_the_plan_and_the_rows_in_the_way_and_leaves_the_database_alone(db, work, wording):
    db.run("CREATE TABLE t AS SELECT unnest(ARRAY[3, 17, 44]) AS age")
    work.rules(
        {"name": "adult", "check": "age >= 18", "severity": "W"},
        {"name": "few", "row_count": {"max": 9}, "severity": "W"},
    )
    done = work.cli("promote", "adult", "--db", db.url)
    wording(done.stdout, about=r"ck_t_adult\b|\b2\b")
    assert (done.exit_code, db.constraints("t")) == (0, {})
    wording(ruleroute.promote(rule="few", db=db.url).warnings[0])
    ruleroute.apply(db=db.url)
    demoted = ruleroute.demote(rule="adult", db=db.url)
    assert (demoted.before, demoted.after, [step.phase for step in demoted.plan.steps]) == ("E", "W", ["drop"])
    wording(demoted.plan.steps[0].purpose)


SHARED = """\
x-soft: &soft {severity: W}
tables:
  t: {rules: &rules [{name: r, check: a > 0}]}
  u: {rules: *rules}
  v:
    rules:
      - <<: *soft
        name: merged
        check: a > 0
      - {name: noted, check: a > 1, severity: I}
"""


def test_a_rule_that_takes_its_severity_from_an_anchor_gets_its_own(work):
    path = work.write("ruleroute.yml", SHARED)
    ruleroute.promote(rule="merged")
    assert path.read_text() == SHARED.replace("        check: a > 0\n", "        check: a > 0\n        severity: E\n")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("demote t.r", 2),
        ("promote mreged", 2),
        ("demote noted", 2),
        ("promote merged --db postgresql:///none?host=/nonexistent", 3),
    ],
)
def test_a_refusal_leaves_the_file_alone(work, wording, command, code):
    path = work.write("ruleroute.yml", SHARED)
    done = work.cli(*command.split())
    assert (done.exit_code, path.read_text()) == (code, SHARED)
    drivers_words = "(?s)connection (is bad|failed): .*" if "--db" in command else None
    wording(done.stderr, varying=drivers_words)
