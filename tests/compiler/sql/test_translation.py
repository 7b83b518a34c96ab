"""One rule file flags the same rows on both engines, or is refused by name."""

import re
from contextlib import suppress

import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import ruleroute
import strategies
from corpus import SQLSERVER
from engines import as_t_sql
from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.ddl import Ddl, read_schema
from ruleroute.model.conditions import Predicate
from ruleroute_sqlserver.dialect import SqlServer
from ruleroute_sqlserver.language.patterns import like_as_regex, regex_as_likes
from support import counts

TYPES = """CREATE TABLE t (a int, b int, price decimal(6,2), weight real, name nvarchar(20), code char(3), active bit,
    born date, seen datetime, at datetimeoffset, uid uniqueidentifier, doc xml)"""
EXACT = "COLLATE Latin1_General_100_BIN2"


def in_t_sql(work, predicate, ddl=TYPES, **options):
    work.rules({"check": predicate})
    compilation = ruleroute.compile(dialect="sqlserver", ddl=work.write("t.sql", ddl) if ddl else (), **options)
    return re.search(r"(?m)^ +CHECK \((.*)\);$", compilation.files["constraints.sql"])[1], compilation.warnings


@pytest.mark.parametrize(
    ("predicate", "check"),
    [
        ("a > 0 AND (b < 1 OR NOT active)", "[a] > 0 AND ([b] < 1 OR [active] = 0)"),
        ("(a > 0) = active", "CASE WHEN [a] > 0 THEN 1 WHEN NOT ([a] > 0) THEN 0 END = [active]"),
        ("length(t.name) <= 3", "(LEN(CAST([name] AS nvarchar(max)) + N'x') - 1) <= 3"),
        ("name <> ''", f"([name] + N'.') <> N'.' {EXACT}"),
        ("code IN ('Ω', '$(x)')", f"(N'' + [code]) {EXACT} IN (N'Ω', (N'$' + N'(x)'))"),
        ("code LIKE '[A]\\_%'", f"[code] LIKE N'[[]A][_]%' {EXACT}"),
        ("name ~ '^[A-Z]{2}\\d$'", f"([name] + N'.') LIKE N'[A-Z][A-Z][0-9].' {EXACT}"),
        ("seen > '2020-01-02'", "[seen] > CONVERT(datetime2, '2020-01-02T00:00:00', 126)"),
        ("born + 7 - born < 9", "DATEDIFF(day, [born], DATEADD(day, 7, [born])) < 9"),
        ("a / 3000000000 = 0e0", "([a] / CAST(3000000000 AS bigint)) = 0.0"),
        ("weight <> 0.1", "CAST([weight] AS float) <> 0.1"),
        ("active = 'yes'", "[active] = 1"),
    ],
)
def test_a_predicate_keeps_its_meaning_in_t_sql(work, predicate, check):
    assert in_t_sql(work, predicate) == (check, ())


@pytest.mark.parametrize(
    ("predicate", "check"),
    [
        ("hi - lo < hi", "(CAST([hi] AS int) - CAST([lo] AS int)) < [hi]"),
        ("coalesce(hi, lo) * lo > 0", "(COALESCE(CAST([hi] AS int), CAST([lo] AS int)) * CAST([lo] AS int)) > 0"),
        ("CASE WHEN hi > 0 THEN lo END + n > 0", "(CASE WHEN [hi] > 0 THEN CAST([lo] AS int) END + [n]) > 0"),
        (
            "pay / 3 > tip * tip",
            "(CAST([pay] AS decimal(19, 4)) / 3) > (CAST([tip] AS decimal(10, 4)) * CAST([tip] AS decimal(10, 4)))",
        ),
        ("rough + interval '20 seconds' > seen", "DATEADD(second, 20, CAST([rough] AS datetime2)) > [seen]"),
        (
            "seen - rough < interval '9 sec'",
            "CAST([seen] AS datetime2) < DATEADD(second, 9, CAST([rough] AS datetime2))",
        ),
    ],
)
def test_arithmetic_is_not_done_in_a_narrow_type(work, predicate, check):
    ddl = (
        "CREATE TABLE t (hi tinyint, lo tinyint, n int, pay money, tip smallmoney, rough smalldatetime, seen datetime)"
    )
    assert in_t_sql(work, predicate, ddl)[0] == check


