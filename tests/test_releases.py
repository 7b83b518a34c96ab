"""What a release's docs show still works, and what it stored still opens. See docs/development.md."""

import pytest

import ruleroute
from migrations import state
from releases.sqlserver import store_statements
from releases.stored import PROSE, copy_files, differences, releases, restore
from releases.story import Player, identities
from releases.surface import surface, unannounced_breaks
from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute_sqlserver.schema.ddl import read_ddl
from support import ROOT
from tsql.recorder import Recorder

RELEASES = releases()
CHANGELOG = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
each_release = pytest.mark.parametrize("release", RELEASES, ids=str)

_COLUMNS = """
SELECT table_name::text, column_name::text, udt_name::text,
       is_nullable = 'YES' OR column_default IS NOT NULL OR is_identity = 'YES'
FROM information_schema.columns WHERE table_schema = '{}' ORDER BY table_name, ordinal_position"""
_CONSTRAINTS = """
SELECT relname::text, replace(pg_get_constraintdef(c.oid), '{0}.', '')
FROM pg_constraint c JOIN pg_class t ON t.oid = conrelid
WHERE connamespace = '{0}'::regnamespace AND contype <> 'n'"""


@pytest.fixture
def player(db, work, release):
    started = Player(db)
    restore(release, db)
    return started


@each_release
@pytest.mark.any_version
def test_what_the_docs_showed_is_there_or_has_its_line_in_the_changelog(player, release):
    present = [entry.text for entry in surface(player, release.story["tour"], ROOT)]
    breaks = unannounced_breaks(release.lines("surface.txt"), present, CHANGELOG, *release.lines("version.txt"))
    assert not breaks, "Mend these, or write `- Breaking:` lines that have them in backticks:\n" + "\n".join(breaks)


@pytest.mark.parametrize(
    ("changelog", "breaks"),
    [
        ("## Next\n\n- Breaking: `load --null` is gone.\n\n## 1\n", []),
        ("## Next\n\n- Breaking: write `--nil` for\n  `load\n  --null`.\n\n## 1\n", []),
        ("## Next\n\n- `load --null` is faster.\n\n## 1\n", ["load --null"]),
        ("## Next\n\n- Breaking: `load` refuses more.\n- Try `load --null`.\n\n## 1\n", ["load --null"]),
        ("## Next\n\n## 1\n\n- Breaking: `load --null` is another.\n", ["load --null"]),
    ],
)
def test_only_a_later_line_that_names_a_break_excuses_it(changelog, breaks):
    promised = ["load", "load --null", "load --null is repeatable", "load --nulls"]
    assert unannounced_breaks(promised, ["load", "load --nulls"], changelog, "1") == breaks


@each_release
def test_rules_keep_their_names_fingerprints_and_marks(work, release):
    copy_files(release)
    assert sorted(set(release.lines("fingerprints.txt")) - set(identities(release.story["rule_files"]))) == []


@pytest.mark.parametrize(("release", "scene"), [(r, scene) for r in RELEASES for scene in r.story["scenes"]], ids=str)
@pytest.mark.any_version
def test_what_was_stored_gives_the_same_answers(player, release, scene):
    steps = release.story["scenes"][scene]
    commands, found = [step for step in steps if "run" in step], []
    for step, recorded, given in zip(commands, release.answers[scene], player.play(steps), strict=True):
        ignored = {"warnings"} if step.get("verbatim") else PROSE
        changed = dict(step.get("broken", {}))
        found += (
            unannounced_breaks([changed.pop("by")], [], CHANGELOG, *release.lines("version.txt")) if changed else []
        )
        found += differences(recorded | changed, given, ignored, f"{step['run']}: ")
    assert not found, "\n".join(found)


