"""Real dbt, run again and again on changing rows after `import` and `apply`."""

import pytest

import ruleroute
from dbt_shop import BUILDS, Shop
from peer_dbt import dbt

pytestmark = pytest.mark.any_version

HOOK = {"+post-hook": "{{ ruleroute_constraints() }}"}
UNIQUE_PLACE = {"unique": {"arguments": {"column_name": "place"}}}
LASTING = ("append", "replace", "merge", "snapshot")


def constraints(db):
    """Each table's, as their definitions by name, and the columns that are NOT NULL."""
    tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return {table: (db.constraints(table), db.not_null(table)) for table in tables}


def children(db):
    return set(db.column("SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f'"))


def apply(db, work):
    done = work.cli("apply", "--yes", "--db", db.url)
    assert done.exit_code == 0, done.output


def is_in_line(db, work):
    return work.cli("plan", "--check", "--db", db.url).exit_code == 0


def import_both_ways(shop):
    """The project's files must give the same routes as its manifest."""
    routes = []
    for source in (shop.folder, shop.folder / "target/manifest.json"):
        ruleroute.import_rules(source, out="ruleroute.yml", force=True, strict=True)
        routes.append({(rule.table, rule.fingerprint, rule.route) for rule in ruleroute.explain().rules})
    assert routes[0] == routes[1]


def add_hook(shop):
    ruleroute.export(to="dbt-hook", out=shop.folder / "macros/ruleroute_constraints.sql")
    shop.settings["models"] = HOOK


def test_dbt_runs_twice_after_import_and_apply(db, work):
    shop = Shop(work)
    buyers = shop.add("buyers", "replace", shop.add("lands", "seed"))
    shop.add("totals", "table", shop.add("sales", "merge", buyers, tests=[UNIQUE_PLACE]))
    assert shop.run(db, 1) == {}
    import_both_ways(shop)
    apply(db, work)
    made = constraints(db)
    assert children(db) == {"sales"}
    add_hook(shop)
    made["totals"] = ({"uq_totals_unique_totals_id": "UNIQUE (id)"}, {"id"})
    for day in (2, 3):
        assert shop.run(db, day) == {}
        assert constraints(db) == made
    assert is_in_line(db, work)
    assert db.column("SELECT count(*) FROM sales JOIN buyers ON buyers.id = sales.ref") == [4]


@pytest.mark.slow
def test_every_way_to_build_a_parent_with_every_way_to_build_a_child(db, work):
    shop = Shop(work)
    for parent in BUILDS:
        for child in (build for build in BUILDS if build != "source"):
            shop.add(f"{child}_of_{parent}", child, shop.add(f"{parent}_for_{child}", parent))
    shop.add("own_parent", "replace", "ref('own_parent')", after=False)
    shop.add("a_unordered", "replace", shop.add("z_unordered", "merge"), after=False)
    shop.add("a_early", "replace", shop.add("z_late", "snapshot"), after=False)
    shop.add("by_place_child", "replace", shop.add("by_place", "replace", unique_key="place"))
    index = "create index if not exists indexed_note on {{ this }} (note)"
    shop.add("indexed_child", "replace", shop.add("indexed", "replace", post_hook=index))
    shop.add("analysed_child", "replace", shop.add("analysed", "replace", post_hook="analyze {{ this }}"))
    shop.add("refreshed_child", "replace", shop.add("refreshed", "replace", full_refresh=True))
    shop.add("swapping", "merge", tests=[UNIQUE_PLACE])
    assert shop.run(db, 1) == {}
    import_both_ways(shop)
    apply(db, work)
    made = constraints(db)
    pairs = {f"{child}_of_{parent}" for child in LASTING for parent in LASTING}
    assert children(db) == pairs | {"own_parent", "analysed_child"}
    for day in (2, 3):
        assert shop.run(db, day) == {}
        assert constraints(db) == made
        assert is_in_line(db, work)
    assert shop.run(db, 4, "--full-refresh") == {}
    assert not is_in_line(db, work)
    apply(db, work)
    assert constraints(db) == made
    assert shop.run(db, 5) == {}