@pytest.mark.parametrize(
    ("value", "is_padded"),
    [
        ("coalesce(code, 'x')", True),
        ("coalesce(code, name)", True),
        ("coalesce(name, code)", False),
        ("CASE WHEN a > 0 THEN name ELSE code END", True),
        ("CASE WHEN a > 0 THEN code ELSE name END", False),
        ("nullif(code, name)", False),
    ],
)
def test_a_choice_of_texts_is_padded_where_it_is_in_postgres(db, work, value, is_padded):
    db.run("CREATE TABLE t (a int, name text, code char(3)); INSERT INTO t VALUES (1, 'x', 'ab')")
    assert db.column(f"SELECT pg_typeof({value}) = 'bpchar'::regtype FROM t") == [is_padded]
    check, _ = in_t_sql(work, f"{value} = 'ab '")
    assert (f"N'ab .' {EXACT}" not in check) == is_padded
    assert is_padded or re.search(r"(COALESCE\(\[name], |THEN |ELSE )RTRIM\(\[code]\)", check)


def test_a_date_with_an_interval_meets_a_constant_as_a_timestamp(work):
    check, _ = in_t_sql(work, "born + interval '1 day' >= '2020-01-02 12:00'")
    assert check == "DATEADD(day, 1, [born]) >= CONVERT(datetime2, '2020-01-02T12:00:00', 126)"


@pytest.mark.parametrize(
    ("predicate", "check"),
    [
        ("born BETWEEN '2020-01-01 10:00' AND seen", "[born] BETWEEN {day} AND [seen]"),
        ("born IN ('2020-01-01 10:00', seen)", "[born] IN ({day}, [seen])"),
        ("'2020-01-01 10:00' IN (born, seen)", "({day} = [born] OR {moment} = [seen])"),
        ("born <> ALL (ARRAY['2020-01-01 10:00', seen])", "([born] <> {moment} AND [born] <> [seen])"),
    ],
)
def test_a_constant_takes_the_type_of_what_it_meets_in_postgres(db, work, predicate, check):
    db.run("CREATE TABLE t AS SELECT date '2020-01-01' AS born, timestamp '2020-02-02' AS seen")
    assert db.column(f"SELECT {predicate} FROM t") == [True]
    day = "CONVERT(date, '20200101', 112)"
    moment = "CONVERT(datetime2, '2020-01-01T10:00:00', 126)"
    assert in_t_sql(work, predicate)[0] == check.format(day=day, moment=moment)


def test_a_constant_takes_the_type_of_the_subquery_that_it_is_sought_in(db, work):
    assert db.column("SELECT '2020-01-01 10:00' IN (SELECT date '2020-01-01')") == [True]
    work.rules({"check": "'2020-01-01 10:00' IN (SELECT o.born FROM t AS o)"})
    script = ruleroute.compile(dialect="sqlserver", ddl=work.write("t.sql", TYPES)).files["checks.sql"]
    assert "CONVERT(date, '20200101', 112) IN (SELECT" in script


def test_a_keys_filter_compares_a_real_only_with_what_a_real_holds(db, work, wording):
    assert db.rows("SELECT 0.1::real > 0.1, 0.5::real > 0.5") == [(True, False)]
    options = {"dialect": "sqlserver", "ddl": work.write("t.sql", TYPES)}
    work.rules({"unique": "a", "where": "weight > 0.5"})
    assert "[weight] > 0.5" in ruleroute.compile(**options).files["constraints.sql"]
    work.rules({"unique": "a", "where": "weight > 0.1"})
    with wording.raises(ruleroute.InputError):
        ruleroute.compile(**options)


