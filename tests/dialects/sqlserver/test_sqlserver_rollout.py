"""The steps that are planned for SQL Server. They are read here, and not run."""

import re
from pathlib import Path

import pytest

import ruleroute


def constraints(work, *rules, **top):
    work.tables({"t": {"rules": rules}}, **top)
    return " ".join(ruleroute.compile(dialect="sqlserver").files["constraints.sql"].split())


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


TABLES = """CREATE TYPE dbo.Code FROM varchar(5);
CREATE TABLE p (id int NOT NULL PRIMARY KEY, tag int NULL);
CREATE UNIQUE INDEX ux_tag ON p (tag) WHERE tag IS NOT NULL;
CREATE TABLE t (id int, big bigint, name nvarchar(40) COLLATE Greek_CS_AS, plain varchar(9), code dbo.Code, note ntext,
    price decimal(8, 2), twice AS price * 2, keyed int CONSTRAINT uq_keyed UNIQUE,
    kept int NOT NULL, long varchar(max))"""


def steps(work, *rules, ddl=TABLES, **options):
    work.rules(*rules)
    return ruleroute.plan(dialect="sqlserver", ddl=work.write("schema.sql", ddl), **options).steps


def test_a_check_guards_first_and_ends_trusted(work):
    guard, proof = steps(work, {"name": "r", "check": "id > 0"})
    assert "WITH NOCHECK ADD CONSTRAINT [ck_t_r]" in guard.sql
    assert proof.sql == "ALTER TABLE [dbo].[t] WITH CHECK CHECK CONSTRAINT [ck_t_r];"
    assert [(s.lock, s.blocks, s.scans) for s in (guard, proof)] == [
        ("Sch-M", "reads and writes", scans) for scans in (False, True)
    ]


@pytest.mark.parametrize(
    ("column", "restated", "proviso"),
    [
        (
            "name",
            "nvarchar(40) COLLATE Greek_CS_AS",
            "max_length = 80 AND is_ansi_padded = 1 AND is_filestream = 0 AND collation_name = N'Greek_CS_AS'",
        ),
        ("plain", "varchar(9)", "collation_name = CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS sysname)"),
        ("code", "dbo.Code", "user_type_id = TYPE_ID(N'dbo.Code')"),
    ],
)
def test_not_null_restates_the_column_and_only_if_it_is_so(work, column, restated, proviso):
    guard, alter, fallback = steps(work, {"not_null": column})
    assert f"CHECK ([{column}] IS NOT NULL)" in guard.sql
    assert f"ALTER COLUMN [{column}] {restated} NOT NULL;" in alter.sql
    assert "WITH CHECK CHECK" in fallback.sql
    assert proviso in ruleroute.compile(dialect="sqlserver", ddl="schema.sql").files["validate.sql"]


@pytest.mark.parametrize("column", ["keyed", "price"])
def test_not_null_stays_a_check_where_something_is_in_the_way(work, wording, column):
    _, proof = steps(work, {"not_null": column})
    assert "WITH CHECK CHECK" in proof.sql
    wording(proof.hazards[0])


@pytest.mark.parametrize("online", [False, True])
def test_the_check_goes_before_its_column_is_altered_and_in_the_same_transaction(work, online):
    _, alter, _ = steps(work, {"not_null": "id"}, online=online)
    assert re.search(
        r"BEGIN TRANSACTION;\s+.* DROP CONSTRAINT \[nn_t_id];\s+.* ALTER COLUMN \[id] int NOT NULL;", alter.sql
    )
    assert alter.blocks == "reads and writes"


def test_a_script_beyond_ascii_stops_if_it_is_read_in_a_code_page(work):
    assert "65001" not in constraints(work, {"check": "a <> 'e'"})
    assert re.search(
        r"IF UNICODE\(N'é'\) <> 233 THROW .*-f 65001.* ALTER TABLE", constraints(work, {"check": "a <> 'ğ'"})
    )


def test_without_the_type_not_null_is_a_check(work):
    work.rules({"not_null": "a"})
    files = ruleroute.compile(dialect="sqlserver").files
    assert "CHECK ([a] IS NOT NULL)" in files["constraints.sql"]
    assert "ALTER COLUMN" not in "".join(files.values())


