"""What must hold for every rule. The last test breaks the product on purpose, to show that these bite."""

from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import ruleroute
import strategies as some
from ruleroute.model.conditions import NotNull
from ruleroute.model.expression import Op
from ruleroute.routing import reading, recognise, router
from ruleroute_postgres.checks import rows
from ruleroute_postgres.checks.members import KeyRows
from ruleroute_postgres.language import calls, judge
from ruleroute_postgres.sql import conditions

WIDTH = ["single-row", "temporal", "cross-row", "cross-table"]
ddl = st.sampled_from([some.DDL, None])


def w_and_i_never_reach_the_schema(work, db):
    @given(st.lists(some.any_rule, min_size=1, max_size=3), st.sampled_from("WI"), ddl)
    def holds(rules, severity, schema):
        routed = work.routed(*({**rule, "severity": severity} for rule in rules), ddl=schema)
        assert {rule.route for rule in routed} == {"pipeline"}
        assert "ALTER" not in ruleroute.compile().files["constraints.sql"]

    return holds


def the_clock_never_reaches_the_schema(work, db):
    @given(some.any_rule, some.any_predicate, some.clock, st.sampled_from(["AND", "OR", "="]), ddl)
    def holds(rule, predicate, clock, connective, schema):
        routed = work.routed({"check": f"({predicate}) {connective} ({clock})"}, {**rule, "where": clock}, ddl=schema)
        assert {rule.route for rule in routed} == {"pipeline"}
        assert "single-row" not in {rule.rule_class for rule in routed}

    return holds


def reading_more_never_makes_a_rule_more_enforceable(work, db):
    @given(some.any_predicate, st.one_of(some.clock, some.window, some.subquery), st.sampled_from(["AND", "OR"]), ddl)
    def holds(predicate, extra, connective, schema):
        before, after = work.routed(
            {"fail_when": predicate}, {"fail_when": f"({predicate}) {connective} {extra}"}, ddl=schema
        )
        assert WIDTH.index(after.rule_class) >= WIDTH.index(before.rule_class)
        assert after.route not in ("check", "not_null")
        assert after.route == "pipeline" or before.route != "pipeline"

    return holds


def fail_when_and_check_not_route_alike(work, db):
    @given(st.one_of(some.any_predicate, some.null_test), ddl)
    def holds(predicate, schema):
        first, second = work.routed({"fail_when": predicate}, {"check": f"NOT ({predicate})"}, ddl=schema)
        assert (first.rule_class, first.route, first.assumed) == (second.rule_class, second.route, second.assumed)
        assert first.fingerprint == second.fingerprint

    return holds


def stage(db, work, rule, batch):
    """An empty target with the rule's constraint, and the batch in a staging table of wider types."""
    values = ", ".join(f"({number}, {', '.join(row)})" for number, row in enumerate(batch))
    db.run(f"DROP TABLE IF EXISTS t, s, other; {some.DDL} INSERT INTO other VALUES (0), (1)")
    db.run(f"CREATE TABLE s (id int, {some.WIDER}); INSERT INTO s VALUES {values}")
    work.rules({**rule, "name": "r"}, source="s", key="id")
    if not ruleroute.compile(out="out", ddl=work.write("schema.sql", some.DDL)).constraints:
        return None
    db.script("out/constraints.sql", "out/validate.sql")
    ruleroute.check(db=db.url)
    return db.findings().get("r", [])


