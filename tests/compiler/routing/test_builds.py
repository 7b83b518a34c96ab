"""Routes by how dbt builds a table. test_beside_dbt.py holds them to real runs."""

import pytest

import ruleroute

REFERENCE = {"foreign_key": "ref", "references": "p (id)"}
DEFERRED = REFERENCE | {"deferrable": "deferred"}


def routed(work, child, parent, rule, **top):
    def built(kind):
        return {"materialized": kind} if kind else {}

    work.tables({"c": built(child) | {"rules": [rule]}, "p": built(parent) | {"rules": [{"primary_key": "id"}]}}, **top)
    return ruleroute.explain().rules[0]


@pytest.mark.parametrize(
    ("child", "parent", "rule", "route"),
    [
        ("table", None, {"not_null": "id"}, "pipeline"),
        ("table", None, {"not_null": "id", "route": "constraint"}, "not_null"),
        ("table", None, {"check": "d < current_date"}, "pipeline"),
        ("view", None, {"unique": "id"}, "pipeline"),
        ("materialized_view", None, {"unique": "id"}, "pipeline"),
        ("incremental", None, {"unique": "id"}, "unique"),
        ("snapshot", None, {"not_null": "id"}, "not_null"),
        ("seed", None, REFERENCE, "foreign_key"),
        ("seed", "snapshot", REFERENCE, "pipeline"),
        ("table", None, REFERENCE, "pipeline"),
        (None, "table", REFERENCE, "pipeline"),
        (None, "table", REFERENCE | {"route": "pipeline"}, "pipeline"),
        (None, "view", REFERENCE, "pipeline"),
        (None, "seed", DEFERRED, "pipeline"),
        (None, "snapshot", REFERENCE, "foreign_key"),
        (None, "incremental", REFERENCE, "pipeline"),
        (None, "incremental", DEFERRED, "foreign_key"),
        (None, "incremental", DEFERRED | {"on_delete": "cascade"}, "pipeline"),
        (None, "incremental", REFERENCE | {"route": "constraint"}, "foreign_key"),
        (None, "seed", {"fail_when": "ref IS NOT NULL AND NOT EXISTS (SELECT FROM p WHERE p.id = c.ref)"}, "pipeline"),
    ],
)
def test_routes(work, wording, child, parent, rule, route):
    explained = routed(work, child, parent, rule)
    assert explained.route == route
    wording(explained.reason)


def test_sql_server_has_neither_deferred_keys_nor_the_hook(work, wording):
    for child, rule in ((None, REFERENCE), (None, DEFERRED), ("table", {"unique": "id"})):
        explained = routed(work, child, "incremental", rule, dialect="sqlserver")
        assert explained.route == "pipeline"
        wording(explained.reason)
    wording(work.refusal("export", "--to", "dbt-hook"))
    assert routed(work, None, "incremental", REFERENCE | {"route": "constraint"}, dialect="sqlserver").constraint


def test_no_route_gives_a_view_a_constraint(work):
    with pytest.raises(ruleroute.InputError, match="view"):
        routed(work, "view", None, {"unique": "id", "route": "constraint"})


def test_a_foreign_key_that_is_in_dbts_way_is_dropped(db, work):
    db.run("CREATE TABLE p (id int); CREATE TABLE c (ref int)")
    for parent, kept in ((None, 1), ("seed", 0)):
        routed(work, None, parent, REFERENCE)
        assert work.cli("apply", "--yes", "--db", db.url).exit_code == 0
        assert len(db.constraints("c")) == kept