def test_keys_and_their_references_wait_for_the_not_null(work, wording):
    planned = steps(work, {"primary_key": "id"}, {"foreign_key": "kept", "references": "t (id)"}, {"unique": "plain"})
    marks = ("UNIQUE INDEX", "ALTER COLUMN [id] int NOT NULL", "PRIMARY KEY", "FOREIGN KEY")
    assert tuple(mark for step in planned for mark in marks if mark in step.sql) == marks
    with wording.raises(ruleroute.InputError):
        steps(work, {"primary_key": "keyed"})


def test_a_demoted_not_null_is_lifted_and_its_key_becomes_filtered(work):
    work.rules({"not_null": "a"}, {"unique": "a"})
    path = "'SCHEMA', 'dbo', 'TABLE', 't'"
    column, key = re.findall(
        r"N'(ruleroute/1 \w+ \w+ {.*})'", ruleroute.compile(dialect="sqlserver").files["constraints.sql"]
    )
    ddl = f"""CREATE TABLE t (a int NOT NULL CONSTRAINT uq_t_a UNIQUE)
        EXEC sp_addextendedproperty 'ruleroute', '{column}', {path}, 'COLUMN', 'a'
        EXEC sp_addextendedproperty 'ruleroute', '{key}', {path}, 'CONSTRAINT', 'uq_t_a'"""
    assert steps(work, {"not_null": "a"}, {"unique": "a"}, ddl=ddl) == ()
    sql = "".join(step.sql for step in steps(work, {"not_null": "a", "severity": "W"}, {"unique": "a"}, ddl=ddl))
    assert re.search(r"WHERE \[a] IS NOT NULL.*ALTER COLUMN \[a] int NULL.*DROP CONSTRAINT", sql, re.S)


def test_online_is_opt_in(work):
    (offline,), (online,) = (steps(work, {"unique": "big"}, online=online) for online in (False, True))
    assert (offline.lock, offline.blocks, "ONLINE" in offline.sql) == ("S", "writes", False)
    assert (online.blocks, "WITH (ONLINE = ON)" in online.sql) == ("nothing", True)
    assert "add --online" in offline.hazards[0]


@pytest.mark.parametrize(
    "rule",
    [
        {"foreign_key": "id", "references": "p (tag)"},
        {"foreign_key": "big", "references": "p"},
        {"unique": "long"},
        {"unique": "twice"},
    ],
)
def test_what_the_types_rule_out_stays_in_the_pipeline(work, wording, rule):
    (routed,) = work.routed(rule, ddl=TABLES, dialect="sqlserver")
    assert routed.route == "pipeline"
    wording(routed.reason)


LIMITS = """CREATE TABLE p (id int NOT NULL PRIMARY KEY, twin AS id + 0 UNIQUE);
CREATE TABLE t (id int NOT NULL, day date NOT NULL, note ntext, old text NOT NULL, plain varchar(9), wide nvarchar(9),
    tiny tinyint, pay money, rate decimal(4, 2), loose AS id * 2, firm AS id * 3 PERSISTED, later AS id * 4, was AS id);
ALTER TABLE t ALTER COLUMN later ADD PERSISTED;
EXEC sp_rename 't.was', 'renamed', 'COLUMN'"""


@pytest.mark.parametrize(
    "rule",
    [
        {"check": "loose > 0"},
        {"check": "id > 0", "where": "renamed > 0"},
        {"not_null": "loose"},
        {"foreign_key": "loose", "references": "p"},
        {"foreign_key": "id", "references": "p (twin)"},
        {"primary_key": "loose"},
        {"not_null": "note"},
        {"check": "old <> ''"},
        *(
            {"unique": "id", "where": {"sqlserver": where}}
            for where in ("plain = N'é'", "id > 0.5", "tiny < 300", "pay > 0.5", "plain = 1", "rate > 1e0", "old = 'x'")
        ),
        {"unique": "id", "where": "plain = 'é'"},
    ],
)
def test_what_a_column_rules_out_stays_in_the_pipeline(work, wording, rule):
    (routed,) = work.routed(rule, ddl=LIMITS, dialect="sqlserver")
    assert routed.route == "pipeline"
    wording(routed.reason)


@pytest.mark.parametrize(
    "rule",
    [
        {"check": "firm < later"},
        {"unique": "loose", "nulls": "equal"},
        {"not_null": "old"},
        {"unique": "id", "where": {"sqlserver": "plain = 'é'"}},
        {"unique": "id", "where": "wide = 'é' AND rate > 0.5 AND pay > 1 AND day > '2020-01-01' AND id > -1"},
    ],
)
def test_what_such_a_column_allows_becomes_a_constraint(work, rule):
    (routed,) = work.routed(rule, ddl=LIMITS, dialect="sqlserver")
    assert routed.route != "pipeline"


