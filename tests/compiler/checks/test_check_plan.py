"""The check plan, made from rules and DDL with no database."""

from pprint import pformat

import pytest

from engines import as_t_sql
from ruleroute.checks.plan import isolating, without_native_checks
from ruleroute.checks.script import scripted_checks
from ruleroute.engine.ddl import Ddl
from ruleroute.model import check_plan, row_steps
from ruleroute.model.row_steps import Needs, State
from ruleroute.project import open_project
from ruleroute.rules.file.paths import as_rules
from support import FIXTURES, assert_golden

SCHEMA = """
CREATE TABLE p (id int PRIMARY KEY, boss int);
CREATE TABLE sp (id int, boss int);
CREATE TABLE t (id int PRIMARY KEY, p_id int, code int, changed date, note text);
CREATE TABLE s (id int, p_id int, code text, changed date, seen text);
"""
TABLES = {
    "t": {
        "source": "s",
        "load": "upsert",
        "newer_by": "changed",
        "repeats": "collapse",
        "rules": [
            {"name": "one_code", "unique": "code", "keep": "seen DESC"},
            {"name": "positive", "check": "code > 0", "tolerate": "1%"},
            {"name": "has_p", "foreign_key": "p_id", "references": "p (id)"},
            {"name": "total", "check": "sum(code) > 0", "severity": "W"},
        ],
    },
    "p": {"source": "sp", "rules": [{"name": "has_boss", "foreign_key": "boss", "references": "p (id)"}]},
}


@pytest.fixture
def plan_for(work):
    def plan(dialect):
        work.tables(TABLES)
        ddl = work.write("schema.sql", SCHEMA if dialect == "postgres" else as_t_sql(SCHEMA))
        with open_project(as_rules("ruleroute.yml"), None, Ddl([ddl]), dialect, purpose="script") as project:
            return scripted_checks(project)

    return plan


def outline(steps):
    """Each node's kind, with the names of its rules."""
    lines = []
    for step in steps:
        checks = step.checks if isinstance(step, check_plan.RowChecks) else [step]
        names = [check.rule.rule.name for check in checks if isinstance(check, check_plan.Check)]
        lines.append(" ".join([type(step).__name__, *names]))
    return lines


def test_parents_come_first_and_a_cycle_is_judged_last(plan_for):
    (parent,), (child,) = plan_for("postgres").groups
    assert (parent.check.name.name, child.check.name.name) == ("p", "t")
    assert outline(parent.cascade.references) == ["OrphanCheck has_boss"]
    assert "OrphanCheck has_boss" not in outline(parent.steps)
    assert child.cascade is None


@pytest.mark.parametrize("dialect", ["postgres", "sqlserver"])
def test_each_engine_gets_the_same_nodes_in_the_same_order(plan_for, dialect):
    _, table = plan_for(dialect).tables.values()
    assert outline(table.rows) == ["Convert", "Collapse", "MergeWithTarget"]
    kinds = [line.split()[0] for line in outline(table.steps)]
    assert kinds == [
        "OrphanCheck",
        "AggregateCheck",
        "DuplicateCheck",
        "RowChecks",
        "Reject",
        "DuplicateCheck",
        "Reject",
    ]
    assert [(type(when.test), when.state) for when in table.rows[-1].states] == [
        (row_steps.IsIdentical, State.UNCHANGED),
        (row_steps.LacksDate, State.UNDATED),
        (row_steps.IsOlder, State.STALE),
    ]


def test_a_rule_has_no_say_on_a_value_that_did_not_convert(plan_for):
    _, table = plan_for("postgres").tables.values()
    needs = {check.rule.rule.name: check.needs for check in table.checks}
    assert needs["positive"] == needs["one_code"] == Needs(converted=("code",))
    assert needs["has_p"] == needs["code_type"] == Needs()


def test_a_rule_that_has_raised_is_planned_apart(plan_for):
    plan = plan_for("postgres")
    _, table = plan.tables.values()
    again = isolating(table, [2])
    assert "RowCheck positive" in outline(again.steps)
    assert [check.number for check in again.checks if check.is_isolated] == [2]
    assert [check.number for check in again.checks] == [check.number for check in table.checks]
    assert without_native_checks(plan) == plan


def test_a_plan_can_be_printed(plan_for):
    assert_golden(FIXTURES / "pinned" / "check_plan.txt", pformat(plan_for("postgres"), width=120) + "\n")