def test_a_string_in_a_list_is_padded_like_the_char_that_it_meets(db, work):
    assert db.column("SELECT code IN ('ab ', name) FROM (SELECT 'ab'::char(3) AS code, 'x' AS name) AS t") == [True]
    check, _ = in_t_sql(work, "code IN ('ab ', lower(name))")
    assert check.startswith(f"([code] = N'ab ' {EXACT} OR ")


@pytest.mark.parametrize(
    ("predicate", "holds", "check"),
    [
        ("weight IN (0.1, b)", False, "CAST([weight] AS float) IN (0.1, [b])"),
        ("weight IN (price, b)", False, "CAST([weight] AS float) IN ([price], [b])"),
        ("price IN (weight, 2)", False, "[price] IN (CAST([weight] AS float), 2)"),
        ("weight IN (0.1, 0.2)", True, "[weight] IN (0.1, 0.2)"),
        ("weight IN (0.1, 0.2, b)", True, "([weight] = 0.1 OR [weight] = 0.2 OR CAST([weight] AS float) = [b])"),
        ("weight BETWEEN 0 AND '0.1'", True, "(CAST([weight] AS float) >= 0 AND [weight] <= 0.1)"),
        ("weight = ANY (ARRAY[0.1, -weight])", True, "([weight] = 0.1 OR [weight] = (- [weight]))"),
        (
            "price IN (0.1, 2::real)",
            False,
            "[price] IN (CAST(CAST(0.1 AS real) AS float), CAST(CAST(2 AS real) AS float))",
        ),
    ],
)
def test_a_real_is_widened_in_a_list_where_postgres_widens_it(db, work, predicate, holds, check):
    db.run("CREATE TABLE t AS SELECT 0.1::real AS weight, 0.1 AS price, 5 AS b")
    assert db.column(f"SELECT {predicate} FROM t") == [holds]
    assert in_t_sql(work, predicate)[0] == check


def test_a_sum_of_bigints_is_divided_with_its_fraction(work):
    work.rules({"check": "sum(big) / 2 > sum(n) / 2"})
    ddl = work.write("t.sql", "CREATE TABLE t (big bigint, n int)")
    script = ruleroute.compile(dialect="sqlserver", ddl=ddl).files["checks.sql"]
    assert "(SUM(CAST([big] AS decimal(19))) / 2) > (SUM(CAST([n] AS bigint)) / 2)" in script


def test_nullif_against_a_decimal_makes_the_quotient_keep_its_fraction(work):
    assert in_t_sql(work, "a / nullif(b, 0.0) > 0.5")[0] == "([a] / NULLIF(CAST([b] AS decimal(19)), 0.0)) > 0.5"
    assert in_t_sql(work, "a / nullif(b, 0) > 0.5")[0] == "([a] / NULLIF([b], 0)) > 0.5"


def test_the_blanks_of_a_string_in_an_array_count_beside_a_char(db, work):
    assert db.column("SELECT 'ab'::char(3) = ANY (ARRAY['ab '])") == [False]
    check, _ = in_t_sql(work, "code = ANY (ARRAY['ab '])")
    assert check == f"((N'' + (RTRIM([code]) + N'.')) {EXACT} = (N'ab ' + N'.'))"


def test_the_old_long_types_are_cast_to_take_operators(work):
    work.rules({"check": "memo <> '' AND lower(old) LIKE 'a%'"})
    ddl = work.write("t.sql", "CREATE TABLE t (memo ntext, old text)")
    script = ruleroute.compile(dialect="sqlserver", ddl=ddl).files["checks.sql"]
    assert "(CAST([memo] AS nvarchar(max)) + N'.') <> N'.'" in script
    assert "LOWER(CAST([old] AS varchar(max)))" in script