@pytest.mark.parametrize(
    ("rest", "partitioned"),
    [
        (") ON ps (Day)", True),
        (", PRIMARY KEY (id, day) WITH (FILLFACTOR = 90) ON [ps] ([day]))", True),
        (", INDEX c CLUSTERED (day) ON ps (day))", True),
        ("); CREATE CLUSTERED INDEX c ON t (day DESC) ON ps (day)", True),
        ("); CREATE UNIQUE CLUSTERED INDEX c ON t (id, day) ON ps (day)", True),
        ("); CREATE CLUSTERED COLUMNSTORE INDEX c ON t WITH (MAXDOP = 1) ON ps (day)", True),
        ("); CREATE INDEX c ON t (day) ON ps (day)", False),
        (") ON ps (day); CREATE CLUSTERED INDEX c ON t (day) ON [PRIMARY]", False),
        (", UNIQUE (id) ON [PRIMARY]) ON ps (day)", False),
    ],
)
def test_a_key_needs_the_column_by_which_its_table_is_partitioned(work, wording, rest, partitioned):
    rules = {"unique": "id"}, {"foreign_key": "up", "references": "t (id)"}, {"unique": ["id", "day"]}
    ddl = f"CREATE TABLE t (id int NOT NULL, up int, day date NOT NULL{rest}"
    routed = work.routed(*rules, ddl=ddl, dialect="sqlserver")
    assert [rule.route == "pipeline" for rule in routed] == [partitioned, partitioned, False]
    if partitioned:
        wording([rule.reason for rule in routed[:2]])


def test_a_filter_does_not_convert_its_column(work):
    (index,) = steps(work, {"unique": "kept", "where": "plain = 'x' AND name NOT IN ('y') AND big BETWEEN 1 AND 2"})
    assert "WHERE [plain] = 'x' AND [name] <> N'y' AND [big] >= 1 AND [big] <= 2;" in index.sql


def test_a_script_stops_at_its_first_error_in_ssms_too(work):
    script = constraints(work, {"check": "a > 0"}, {"check": "b > 0"})
    assert script.count("END; GO IF @@ERROR <> 0 SET NOEXEC ON; GO") == 2
    assert script.endswith("SET NOEXEC OFF; GO")


def test_nulls_in_a_key_mean_the_same_on_both_engines(db, work):
    """Field case 11. The engines' own side of it is in fixtures/behaviour.yml."""
    db.run("CREATE TABLE badge (id int, serial text); INSERT INTO badge VALUES (1, NULL), (2, NULL), (3, 'S1')")
    assert "([serial]) WHERE [serial] IS NOT NULL;" in constraints(work, {"unique": "serial"})
    flagged = []
    for key in (
        "ALTER TABLE badge ADD UNIQUE (serial)",
        "CREATE UNIQUE INDEX u ON badge (serial) WHERE serial IS NOT NULL",
    ):
        ddl = work.write("badge.sql", f"CREATE TABLE badge (id int, serial varchar(9) NULL); {key}")
        work.write("ruleroute.yml", ruleroute.derive(ddl=ddl, dialect="sqlserver").text.replace("dbo.", ""))
        flagged.append(ruleroute.check(db=db.url).tables[0].rows.rejected)
    assert flagged == [2, 0]


def from_older(work, older, newer, **options):
    work.rules(*older)
    work.write("older.yml", Path("ruleroute.yml").read_text())
    work.rules(*newer)
    files = ruleroute.compile(dialect="sqlserver", from_rules="older.yml", **options).files
    return " ".join((files["constraints.sql"] + files["validate.sql"]).split()), " ".join(files["rollback.sql"].split())


REQUIRED = {"not_null": "a"}
KEY = {"unique": "a"}
AS_INDEX = "ON [dbo].[t] ([a]) WHERE [a] IS NOT NULL;"
AS_CONSTRAINT = "UNIQUE ([a]);"


