"""The T-SQL that is compiled. Nothing here runs on SQL Server."""

import pytest

import ruleroute


def constraints(work, *rules, **top):
    work.tables({"t": {"rules": rules}}, **top)
    return " ".join(ruleroute.compile(dialect="sqlserver").files["constraints.sql"].split())


@pytest.mark.parametrize(
    ("predicate", "check"),
    [
        ("active", "[active] = 1"),
        ("a > 0 AND (b < 1 OR NOT c)", "[a] > 0 AND ([b] < 1 OR NOT ([c] = 1))"),
        ("active IS NOT FALSE", "NOT (COALESCE([active], -1) = 0)"),
        ("(a > 0) = b", "CASE WHEN [a] > 0 THEN 1 WHEN NOT ([a] > 0) THEN 0 END = [b]"),
        ("length(t.name) <= 3", "(LEN([name] + N'x') - 1) <= 3"),
        ("code LIKE '[A]\\_%'", "[code] COLLATE Latin1_General_100_BIN2 LIKE N'[[]A][_]%'"),
        ("name NOT IN ('Ω', '$(x)')", "NOT ([name] IN (N'Ω', (N'$' + N'(x)')))"),
        ("born > DATE '2020-01-02'", "[born] > CAST(N'2020-01-02' AS date)"),
    ],
)
def test_common_predicates_keep_their_meaning(work, predicate, check):
    script = constraints(work, {"name": "r", "check": predicate})
    assert f"ALTER TABLE [dbo].[t] WITH NOCHECK ADD CONSTRAINT [ck_t_r] CHECK ({check});" in script


@pytest.mark.parametrize(
    ("predicate", "construct"),
    [("a ~ 'x'", "the operator ~"), ("log(a) > 1", r"the function log\(\)"), ("a::int > 1", "the cast to int4")],
)
def test_the_rest_is_refused_by_name(work, predicate, construct):
    with pytest.raises(ruleroute.InputError, match=f"{construct} has no faithful translation"):
        constraints(work, {"check": predicate})


def test_a_nullable_key_is_a_filtered_index(work):
    script = constraints(
        work,
        {"not_null": "a"},
        {"unique": ["a", "b"], "where": "NOT gone"},
        {"unique": "a"},
        {"unique": "c", "nulls": "equal"},
    )
    assert "ON [dbo].[t] ([a], [b]) WHERE [b] IS NOT NULL AND [gone] = 0;" in script
    assert "ADD CONSTRAINT [uq_t_a] UNIQUE ([a]);" in script
    assert "ADD CONSTRAINT [uq_t_c] UNIQUE ([c]);" in script


def test_what_sql_server_cannot_hold_stays_in_the_pipeline(work):
    rules = [
        {"unique": "lower(a)"},
        {"unique": "a", "where": "b > 0 OR c > 0"},
        {"foreign_key": "up", "references": "t (k)"},
    ]
    routed = work.routed(*rules, {"unique": "k"}, dialect="sqlserver")
    assert [rule.route for rule in routed] == ["pipeline", "pipeline", "pipeline", "unique"]


@pytest.mark.parametrize(
    ("predicate", "rule_class", "route"),
    [
        ("[Unit Price] < 0 OR LEN(Code) = 0", "single-row", "check"),
        ("T.Name IS NULL", "single-row", "not_null"),
        ("Name NOT LIKE N'[A-Z]%' AND Qty NOT BETWEEN 1 AND 5", "single-row", "check"),
        ("CASE WHEN Kind = 1 THEN Qty ELSE ISNULL(Other, 0) END < 0", "single-row", "check"),
        ("dbo.IsBad(Code) = 1", "single-row", "pipeline"),
        ("CONVERT(date, Note) < Born", "single-row", "pipeline"),
        ("Born > DATEADD(year, -18, GETDATE())", "temporal", "pipeline"),
        ("Born > SYSUTCDATETIME()", "temporal", "pipeline"),
        ("Born > SYSDATETIMEOFFSET()", "temporal", "pipeline"),
        ("COUNT(*) OVER (PARTITION BY [Code], Kind) > 1", "cross-row", "unique"),
        ("SUM(Qty) < 0", "cross-row", "pipeline"),
        ("NOT EXISTS (SELECT 1 FROM ref.Country c WHERE c.Code = t.Code)", "cross-table", "pipeline"),
    ],
)
def test_rules_written_in_t_sql_are_classified(work, predicate, rule_class, route):
    work.tables({"t": {"rules": [{"fail_when": predicate}]}}, dialect="sqlserver")
    (routed,) = ruleroute.explain().rules
    assert (routed.table, routed.rule_class, routed.route) == ("dbo.t", rule_class, route)


@pytest.mark.parametrize(
    "predicate", ["Active", "a > 0; DROP TABLE t", "a > 0 ORDER BY 1", "a > 0 b", "a::int > 0", "a = 'x"]
)
def test_t_sql_that_is_not_one_condition_is_refused(work, predicate):
    with pytest.raises(ruleroute.InputError):
        constraints(work, {"check": predicate}, dialect="sqlserver")
