"""Rules that are written in T-SQL."""

import pytest

import ruleroute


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
        ("CONVERT(date, Note, 112) < Born", "single-row", "check"),
        ("DATEPART(weekday, Born) = 1", "single-row", "pipeline"),
        ("LTRIM(Name) <> RTRIM(Name) OR Name IS DISTINCT FROM Code", "single-row", "check"),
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
        work.tables({"t": {"rules": [{"check": predicate}]}}, dialect="sqlserver")
        ruleroute.explain()