@pytest.mark.slow
def test_a_merge_mends_what_rules_without_materializations_have_broken(db, work):
    shop = Shop(work)
    for parent in ("replace", "seed"):
        shop.add(f"of_{parent}", "replace", shop.add(parent, parent))
    shop.add("swapping", "merge", tests=[UNIQUE_PLACE])
    assert shop.run(db, 1) == {}
    lines = ruleroute.import_rules(shop.folder).text.partition("tables:")[2].splitlines()
    older = [line for line in lines if "materialized" not in line and "deferrable" not in line]
    work.write("ruleroute.yml", "tables:" + "\n".join(older))
    apply(db, work)
    assert shop.run(db, 2).keys() == {"replace", "seed", "swapping"}
    ruleroute.import_rules(shop.folder, merge=True)
    apply(db, work)
    assert children(db) == {"of_replace"}
    assert shop.run(db, 2) == shop.run(db, 3) == {}
    assert is_in_line(db, work)


@pytest.mark.slow
def test_the_hook_gives_every_kind_of_constraint_and_keeps_the_old_table_from_bad_rows(db, work):
    shop = Shop(work)
    long_name = "a_model_with_so_long_a_name_that_its_backup_gets_less"[:51]
    for name in ("totals", long_name, "contracted"):
        shop.add(name, "table")
    types = {"id": "int", "ref": "int", "place": "int", "note": "varchar(20)"}
    shop.properties["models"][2] |= {
        "config": {"contract": {"enforced": True}},
        "constraints": [{"type": "primary_key", "columns": ["id"]}],
        "columns": [{"name": name, "data_type": kind} for name, kind in types.items()],
    }
    rules = [
        {"primary_key": "id"},
        {"unique": "ref", "nulls": "equal", "constraint": '"Odd {{ name"'},
        {"unique": "abs(place)", "where": "id > 0"},
        {"exclusion": ["int4range(id, id + 1) WITH &&"], "route": "constraint"},
        {"not_null": "note", "where": "id > 1"},
        {"name": "few", "check": "id < 5"},
        {"check": "id >= ref"},
        {"check": "note NOT IN ('{{ 1 / 0 }}', '{% endif %}', '{# $$ %s', 'it''s')"},
    ]
    tables = {"totals": rules, long_name: rules[:1], "contracted": rules[:1]}
    work.tables({name: {"materialized": "table", "rules": listed} for name, listed in tables.items()})
    add_hook(shop)
    assert shop.run(db, 1) == {}
    made = constraints(db)
    assert [len(made[name][0]) for name in tables] == [7, 1, 1]
    assert db.refuses("UPDATE totals SET note = '{{ 1 / 0 }}'")
    assert db.refuses("INSERT INTO totals VALUES (4, 4, -1, '')")
    for day in (2, 3):
        assert shop.run(db, day) == {}
        assert [constraints(db)[name] for name in ("totals", long_name)] == [made["totals"], made[long_name]]
    assert "ck_totals_few" in shop.run(db, 4)["totals"]
    assert db.column("SELECT max(id) FROM totals") == [4]
    assert constraints(db)["totals"] == made["totals"]
    assert is_in_line(db, work)


@pytest.mark.slow
def test_a_column_that_dbt_widens_loses_its_constraints_and_two_stop_a_deferred_key(db, work):
    """The limits that docs/dbt.md names."""
    shop = Shop(work)
    shop.add("sales", "replace", shop.add("buyers", "replace", tests=[{"not_null": {"column_name": "note"}}]))
    model = shop.folder / "models/sales.sql"
    model.write_text(model.read_text().replace("select *", "select *, note AS remark"))
    assert shop.run(db, 1) == {}
    import_both_ways(shop)
    apply(db, work)
    db.run("ALTER TABLE app.feed ALTER note TYPE varchar(30)")
    assert "pending trigger events" in shop.run(db, 2)["sales"]
    assert db.not_null("buyers") == {"id"}
    assert not is_in_line(db, work)
    dbt(db, shop.folder, "run", "--full-refresh", "--select", "sales")
    apply(db, work)
    assert shop.run(db, 3) == {}
    assert is_in_line(db, work)


@pytest.mark.slow
def test_a_hook_that_alters_a_table_needs_the_deferred_checks_done_first(db, work):
    shop = Shop(work)
    index = "create index if not exists {{ this.identifier }}_note on {{ this }} (note)"
    hooks = {"hasty": index, "patient": f"SET CONSTRAINTS ALL IMMEDIATE; {index}"}
    for name, hook in hooks.items():
        shop.add(f"of_{name}", "replace", shop.add(name, "replace", post_hook=hook))
    assert shop.run(db, 1) == {}
    text = ruleroute.import_rules(shop.folder).text
    work.write("ruleroute.yml", text.replace("(id)\n", "(id)\n        deferrable: deferred\n"))
    apply(db, work)
    assert children(db) == {"of_hasty", "of_patient"}
    assert shop.run(db, 2).keys() == {"hasty"}