@pytest.mark.parametrize(
    ("predicate", "construct"),
    [
        ("name ~ '(a|b)\\1'", r"the regular expression '\(a"),
        ("log(price) > 1", r"the function log\(\)"),
        ("name::date > born", "this cast to date"),
        ("at > born", "a time that has a zone with one that has none"),
        ("uid > uid", "the order of UUIDs"),
        ("doc = doc", "the column doc of type xml"),
        ("seen > '01/02/2020'", "the constant '01/02/2020'"),
    ],
)
def test_the_rest_is_refused_by_name_and_place(work, predicate, construct):
    with pytest.raises(
        ruleroute.InputError, match=rf"ruleroute.yml:\d+:\d+: error: .*{construct}.* has no faithful translation"
    ):
        in_t_sql(work, predicate, server_version=2025)


@pytest.mark.parametrize(
    ("predicate", "version", "check"),
    [
        ("greatest(a, b) < 9", 2022, "GREATEST([a], [b]) < 9"),
        ("name ~* '^(ab)+c'", 2025, "REGEXP_LIKE([name], N'^(ab)+c', 'is')"),
    ],
)
def test_a_later_version_has_more(work, predicate, version, check):
    with pytest.raises(ruleroute.InputError, match=f"Add --server-version {version}"):
        in_t_sql(work, predicate)
    assert in_t_sql(work, predicate, server_version=version)[0] == check
    assert "knows no SQL Server 2017" in work.cli("explain", "--dialect", "sqlserver", "--server-version", 2017).stderr


@pytest.mark.parametrize(
    ("rule", "ddl", "said"),
    [
        ({"check": "name < 'b'"}, TYPES, "text is ordered by its collation"),
        ({"check": "name = 'b'"}, None, "ignoring trailing blanks; give --db or --ddl"),
        ({"check": "price / a > 1"}, TYPES, "rounds quotients"),
        ({"unique": "name"}, TYPES, "in a key on text, SQL Server ignores trailing blanks, and as a rule case too"),
        ({"unique": "a", "where": "name = 'x'"}, TYPES, "an index filter compares text by the column's collation"),
    ],
)
def test_where_the_engines_may_differ_it_says_so(work, rule, ddl, said):
    work.rules({**rule, "name": "mine"}, {"unique": "b", "severity": "W"} if ddl else {"not_null": "b"})
    (warning,) = ruleroute.explain(dialect="sqlserver", ddl=work.write("t.sql", ddl) if ddl else ()).warnings
    assert said in warning
    assert warning.endswith("different rows for dbo.t: mine.")


def test_a_rule_may_give_each_engine_its_own_text(db, work):
    db.run("CREATE TABLE t (doc text); INSERT INTO t VALUES ('{}'), ('x')")
    work.rules({"name": "json", "check": {"postgres": "doc ~ '^[{]'", "sqlserver": "ISJSON([doc]) = 1"}})
    assert counts(ruleroute.check(db=db.url)) == {"json": 1}
    assert "CHECK (ISJSON([doc]) = 1)" in ruleroute.compile(dialect="sqlserver").files["constraints.sql"]
    work.rules({"check": {"postgres": "true", "sqlserver": "a >"}}, {"check": {"postgres": "true", "mssql": "a > 0"}})
    assert re.search("syntax error.*unknown dialect 'mssql'", work.cli("explain").stderr, re.S)


