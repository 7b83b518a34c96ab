"""How catalog rows and server errors are taken. The rows are as Microsoft documents them, and not a server's."""

import re
from datetime import UTC, datetime

import pytest
import yaml

import ruleroute
from ruleroute_sqlserver.sql.values import read_moment
from tsql.recorder import Recorder


def column(number, name, base="int", length=4, nullable=True, **facts):
    usual = dict.fromkeys("collation identity period computed formula default_id default rule aliased".split())
    usual |= {"schema": "sys", "type": base, "assembly": False, "sparse": False, "masked": False}
    return (1, number, name, base, length, 0, 0, nullable, *(usual | facts).values())


def check(number, name, definition, disabled=False, untrusted=False, replicated=False):
    return (1, number, name, disabled, untrusted, replicated, definition)


def index(number, name, column, unique=True, constraint=False, filter=None, disabled=False):
    return (
        1,
        number,
        name,
        2,
        unique,
        False,
        constraint,
        disabled,
        bool(filter),
        filter,
        50 + number if constraint else None,
        column,
        1,
        False,
    )


@pytest.fixture
def server(monkeypatch):
    recorder = Recorder(monkeypatch, set())
    recorder.answers = {
        "FROM sys.objects WHERE type": [(1, "dbo", "T", "U ", False)],
        "FROM sys.columns AS c": [
            column(1, "a"),
            column(2, "b"),
            column(3, "s", "nvarchar", 2000, collation="Greek_CS_AS"),
            column(4, "born", "date", 3),
            column(5, "ok", "bit", 1),
        ],
    }
    return recorder


def derived(server):
    derivation = ruleroute.derive(db=server.url)
    return {
        rule["constraint"]: rule for rule in yaml.safe_load(derivation.text)["tables"]["dbo.T"]["rules"]
    }, derivation


def test_trusted_untrusted_disabled_and_replicated_are_told_apart(server, work, wording):
    server.answers["FROM sys.check_constraints"] = [
        check(11, "trusted", "([a]>=(0))"),
        check(12, "untrusted", "([a]<=(9))", untrusted=True),
        check(13, "disabled", "([b]>(0))", disabled=True, untrusted=True),
        check(14, "replicated", "([b]<(9))", untrusted=True, replicated=True),
    ]
    rules, derivation = derived(server)
    assert (rules["trusted"]["check"], rules["disabled"]["enforced"]) == ("a >= 0", False)
    assert len(derivation.warnings) == 3
    wording(derivation.warnings)
    work.write("ruleroute.yml", derivation.text)
    assert [step.sql for step in ruleroute.plan(db=server.url).steps] == [
        "ALTER TABLE [dbo].[T] WITH CHECK CHECK CONSTRAINT [untrusted];"
    ]


def test_keys_keep_their_way_with_null(server, work):
    server.answers["FROM sys.indexes AS i"] = [
        index(2, "plain", 1, constraint=True),
        index(3, "filtered", 2, filter="([b] IS NOT NULL)"),
        index(4, "partial", 4, filter="([ok]=(1) AND [born] IS NOT NULL)"),
        index(5, "off", 5, disabled=True),
    ]
    rules, _ = derived(server)
    assert [(rules[name].get("nulls"), rules[name].get("where")) for name in ("plain", "filtered", "partial")] == [
        ("equal", None),
        (None, None),
        ("equal", "ok = 1 AND born IS NOT NULL"),
    ]
    assert rules["off"]["route"] == "pipeline"
    work.rules({"unique": "b"}, {"unique": "born", "where": "ok"}, {"unique": "a", "nulls": "equal"})
    assert not ruleroute.plan(db=server.url).drift


