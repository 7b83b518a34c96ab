"""What an import reads of how dbt builds each table, and the hook. test_beside_dbt.py holds both to real runs."""

import pytest
import yaml

import ruleroute
from dbt_shop import Shop


def imported(shop, **options):
    return yaml.safe_load(ruleroute.import_rules(shop.write(), out="ruleroute.yml", **options).text)["tables"]


@pytest.mark.parametrize(
    ("parent", "config", "after", "is_key"),
    [
        ("replace", {}, True, True),
        ("replace", {}, False, False),
        ("snapshot", {}, True, True),
        ("snapshot", {}, False, False),
        ("replace", {"unique_key": ["ID", "place"]}, True, True),
        ("merge", {"unique_key": "place"}, True, False),
        ("replace", {"unique_key": "{{ var('key') }}"}, True, False),
        ("replace", {"incremental_strategy": "our_own"}, True, False),
        (
            "replace",
            {"post_hook": ["grant select on {{ this }} to public", "{{ ruleroute_constraints() }}"]},
            True,
            True,
        ),
        ("replace", {"pre_hook": "delete from {{ this }}"}, True, False),
        ("replace", {"full_refresh": True}, True, False),
        ("replace", {"materialized": "our_own"}, True, False),
    ],
)
def test_a_foreign_key_is_made_only_where_no_run_can_trip_on_it(work, parent, config, after, is_key):
    shop = Shop(work)
    shop.add("c", "replace", shop.add("p", parent, **config), after=after)
    imported(shop)
    assert any(rule.route == "foreign_key" for rule in ruleroute.explain().rules) == is_key


def test_the_order_is_followed_through_other_models_and_every_levels_hooks_count(work):
    shop = Shop(work)
    parent = shop.add("p", "replace", post_hook="analyze {{ this }}")
    shop.add("between", "view", parent)
    shop.add("c", "replace", parent, after=False)
    work.write("shop/models/c.sql", "{{ config(materialized='incremental') }} select * from {{ ref('between') }}")
    assert imported(shop)["public.c"]["rules"][-1]["deferrable"] == "deferred"
    shop.settings["models"] = {"post-hook": {"sql": "alter table {{ this }} owner to bi"}}
    assert "deferrable" not in imported(shop, force=True)["public.c"]["rules"][-1]


def test_a_key_that_a_merge_may_swap_is_checked_at_the_end_of_the_statement(work):
    shop = Shop(work)
    key = {"column_name": "place"}
    shop.add("m", "merge", tests=[{"unique": key}, {"unique": key | {"where": "id > 0"}}])
    rules = imported(shop)["public.m"]["rules"]
    assert [(rule.get("deferrable"), rule.get("route")) for rule in rules if "unique" in rule] == [
        (None, None),
        ("immediate", None),
        (None, "pipeline"),
    ]
    assert "deferrable" not in str(imported(shop, force=True, dialect="sqlserver"))


def test_a_parent_without_tests_is_listed_for_its_materialization(work):
    shop = Shop(work)
    shop.add("c", "replace", shop.add("p", "seed"))
    shop.properties["seeds"].clear()
    assert imported(shop)["public.p"] == {"materialized": "seed", "rules": []}


def test_outside_a_project_a_model_is_taken_for_a_table_and_the_import_says_so(work, wording):
    result = ruleroute.import_rules(work.write("s.yml", "models: [{name: t, tests: [{unique: {column_name: a}}]}]"))
    assert (result.constraints, result.hooked) == (0, 1)
    wording(result.warnings)


def test_the_hook_has_the_constraints_of_table_models_and_lists_what_it_lacks(work, wording):
    rules = [{"unique": "id"}, {"foreign_key": "up", "references": "t (id)"}, {"not_null": "up", "severity": "W"}]
    work.tables({"t": {"materialized": "table", "rules": rules}, "u": {"materialized": "seed", "rules": rules[:1]}})
    done = work.cli("export", "--to", "dbt-hook")
    assert (done.stdout.count("ADD CONSTRAINT"), "NOT NULL" in done.stdout) == (1, False)
    wording(done.output)
    wording(work.refusal("export", "--to", "dbt-hook", "-o", "macros"))
    wording(work.refusal("export", "--to", "odcs", "--db", "postgresql:///unused"))
    work.rules(*rules)
    wording(work.refusal("export", "--to", "dbt-hook"))


def test_the_hook_takes_column_types_from_a_database_and_quotes_no_pii(db, work):
    db.run("CREATE TABLE t AS SELECT 'secret' AS mail, date '1999-01-01' AS born")
    work.rules({"check": "extract(year FROM born) > 2000"}, materialized="table", columns={"mail": {"pii": True}})
    assert len(ruleroute.export(to="dbt-hook").losses) == 1
    (macro,) = ruleroute.export(to="dbt-hook", db=db.url).files.values()
    sql = "\n".join(line for line in macro.splitlines() if not line.startswith("{%"))
    assert "may quote PII" in db.psql("-c", sql).stderr
    db.run(f"DELETE FROM t; {sql}; {sql}")
    assert db.refuses("INSERT INTO t VALUES ('', '1999-01-01')")