@pytest.mark.parametrize("ddl", [None, "CREATE TABLE t (a int)"])
@pytest.mark.parametrize(
    ("older", "newer", "made", "restored"),
    [([REQUIRED, KEY], [KEY], AS_INDEX, AS_CONSTRAINT), ([KEY], [REQUIRED, KEY], AS_CONSTRAINT, AS_INDEX)],
)
def test_a_key_is_replaced_when_its_nullable_columns_change(work, ddl, older, newer, made, restored):
    there, back = from_older(work, older, newer, ddl=work.write("t.sql", ddl) if ddl else ())
    assert (made in there, restored in there, restored in back, made in back) == (True, False, True, False)
    # The two share a definition, so a guard that went by that alone would miss both.
    definition, rollout = re.search(r"N'ruleroute/1 (\w+) (\w+) {[^}]*uq_t_a", there).groups()
    assert f"{definition}%" not in there + back
    assert f"LIKE N'ruleroute/1 {definition} any %')" in back
    assert f"LIKE N'ruleroute/1 {definition} {rollout} %')" in back


@pytest.mark.parametrize("key", ["", "CONSTRAINT uq_t_a UNIQUE"])
def test_a_not_null_without_a_mark_stays_and_so_does_the_kind_of_its_key(work, key):
    there, back = from_older(
        work, [REQUIRED, KEY], [KEY], ddl=work.write("t.sql", f"CREATE TABLE t (a int NOT NULL {key})")
    )
    assert (AS_INDEX in there, "DROP CONSTRAINT [ruleroute_old" in there, AS_CONSTRAINT in back) == (False,) * 3
    assert "ALTER COLUMN" not in there


def test_on_postgres_the_key_stays(work):
    work.rules(REQUIRED, KEY)
    work.write("older.yml", Path("ruleroute.yml").read_text())
    work.rules(KEY)
    assert "uq_t_a" not in "".join(ruleroute.compile(from_rules="older.yml").files.values())


@pytest.mark.parametrize("older", [[KEY], [REQUIRED, KEY]])
def test_a_key_that_is_not_seen_is_dropped_or_renamed_as_either_kind(work, older):
    there, back = from_older(work, older, older[:-1])
    assert "DROP INDEX [uq_t_a] ON" in there
    assert "DROP CONSTRAINT [uq_t_a]" in there
    assert "N'INDEX', N'uq_t_a') WHERE CAST(value AS nvarchar(4000)) LIKE N'ruleroute/1 " in there
    assert "is_unique_constraint = 0" not in there
    assert "IF NOT EXISTS (SELECT 1 FROM sys.indexes" in back
    there, _ = from_older(work, older, [*older[:-1], {**KEY, "constraint": "other"}])
    assert sorted(re.findall(r"sp_rename \S+ N'other', N'(\w+)'", there)) == ["INDEX", "OBJECT"]


def test_a_new_filter_gives_way_while_its_column_is_altered(work):
    there, _ = from_older(work, [REQUIRED, KEY], [KEY], ddl=work.write("t.sql", "CREATE TABLE t (a int)"))
    assert re.search(r"DROP INDEX \[uq_t_a](?:(?!COMMIT).)*\[a] int NULL;(?:(?!COMMIT).)*CREATE UNIQUE INDEX", there)


FAMILY = """CREATE TABLE p (id int NOT NULL PRIMARY KEY, t_id int REFERENCES t ON UPDATE CASCADE);
CREATE TABLE c (id int NOT NULL PRIMARY KEY, p_id int CONSTRAINT fk_c REFERENCES p ON DELETE CASCADE);
CREATE TABLE n (id int NOT NULL PRIMARY KEY, p_id int REFERENCES p ON DELETE SET NULL);
CREATE TABLE t (id int NOT NULL PRIMARY KEY, a int, b int, kept int NOT NULL, drawn int IDENTITY)"""


def refers(column, parent, on_delete=None, **more):
    return {"foreign_key": column, "references": f"{parent} (id)", **({"on_delete": on_delete} if on_delete else more)}


@pytest.mark.parametrize(
    "rules",
    [
        [refers("a", "p", "set null"), refers("b", "p", "set null")],
        [refers("a", "c", "cascade"), refers("b", "p", "cascade")],
        [refers("a", "p", on_update="cascade")],
        [refers("kept", "p", "set null")],
        [refers("a", "p", "set null"), {"not_null": "a"}],
        [refers("kept", "p", "set default")],
        [refers("drawn", "c", on_update="cascade")],
    ],
)
def test_an_action_that_the_server_forbids_is_refused_beforehand(work, wording, rules):
    with wording.raises(ruleroute.InputError):
        steps(work, *rules, ddl=FAMILY)