@pytest.mark.parametrize(
    ("rule", "stored"),
    [
        ({"check": "a IN (1, -2) AND b BETWEEN 1 AND 5"}, "(([a]=(-2) OR [a]=(1)) AND ([b]>=(1) AND [b]<=(5)))"),
        ({"fail_when": "a < 18", "where": "NOT ok"}, "(NOT ([ok]=(0) AND [a]<(18)))"),
        ({"check": "born >= '1900-01-01'"}, "([born]>=CONVERT([date],'19000101',(112)))"),
        ({"check": "length(s) > 0"}, "((len(CONVERT([nvarchar](max),[s])+N'x')-(1))>(0))"),
        ({"check": "s <> ''"}, "(([s]+N'.')<>(N'.') collate Latin1_General_100_BIN2)"),
        ({"check": "(a IN (1, 2)) IS NOT TRUE"}, "(NOT case when [a]=(2) OR [a]=(1) then (1) else (0) end=(1))"),
        (
            {"check": "a / b > 1", "where": "b <> 0"},
            "(case when [b]<>(0) then case when NOT [a]/[b]>(1) then (1) end end IS NULL)",
        ),
        (
            {"check": {"sqlserver": "YEAR(born) > IIF(ok = 1, 1900, 0)"}},
            "(datepart(year,[born])>case when [ok]=(1) then (1900) else (0) end)",
        ),
    ],
)
def test_a_stored_definition_is_recognised_as_its_rule(server, work, rule, stored):
    work.rules(rule)
    assert ruleroute.plan(db=server.url).drift
    server.answers["FROM sys.check_constraints"] = [check(11, "theirs", stored)]
    assert ruleroute.plan(db=server.url).already_enforced == 1


def test_not_null_restates_what_the_catalog_has_and_names_what_depends_on_it(server, work, wording):
    server.answers["FROM sys.indexes AS i"] = [index(2, "by_a", 1, unique=False)]
    server.answers["FROM sys.sql_expression_dependencies"] = [(1, 2, "v_totals")]
    work.rules({"not_null": ["a", "b", "s"]})
    steps = ruleroute.plan(db=server.url, count=False).steps
    assert [s.rule for s in steps if "ALTER COLUMN [s] nvarchar(1000) COLLATE Greek_CS_AS NOT NULL" in s.sql] == [
        "s_not_null"
    ]
    hindered = [step for step in steps if step.rule != "s_not_null" and step.phase == "validate"]
    assert [step.rule for step in hindered] == ["a_not_null", "b_not_null"]
    wording([step.hazards[0] for step in hindered])


def test_the_catalog_tells_what_is_persisted_and_what_partitioned(server, work):
    server.answers["FROM sys.columns AS c"].append(column(6, "twice", computed=True, formula="([a]*(2))"))
    server.answers |= {"is_persisted = 0": [(1, 6)], "partition_ordinal > 0": [(1, 4)]}
    work.rules({"check": "twice > 0"}, {"unique": "a"}, {"unique": ["a", "born"]})
    assert [rule.route for rule in ruleroute.explain(db=server.url).rules] == ["pipeline", "pipeline", "unique"]


def test_a_cascade_is_followed_through_tables_that_no_rule_names(server, work, wording):
    server.answers["FROM sys.objects WHERE type"] += [(n, "dbo", f"t{n}", "U ", False) for n in (2, 3, 4)]
    server.answers["FROM sys.foreign_keys"] = [
        (child, 20 + child, f"fk{child}", False, False, False, parent, 1, 0, "b", "a")
        for child, parent in ((2, 1), (3, 2), (4, 3))
    ]
    server.answers["FROM sys.columns AS c"].append((4, *column(1, "a", nullable=False)[1:]))
    work.tables(
        {
            "T": {"rules": [{"foreign_key": "b", "references": "t4 (a)", "on_delete": "cascade"}]},
            "t4": {"rules": [{"unique": "a"}]},
        }
    )
    with wording.raises(ruleroute.InputError):
        ruleroute.plan(db=server.url, count=False)


def test_a_session_reads_dates_alike_in_every_language(server):
    ruleroute.derive(db=server.url)
    assert "SET DATEFORMAT mdy" in server.statements[0]


def test_only_a_file_needs_the_compatibility_level_of_openjson(server, work):
    server.failures = {"OPENJSON": [208]}
    work.rules({"not_null": "a"})
    work.cli("check", "--db", server.url, "--no-store")
    assert server.failures["OPENJSON"]
    work.write("t.csv", "a\n1\n")
    done = work.cli("check", "--db", server.url, "--no-store", "--file", "t.csv")
    assert "COMPATIBILITY_LEVEL = 130" in done.stderr


@pytest.mark.parametrize(
    "answer", [{"VIEW DEFINITION": [(0, "etl")]}, {"FROM sys.check_constraints": [check(11, "c", None)]}]
)
def test_without_view_definition_it_is_an_error_and_not_an_empty_schema(server, work, wording, answer):
    server.answers |= answer
    done = work.cli("derive", "--db", server.url)
    assert (done.exit_code, done.stdout, "VIEW DEFINITION" in done.stderr) == (3, "", True)
    wording(done.stderr)