def a_check_flags_the_rows_that_its_constraint_refuses(work, db):
    @settings(max_examples=settings().max_examples * 3 // 5)
    @given(some.rules(st.one_of(some.row_predicates, some.zoned)), some.rows)
    def holds(rule, batch):
        flagged = stage(db, work, rule, batch)
        # The constraint is asked from other time zones, where only a truly immutable one agrees.
        for zone in ("America/New_York", "Asia/Tokyo") if flagged is not None else ():
            db.run(f"SET TimeZone = '{zone}'")
            assert flagged == [
                n for n in range(len(batch)) if db.refuses(f"INSERT INTO t SELECT * FROM s WHERE id = {n}")
            ]

    return holds


def a_key_flags_the_rows_that_cannot_stand_beside_another(work, db):
    @settings(max_examples=settings().max_examples // 4)
    @given(some.unique_rules, some.rows)
    def holds(rule, batch):
        flagged = stage(db, work, rule, batch)
        ids = range(len(batch))
        if flagged is not None:
            pairs = [(i, j) for i in ids for j in ids if i < j]
            clashes = [pair for pair in pairs if db.refuses(f"INSERT INTO t SELECT * FROM s WHERE id IN {pair}")]
            assert flagged == sorted({row for pair in clashes for row in pair})

    return holds


def a_recognised_constraint_flags_what_the_predicate_says(work, db):
    shapes = some.one_of(
        *("a IS NULL", "a IS NOT NULL", "b IS NOT NULL", "count(*) OVER (PARTITION BY a) > 1"),
        *("count(a) OVER (PARTITION BY a) >= 2", "count(*) OVER (PARTITION BY a, b) <> 1"),
        *("a NOT IN (SELECT k FROM other)", "NOT EXISTS (SELECT FROM other WHERE k = a)"),
    )

    @settings(max_examples=settings().max_examples * 3 // 5)
    @given(st.lists(shapes, min_size=1, max_size=3).map(" AND ".join), some.rows)
    def holds(predicate, batch):
        values = ", ".join(f"({number}, {', '.join(row)})" for number, row in enumerate(batch))
        db.run(
            f"DROP TABLE IF EXISTS t, other; {some.DDL} INSERT INTO other VALUES (0), (1);INSERT INTO t VALUES {values}"
        )
        work.rules({"fail_when": predicate, "name": "r"}, key="id")
        ruleroute.check(db=db.url)
        written = db.column(f"SELECT id FROM (SELECT id, {predicate} AS bad FROM t) q WHERE bad ORDER BY 1")
        assert db.findings().get("r", []) == written

    return holds


def _any_null_test_is_not_null(predicate, table):
    tested = [node.args[0] for node in predicate.violation.walk() if node.op in (Op.IS_NULL, Op.IS_NOT_NULL)]
    return NotNull(tested[0].text) if tested and tested[0].op is Op.OWN else None


def _unconverted(real):
    return lambda self, row_id, source, values, *_: real(self, row_id, source, values, [], {"": "NULL"}, {})


def _with_equal_nulls(check):
    return replace(check, key=replace(check.key, nulls_equal=True))


def _patch(target, name, make):
    return lambda monkeypatch: monkeypatch.setattr(target, name, make(getattr(target, name)))


# Each property, with mistakes that it must notice.
BREAKAGES = {
    w_and_i_never_reach_the_schema: [_patch(router, "may_be_constraint", lambda _: lambda rule: True)],
    the_clock_never_reaches_the_schema: [_patch(judge.literals, "reads_clock", lambda _: lambda *args: False)],
    reading_more_never_makes_a_rule_more_enforceable: [_patch(reading, "_has_window", lambda _: lambda node: False)],
    fail_when_and_check_not_route_alike: [
        _patch(recognise, "not_null", lambda real: lambda p, table: real(p, table) if p.fails_on else None)
    ],
    a_check_flags_the_rows_that_its_constraint_refuses: [
        _patch(conditions, "violation", lambda real: lambda *args: real(*args).replace(") IS FALSE", ") IS NOT TRUE")),
        _patch(rows.PostgresRows, "_converting", _unconverted),
        _patch(judge, "outcomes", lambda real: lambda *a, **k: [calls.Outcome(o.match, None) for o in real(*a, **k)]),
    ],
    a_key_flags_the_rows_that_cannot_stand_beside_another: [
        _patch(
            KeyRows,
            "members",
            lambda real: lambda self, check, *rest: real(self, _with_equal_nulls(check), *rest),
        )
    ],
    a_recognised_constraint_flags_what_the_predicate_says: [
        _patch(recognise, "not_null", lambda _: _any_null_test_is_not_null)
    ],
}


@pytest.mark.parametrize("make", BREAKAGES, ids=lambda make: make.__name__)
@pytest.mark.any_version
def test_property(work, db, make):
    make(work, db)()


@pytest.mark.any_version
@pytest.mark.parametrize(
    ("make", "breakage"),
    [
        pytest.param(make, each, id=f"{make.__name__}-{n}")
        for make, all_ in BREAKAGES.items()
        for n, each in enumerate(all_)
    ],
)
@pytest.mark.slow
def test_the_property_notices_a_breakage(work, db, monkeypatch, make, breakage):
    breakage(monkeypatch)
    previous = settings.get_current_profile_name()
    # It stops at the first counterexample, and nobody needs that one to be small.
    settings.register_profile(
        "search", settings(), max_examples=1000, phases=[Phase.generate], report_multiple_bugs=False
    )
    settings.load_profile("search")
    try:
        with pytest.raises(AssertionError):
            make(work, db)()
    finally:
        settings.load_profile(previous)
