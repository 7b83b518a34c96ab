"""What PostgreSQL makes of a row is possible in the formulas; and where nothing is guessed, nothing else is."""

import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import psycopg
import pytest
import yaml

from ruleroute.engine.ddl import Ddl
from ruleroute.model.trials import Outcome
from ruleroute.model.value_types import TEXTS, Family
from ruleroute.project import open_project
from ruleroute.proofs.goals import Goal
from ruleroute.proofs.reasoner import reasoning
from ruleroute.rules.file.paths import as_rules
from support import FIXTURES

FOLDER = FIXTURES / "predicates"
DDL = FOLDER / "predicates.sql"
ROWS = 10
MORE_VALUES = {
    "price": ["NaN"],
    "unit price": ["-2.5", "0", "0.125", "3.5", "NaN", "Infinity", "-Infinity"],
    "born": ["0001-01-01", "2000-02-29", "2100-03-01", "2021-12-31"],
    "dur": ["0 days", "1 days", "30 days", "-2 days"],
    "feeling": ["low", "ok", "high"],
}


def cases(name):
    fields = [line.split("\t") for line in (FOLDER / name).read_text(encoding="utf-8").splitlines()[1:]]
    return [text for text, kind, *_ in fields if kind in ("single-row", "exact", "guessed")]


def solver_value(text, family):
    if text is None or family in TEXTS or text.lower().strip("-") in ("nan", "infinity", "24:00"):
        return "24:00:00" if text == "24:00" else text
    readers = {
        Family.BOOLEAN: lambda word: word == "true",
        Family.DATE: date.fromisoformat,
        Family.TIMESTAMP: datetime.fromisoformat,
        Family.ZONED: datetime.fromisoformat,
        Family.TIME: time.fromisoformat,
        Family.INTERVAL: lambda days: timedelta(int(days.split()[0])),
        Family.OTHER: str,
        Family.BINARY: str,
        Family.UUID: str,
    }
    return readers.get(family, Decimal)(text)


def on_server(db, table, predicate, row):
    """By a CHECK, since that is what a proof is about."""
    names = ", ".join(f'"{name}"' for name in row)
    try:
        with db.connection.transaction(force_rollback=True):
            db.connection.execute(
                f"INSERT INTO {table} ({names}) VALUES ({', '.join(['%s'] * len(row))})", [*row.values()]
            )
    except psycopg.errors.CheckViolation:
        return Outcome.FAILS
    except (psycopg.DataError, psycopg.NotSupportedError):
        return Outcome.RAISES
    return Outcome.PASSES


@pytest.fixture(scope="module")
def target(unicode_db):
    unicode_db.run(DDL.read_text(encoding="utf-8"))
    return unicode_db


def disagreements(target, work, predicates, rows=ROWS):
    """Gives them, and the predicates in which nothing is guessed."""
    values = yaml.load((FOLDER / "values.yml").read_text(encoding="utf-8"), yaml.BaseLoader)
    values = {name: [*values.get(name, ()), *MORE_VALUES.get(name, ())] for name in {*values, *MORE_VALUES}}
    values["flag"].remove("ab ")
    draw = random.Random(20).choice
    work.rules(*({"check": predicate} for predicate in predicates))
    wrong = []
    exact = []
    with open_project(as_rules("ruleroute.yml"), None, Ddl([DDL])) as project, reasoning(project) as reasoner:
        table = reasoner.table(project.tables[0].name)
        for predicate, routed in zip(predicates, project.tables[0].rules, strict=True):
            (rule,) = table.row_rules([routed])
            prover = reasoner.prover(table, [rule])
            exact += [] if prover[rule].guesses else [predicate]
            with target.connection.transaction(force_rollback=True):
                target.connection.execute(f"ALTER TABLE t ADD CHECK ({predicate}\n)")
                for _ in range(rows):
                    row = {name: draw([*values.get(name, ()), None]) for name in rule.columns} or {"id": "1"}
                    known = {name: solver_value(row[name], table.domain(name).family) for name in rule.columns}
                    plain = [name for name in rule.columns if table.domain(name).family is not Family.OTHER]
                    pins = [Goal(prover.solutions.pinned(known, plain))]
                    nulls = {prover.encoder.column(name).null: row[name] for name in {*rule.columns} - {*plain}}
                    pins += (Goal(null if text is None else f"(not {null})") for null, text in nulls.items())
                    outcome = on_server(target, "t", predicate, row)
                    others = Goal(f"(not {prover[rule].of_outcome(outcome)})")
                    is_possible = not prover.is_impossible([*pins, Goal(prover[rule].of_outcome(outcome))])
                    if not is_possible or not (prover[rule].guesses or prover.is_impossible([*pins, others])):
                        wrong.append((predicate, row, outcome))
                        print("W", predicate, row, outcome.name, is_possible, prover.solutions._limits)
    return wrong, exact


def test_each_operation_means_what_it_does_on_the_server(target, work):
    lines = [line.split("\t") for line in (FOLDER / "solver.tsv").read_text(encoding="utf-8").splitlines()[1:]]
    wrong, exact = disagreements(target, work, [predicate for predicate, _ in lines])
    assert wrong == []
    assert exact == [predicate for predicate, kind in lines if kind == "exact"]


@pytest.mark.slow
def test_so_does_each_of_the_classified_predicates(target, work):
    assert disagreements(target, work, [*cases("predicates.tsv"), *cases("more.tsv")], rows=3)[0] == []