@pytest.mark.parametrize(
    "answer",
    [
        {"is_masked = 1": [("T", "s")]},
        {"sys.security_predicates": [("T", "by_tenant")]},
    ],
)
def test_masked_values_and_hidden_rows_stop_a_run(server, work, wording, answer):
    server.answers |= answer
    work.rules({"not_null": "s"})
    with wording.raises(ruleroute.RunError):
        ruleroute.check(db=server.url)


@pytest.mark.parametrize("hidden", [r"is_masked = 1.*\b4\)", r"security_predicates.*\b4\)"])
def test_so_they_do_behind_views_and_synonyms(server, work, wording, hidden):
    server.answers |= {
        r"IN \(OBJECT_ID.*type IN": [("V ", 1, "dbo", "T")],
        r"referenced_entities\(N'\[dbo].\[T]'": [(2, None, "dbo", "inner"), (None, None, "dbo", "gone")],
        r"IN \(2\) AND type IN": [("V ", 2, "dbo", "inner")],
        r"referenced_entities\(N'\[dbo].\[inner]'": [(3, None, "dbo", "alias")],
        r"IN \(3\) AND type IN": [("SN", 3, "dbo", "alias")],
        "sys.synonyms": [(4, None, "dbo", "base")],
        hidden: [("base", "x")],
    }
    work.rules({"not_null": "s"})
    with wording.raises(ruleroute.RunError):
        ruleroute.check(db=server.url)


def test_and_in_another_database_that_a_view_reads(server, work, wording):
    server.answers |= {
        r"^\nSELECT type.*IN \(OBJECT_ID": [("V ", 1, "dbo", "T")],
        "referenced_entities": [(7, "crm", "dbo", "person")],
    }
    server.failures = {r"EXEC \[crm].sys.sp_executesql .*\[dbo].\[person]": [50000]}
    work.rules({"not_null": "s"})
    with wording.raises(ruleroute.RunError):
        ruleroute.check(db=server.url)
    assert ruleroute.check(db=server.url).run_id == 1


def test_any_table_counts_behind_a_view_that_cannot_be_followed(server, work, wording):
    server.answers |= {r"IN \(OBJECT_ID.*type IN": [("V ", 1, "dbo", "T")], r"'COLUMN'\), 0\) = 0$": [("other", "x")]}
    server.failures = {"referenced_entities": [2020]}
    work.rules({"not_null": "s"})
    with wording.raises(ruleroute.RunError):
        ruleroute.check(db=server.url)


@pytest.mark.parametrize(
    ("error", "code"),
    [(547, 1), (1222, 3), (1088, 3)],
)
def test_a_step_that_fails_is_rolled_back_and_explained(server, work, wording, error, code):
    server.failures = {"WITH CHECK CHECK": [error]}
    server.answers[r"^SELECT COUNT_BIG\(\*\)"] = [(0,)]
    work.rules({"check": "a > 0"})
    done = work.cli("apply", "--db", server.url, "--yes", "--max-wait", "0s")
    assert done.exit_code == code
    wording(done.output)
    failed = next(at for at, sql in enumerate(server.statements) if "WITH CHECK CHECK" in sql)
    assert server.statements[failed + 2] == "IF @@TRANCOUNT > 0 ROLLBACK"


def test_a_vector_is_no_varbinary(server, work, wording):
    server.answers["FROM sys.columns AS c"].append(column(6, "v", "varbinary", 20, False, aliased=90, type="vector"))
    server.answers["vector_dimensions"] = [(1, 6, 3, 0)]
    work.rules({"check": {"sqlserver": "DATALENGTH(v) > 0"}})
    (rule,) = ruleroute.explain(db=server.url).rules
    assert rule.route == "pipeline"
    wording(rule.reason)


def test_a_column_that_an_instead_of_trigger_fills_is_not_required(server, work):
    server.answers["FROM sys.columns AS c"] = [column(1, "a"), column(2, "made", nullable=False)]
    work.write("t.csv", "a\n1\n")
    code = "CREATE TRIGGER stamp ON T INSTEAD OF INSERT AS INSERT INTO T (a, Made) SELECT a, 1 FROM inserted"
    judged = []
    for instead in (code, None):
        server.answers["FROM sys.triggers"] = [(1, "stamp", 1, 0, 0, instead)]
        ruleroute.load(db=server.url, tables="T", file="t.csv")
        judged.append("[made] IS NULL" in server.sent())
    assert judged == [False, True]