@pytest.mark.parametrize(
    "rules",
    [
        [refers("a", "n", "cascade"), refers("b", "p", "cascade")],
        [refers("a", "p", "cascade"), refers("b", "p", "restrict"), refers("kept", "p")],
    ],
)
def test_actions_that_the_server_allows_are_planned(work, rules):
    assert steps(work, *rules, ddl=FAMILY)


def test_the_actions_of_older_rules_count_too(work, wording):
    first = refers("a", "p", "cascade")
    second = refers("b", "p", "cascade")
    assert "ON DELETE CASCADE" in from_older(work, [first], [first, refers("b", "q", "cascade")])[0]
    for newer in ([first, second], [refers("a", "p", "set null")]):
        with wording.raises(ruleroute.InputError):
            from_older(work, [first], newer)


def test_not_null_stays_a_check_under_a_set_null(work, wording):
    _, proof = steps(
        work, {"not_null": "a"}, ddl=f"{FAMILY}; ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES c ON DELETE SET NULL"
    )
    wording(proof.hazards[0])


def test_a_rollback_restates_what_it_can_and_the_drop_warns_of_the_rest(work, wording):
    ddl = """CREATE TABLE t (id int NOT NULL PRIMARY KEY, a int NOT NULL, up int, tag int,
        CONSTRAINT uq_a UNIQUE (a), CONSTRAINT uq_tag UNIQUE (tag) WITH (IGNORE_DUP_KEY = ON),
        CONSTRAINT ck CHECK NOT FOR REPLICATION (a > 0),
        CONSTRAINT fk FOREIGN KEY (up) REFERENCES t (id) NOT FOR REPLICATION)"""
    work.rules()
    done = ruleroute.compile(
        dialect="sqlserver", ddl=work.write("t.sql", ddl), allow_drop=["ck", "fk", "uq_tag", "t.a"]
    )
    assert "CHECK NOT FOR REPLICATION (a > 0);" in done.files["rollback.sql"]
    assert "([id]) NOT FOR REPLICATION;" in done.files["rollback.sql"]
    assert "IGNORE_DUP_KEY" in "".join(done.warnings)
    wording(done.warnings)


def test_a_rollback_brings_back_a_primary_key_whose_not_null_only_older_rules_show(work):
    work.rules({"primary_key": "id"})
    older = Path("ruleroute.yml").rename("older.yml")
    work.rules({"primary_key": "a"}, {"not_null": "id"})
    ddl = work.write("schema.sql", "CREATE TABLE t (id int, a int)")
    files = ruleroute.compile(dialect="sqlserver", ddl=ddl, from_rules=older, allow_drop=["pk_t"]).files
    assert "PRIMARY KEY NONCLUSTERED ([id])" in files["rollback.sql"]


def test_a_new_primary_key_may_keep_a_column_of_the_one_that_only_older_rules_show(work):
    work.rules({"primary_key": "id"}, {"not_null": "b"})
    older = Path("ruleroute.yml").rename("older.yml")
    ddl = work.write("schema.sql", "CREATE TABLE t (id int, a int, b int)")
    options = {"dialect": "sqlserver", "ddl": ddl, "from_rules": older, "allow_drop": ["pk_t"]}
    work.rules({"primary_key": ["id", "a"]}, {"not_null": "b"})
    assert "PRIMARY KEY NONCLUSTERED ([id], [a])" in ruleroute.compile(**options).files["validate.sql"]
    work.rules({"primary_key": ["id", "b"]}, {"not_null": "b"})  # this one may have stayed a CHECK
    with pytest.raises(ruleroute.InputError, match="needs b declared NOT NULL"):
        ruleroute.compile(**options)


def test_a_plan_that_cannot_be_rolled_back_is_refused(work):
    work.rules({"primary_key": "id"})
    older = Path("ruleroute.yml").rename("older.yml")
    work.rules()
    ddl = work.write("schema.sql", "CREATE TABLE t (id int); CREATE INDEX ix ON t (id)")
    with pytest.raises(ruleroute.InputError, match="no rollback can be written"):
        ruleroute.compile(dialect="sqlserver", ddl=ddl, from_rules=older, allow_drop=["pk_t"])