@pytest.mark.parametrize(("release", "version"), [(r, version) for r in RELEASES for version in r.dumps], ids=str)
def test_marked_constraints_are_recognised(db, work, release, version):
    if db.version < version:
        pytest.skip(f"these marks were written on PostgreSQL {version}")
    restore(release, db, version)
    plan = ruleroute.plan(db=db.url)
    assert (plan.steps, plan.conflicts) == ((), ())

    db.run("DELETE FROM booking")
    assert {step.phase for step in ruleroute.plan("waiting.yml", db=db.url).steps} == {"validate"}
    assert ruleroute.apply("waiting.yml", db=db.url).ok
    assert db.refuses("INSERT INTO booking (seats) VALUES (1)")

    work.tables({name: {"rules": []} for name in ("member", "visit", "booking")}, project="shop")
    assert ruleroute.apply(db=db.url, allow_drop=["pk_member"]).ok
    assert [list(db.constraints(name)) for name in ("member", "visit", "booking")] == [[], [], ["ck_booking_seated"]]
    assert "age" not in db.not_null("member")
    assert db.column("SELECT col_description('member'::regclass, 2)") == ["In years"]


@each_release
def test_revisions_upgrade_and_downgrade(db, player, release):
    before = state(db)
    assert ruleroute.plan("tickets.yml", db=db.url).steps
    player.alembic.run("upgrade", "head")
    assert ruleroute.plan("tickets.yml", db=db.url).steps == ()
    assert db.refuses("INSERT INTO ticket VALUES (2, 'AT', 0, 'b')")
    player.alembic.run("downgrade", "base")
    assert state(db) == before


@each_release
def test_the_store_keeps_every_value_through_its_upgrade(db, player, release):
    names = {}
    for table, column, *_ in db.rows(_COLUMNS.format("ruleroute")):
        names.setdefault(table, []).append(column)

    def stored():
        queries = (f"SELECT '{table}', ({', '.join(names[table])})::text FROM ruleroute.{table}" for table in names)
        return set(db.rows(" UNION ALL ".join(queries)))

    before = stored()
    ruleroute.load(db=db.url, tables="customer", file="more_customers.jsonl")
    assert before < stored()


@each_release
def test_a_job_on_the_release_can_share_the_store(db, player, release):
    """It insists on its format, inserts by position, leaves some names unqualified, and prunes only what it knows."""
    format_query = "SELECT max(version) FROM {}.format"
    version = db.column(format_query.format("ruleroute"))
    columns, constraints = db.rows(_COLUMNS.format("ruleroute")), db.rows(_CONSTRAINTS.format("ruleroute"))
    tables = {table for table, *_ in columns}
    for schema in ("ruleroute", "fresh"):
        ruleroute.load(db=db.url, tables="sale", store_schema=schema)
        assert db.column(format_query.format(schema)) == version
        for table in tables:
            old = [column for column in columns if column[0] == table]
            new = [column for column in db.rows(_COLUMNS.format(schema)) if column[0] == table]
            assert new[: len(old)] == old
            added = new[len(old) :]
            assert [name for _, name, _, optional in added if not optional] == []
            assert table != "quarantine" or not {"id", "messages", "severities"} & {name for _, name, *_ in added}
        for table, definition in set(db.rows(_CONSTRAINTS.format(schema))) - set(constraints):
            assert table not in tables, definition
            assert "REFERENCES" not in definition or "ON DELETE" in definition


@each_release
def test_on_sql_server_an_upgraded_store_equals_a_new_one_and_can_be_shared(work, release):
    def columns(ddl):
        found = Diagnostics()
        schema = read_ddl([TextFile("store.sql", ddl)], "dbo", found)
        found.raise_errors()
        return {name.name: list(table.columns.values()) for name, table in schema.tables.items()}

    copy_files(release)
    heading, *lines = release.lines("sqlserver.sql")
    by_position, stored = heading.partition(": ")[2].split(), "".join(f"{line}\n" for line in lines)
    old, new = columns(stored), columns(store_statements(Recorder)[0])
    assert columns(stored + store_statements(Recorder, has_store=True)[0]) == new
    for table, known in old.items():
        assert new[table][: len(known)] == known
        added = new[table][len(known) :]
        assert [column.name for column in added if column.not_null and not column.default] == []
        assert table not in by_position or not added, f"the release fills {table} by position"