@pytest.mark.parametrize(
    ("step", "coming", "drawn"), [(1, 1, "1"), (1, 2, None), (5, -9, "3"), (-1, 3, "3"), (-1, 0, None)]
)
def test_a_sequence_is_moved_past_the_loaded_values_and_never_back(server, work, step, coming, drawn):
    server.answers["FROM sys.columns AS c"] = [column(1, "a", default_id=9, default="(NEXT VALUE FOR [dbo].[q])")]
    server.answers |= {"FROM sys.sequences": [(step, -99, 99, coming)], r"^SELECT (MAX|MIN)\(\[a]": [(1,)]}
    ruleroute.load(db=server.url, tables="T", file=work.write("t.csv", "a\n1\n"))
    assert re.findall(r"N'\[dbo].\[q]', @range_size = (\d+)", server.sent()) == ([drawn] if drawn else [])


def test_without_the_right_to_read_the_store_a_volume_rule_is_undecided(server, work, wording):
    server.has_store = True
    server.failures = {r"MAX\(version": [229]}
    work.rules({"volume": {}})
    wording(ruleroute.check(db=server.url, store=False).warnings)


def test_a_function_that_needs_a_higher_compatibility_level_says_so(server, work, wording):
    server.failures = {"REGEXP_LIKE": [195]}
    server.answers["compatibility_level"] = [(150,)]
    work.rules({"check": "s ~ '^(ab)+c'"})
    with wording.raises(ruleroute.InputError):
        ruleroute.check(db=server.url, server_version=2025)


def test_a_member_of_a_group_leaves_the_store_to_dbo(server, work, wording):
    server.failures = {"CREATE SCHEMA": [2760, 15151, 2760]}
    work.rules({"not_null": "a"})
    with wording.raises(ruleroute.RunError):
        ruleroute.check(db=server.url)
    assert ruleroute.check(db=server.url).run_id == 1
    assert server.statements.count("CREATE SCHEMA [ruleroute] AUTHORIZATION dbo") == 2


def test_a_rule_table_is_not_imported_through_a_mask(server, work):
    names = "check_type schema_name table_name id1_column check_column where_clause severity message".split()
    server.answers["FROM sys.columns AS c"] = [column(number, name) for number, name in enumerate(names, 1)]
    server.answers["is_masked = 1"] = [("T", "where_clause")]
    with pytest.raises(ruleroute.RunError, match="UNMASK"):
        ruleroute.import_rules(rule_table="T", db=server.url)


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("mssql+pymssql://u:s3cret@127.0.0.1/d", 2),
        ("mssql+mssqlpython://u:s3@cret@127.0.0.1/d", 2),
        ("mssql+mssqlpython://u:s3/cret@127.0.0.1:x/d", 2),
    ],
)
def test_a_bad_url_is_explained_without_its_password(work, wording, url, code):
    done = work.cli("derive", "--db", url)
    assert (done.exit_code, "cret" in done.output) == (code, False)
    wording(done.stderr)


@pytest.mark.parametrize(("fraction", "micro"), [("", 0), (".4", 400000), (".40445", 404450), (".4044501", 404450)])
@pytest.mark.parametrize("hours", [2, -5])
def test_a_moment_is_read_with_any_number_of_decimals(fraction, micro, hours):
    moment = read_moment(f"2024-03-01 08:48:16{fraction} {hours:+03}:00")
    assert moment == datetime(2024, 3, 1, 8 - hours, 48, 16, micro, UTC)


def test_a_parent_that_a_deny_hides_stops_only_the_commands_on_its_child(server, work, wording):
    server.answers["FROM sys.objects WHERE type"].append((2, "dbo", "Other", "U ", False))
    work.rules({"not_null": "a"}, table="T")
    server.answers["FROM sys.foreign_keys"] = [(2, 9, "fk", False, False, False, 77, 0, 0, "a", None)]
    assert ruleroute.plan(db=server.url).drift
    server.answers["FROM sys.foreign_keys"] = [(1, 9, "fk", False, False, False, 77, 0, 0, "a", None)]
    with wording.raises(ruleroute.RunError):
        ruleroute.plan(db=server.url)