@pytest.mark.parametrize(
    ("predicate", "flagged"),
    [
        ("LEN([Name]) = 2", [1, 2, 3]),
        ("Name = 'ab'", [1, 2]),
        ("Name = 'ab' COLLATE Latin1_General_CI_AS", [1, 2, 3]),
        ("Name LIKE N'[^a]_'", [3]),
        ("Name + 'x' = 'abx'", [1]),
        ("Active = 1", [1]),
        ("Active + Qty = 0", [4]),
        ("Qty / 2 = 3", [1]),
        ("CAST(Price AS int) = 1", [1, 2]),
        ("ISNULL(Qty, 9) > IIF(Active = 0, 5, 8)", [2]),
        ("DATEDIFF(year, Born, '20210101') = 1", [1, 2]),
        ("DATEADD(month, 1, Born) = '2020-02-29'", [1]),
        ("YEAR(Born) > 2000 AND Born < GETDATE()", [1, 2]),
        ("EXISTS (SELECT 1 FROM T O WHERE O.Qty > t.qty)", [3, 4]),
    ],
)
def test_t_sql_runs_on_postgres(db, work, predicate, flagged):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, name text, active bool, qty int, price numeric, born date);
        INSERT INTO t VALUES (1, 'ab', true, 7, 1.9, '2020-01-31'), (2, 'ab ', false, NULL, 1, '2020-12-31'),
            (3, 'AB', NULL, 1, 0.6, '1999-01-01'), (4, NULL, false, 0, NULL, NULL)""")
    work.tables({"T": {"rules": [{"name": "r", "fail_when": predicate}]}}, dialect="sqlserver")
    ruleroute.check(db=db.url)
    assert db.findings() == {"r": flagged}


def in_postgres(work, value):
    work.tables({"t": {"rules": [{"check": f"{value} IS NOT NULL"}]}}, dialect="sqlserver")
    ddl = """CREATE TABLE t (kind varchar(3), name varchar(9), pay money, rate decimal(4, 2), n int, ok bit, born date,
        seen datetime, rough smalldatetime)"""
    options = {"dialect": "postgres", "ddl": work.write("t.sql", ddl), "ddl_dialect": "sqlserver"}
    return ruleroute.compile(**options).files["checks.sql"]


@pytest.mark.parametrize(
    ("value", "function"),
    [
        ("pay", "round"),
        ("ISNULL(pay, 0) * 2 + n", "round"),
        ("IIF(n = 1, pay, 0)", "round"),
        ("rate", "trunc"),
        ("pay * 1.0", "trunc"),
    ],
)
def test_a_cast_to_int_rounds_money_and_cuts_the_rest(work, value, function):
    assert f"CAST({function}(" in in_postgres(work, f"CAST({value} AS int)")


def test_what_a_narrow_type_would_cut_is_refused(work):
    cut = ("kind, 'none'", "kind, name", "rate, 0.005", "n, 0.5", "ok, 2", "born, seen", "rough, seen")
    for value in (*(f"ISNULL({pair})" for pair in cut), "pay / 3", "pay * pay"):
        with pytest.raises(ruleroute.InputError, match=r"Write COALESCE|Cast the money"):
            in_postgres(work, value)
    whole = ("kind, ''", "rate, 0.00", "pay, n", "ok, 0", "seen, born", "born, '20200101'", "rough, '20200101'")
    for value in (*(f"ISNULL({pair})" for pair in whole), "COALESCE(kind, 'none')", "pay * 3", "pay / 3.0"):
        assert re.search('coalesce\\(|"pay" [*/]', in_postgres(work, value))


def test_a_t_sql_file_loads_and_migrates_postgres(db, work):
    db.run("CREATE TABLE t (id int PRIMARY KEY, mail text); CREATE TABLE s (id int, email text, seen int)")
    db.run("INSERT INTO s VALUES (1, 'A', 1), (1, 'B', NULL), (2, ' ', 1)")
    rules = [{"primary_key": "ID", "keep": "Seen"}, {"check": "LEN(Mail) > 0"}]
    work.tables(
        {"T": {"source": "S", "columns": {"Mail": {"from": "LOWER([Email])"}}, "rules": rules}}, dialect="sqlserver"
    )
    assert ruleroute.apply(db=db.url).ok
    assert not ruleroute.plan(db=db.url).drift
    ruleroute.load(db=db.url)
    assert db.rows("TABLE t") == [(1, "b")]  # NULL comes first in T-SQL


_regex_atom = strategies.form(
    "{}{}",
    st.sampled_from(["a", "b", ".", "[ab]", "[^a]", r"\d", r"\.", "%", "_", "[1-]"]),
    st.sampled_from(["", "", "?", "*", "+", "{2}", "{1,2}", "{2,}"]),
)


@pytest.mark.any_version
def test_a_regular_expression_and_its_like_patterns_match_the_same_texts(db):
    db.run("""CREATE TABLE texts AS WITH RECURSIVE t (s) AS (
        SELECT '' UNION ALL SELECT s || c FROM t, unnest('{a,b,1,.,%,-}'::text[]) AS c WHERE length(s) < 4) TABLE t""")
    spelled_out = []

    @settings(max_examples=settings().max_examples * 4)
    @given(st.sampled_from(["^", ""]), st.lists(_regex_atom, min_size=1, max_size=3), st.sampled_from(["$", ""]))
    def compare(start, atoms, end):
        if likes := regex_as_likes(regex := start + "".join(atoms) + end):
            spelled_out.append(regex)
            test = " OR ".join(
                " AND ".join(f"(s ~ '^{like_as_regex(p, '')}$') = {must}" for p, must in b) for b in likes
            )
            assert db.column(f"SELECT s FROM texts WHERE (s ~ '{regex}') <> ({test})") == []

    compare()
    assert len(spelled_out) > 100


def _fill(engine, rows):
    engine.run("DELETE FROM t")
    engine.run("INSERT INTO t VALUES " + ", ".join(f"({n}, {', '.join(row)})" for n, row in enumerate(rows, 1)))


def _flagged(engine, path="ruleroute.yml"):
    ruleroute.check(path, db=engine.url)
    return sorted((finding.rule, int(finding.row_key["id"])) for finding in ruleroute.findings(db=engine.url).findings)


_TABLE = f"CREATE TABLE t (id int PRIMARY KEY, {strategies.PORTABLE_COLUMNS})"
_predicates = st.lists(strategies.portable_predicates, min_size=8, max_size=8)


def test_generated_predicates_flag_the_same_rows_on_both_engines(db, sql_server, work):
    for engine in (db, sql_server):
        engine.run(_TABLE)

    @settings(max_examples=settings().max_examples // 4, phases=[Phase.generate])  # shrinking takes minutes
    @given(_predicates, strategies.portable_rows)
    def compare(predicates, rows):
        work.rules(*({"name": predicate, "check": predicate} for predicate in set(predicates)))
        for engine in (db, sql_server):
            _fill(engine, rows)
        assert [(rule, rows[id - 1]) for rule, id in set(_flagged(sql_server)) ^ set(_flagged(db))] == []

    compare()


@pytest.mark.slow
@pytest.mark.any_version
def test_generated_predicates_flag_the_same_rows_after_the_way_there_and_back(db, work):
    """It needs no SQL Server, and finds what only one of the two directions gets wrong."""
    db.run(_TABLE)
    ddl, compared = work.write("t.sql", as_t_sql(_TABLE)), []

    @settings(max_examples=settings().max_examples // 4)
    @given(_predicates, strategies.portable_rows)
    def compare(predicates, rows):
        pairs = {}
        for predicate in predicates:
            work.rules({"name": "r", "check": predicate, "route": "check"})
            script = ruleroute.compile(dialect="sqlserver", ddl=ddl).files["constraints.sql"]
            check = re.search(r"(?m)^ +CHECK \((.*)\);$", script)[1]
            work.tables({"t": {"rules": [{"check": check}]}}, dialect="sqlserver")
            with suppress(ruleroute.InputError):
                ruleroute.explain(dialect="postgres", ddl=ddl, ddl_dialect="sqlserver")
                pairs[predicate] = check
        _fill(db, rows)
        flagged = []
        for texts in ({p: p for p in pairs}, {p: {"sqlserver": check} for p, check in pairs.items()}):
            work.rules(*({"name": name, "check": text} for name, text in texts.items()))
            flagged.append(_flagged(db))
        compared.extend(pairs)
        assert flagged[0] == flagged[1]

    compare()
    assert len(compared) > 100


_POSTGRES_TYPES = {
    "bit": "boolean",
    "tinyint": "smallint",
    "datetime": "timestamp",
    "datetime2": "timestamp",
    "money": "numeric(19,4)",
    "smallmoney": "numeric(10,4)",
    "nvarchar": "text",
    "nchar": "char(9)",
}


@pytest.mark.parametrize("name", SQLSERVER)
@pytest.mark.any_version
def test_postgres_takes_every_check_of_the_sql_server_corpus(name, corpus, db, work):
    path = corpus / "sqlserver" / SQLSERVER[name]
    schema = read_schema(Ddl([path]), SqlServer(), "dbo", Diagnostics())
    derived = yaml.safe_load(ruleroute.derive(ddl=path, dialect="sqlserver").text)["tables"]
    checks = {table: [rule for rule in spec["rules"] if "check" in rule] for table, spec in derived.items()}
    assert sum(map(len, checks.values())) == sum(
        isinstance(c.condition, Predicate) for t in schema.tables.values() for c in t.constraints
    )
    lacks_json = db.version < 16 and "isjson" in str(checks)
    if lacks_json:
        checks = {table: [rule for rule in rules if "isjson" not in rule["check"]] for table, rules in checks.items()}
    for table in schema.tables.values():
        kinds = {c.name: c.type.partition(":")[2] for c in table.columns.values()}
        plain = ("int", "smallint", "bigint", "decimal", "numeric", "real", "date", "time")
        columns = (f'"{c}" {_POSTGRES_TYPES.get(kind, kind if kind in plain else "text")}' for c, kind in kinds.items())
        db.run(f'CREATE SCHEMA IF NOT EXISTS "{table.name.schema}"')
        db.run(f'CREATE TABLE "{table.name.schema}"."{table.name.name}" ({", ".join(columns)})')
    work.tables({table: {"rules": rules} for table, rules in checks.items()}, dialect="sqlserver")
    options = {"db": db.url, "server_version": db.version}
    assert ruleroute.apply(**options).ok
    rules = ruleroute.explain(**options).rules
    assert [rule.name for rule in rules if rule.route != "check" and rule.rule_class != "temporal"] == []
    if lacks_json:
        pytest.skip("the checks with ISJSON need PostgreSQL 16; the others passed")
    made = db.column("SELECT count(*) FROM pg_constraint WHERE contype = 'c' AND conrelid <> 0 AND convalidated")
    assert made == [sum(rule.route == "check" for rule in rules)]
    assert ruleroute.check(**options).ok


def test_where_a_char_may_keep_or_lose_its_filling_it_says_so(db, work):
    db.run(ddl := "CREATE TABLE t (c char(5), v varchar(5))")
    work.rules({"check": "c = v"})
    assert "beside a char(n)" in ruleroute.explain(dialect="sqlserver", ddl=work.write("t.sql", ddl)).warnings[0]
    rules = [{"name": "joined", "check": "LEN(ISNULL(c, '') + 'x') = 6"}, {"check": "ISNULL(c, '') <> ''"}]
    work.tables({"t": {"rules": rules}}, dialect="sqlserver")
    (warning,) = ruleroute.explain(db=db.url).warnings
    assert "keeps its filling" in warning and warning.endswith("public.t: joined.")


def test_an_implied_key_on_text_is_warned_of_too(db, work):
    db.run("CREATE TABLE t (sku text PRIMARY KEY); CREATE TABLE s (sku text)")
    work.tables({"t": {"source": "s"}}, dialect="sqlserver")
    assert "in a key on text" in ruleroute.load(db=db.url).warnings[0]
