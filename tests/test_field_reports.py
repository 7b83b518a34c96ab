"""Mistakes that tools in this field have made."""

import pytest

import ruleroute


@pytest.mark.parametrize("stem", ["projected_quantity_after_returns", "größe_über_rückläufer_geschätzt"])
def test_long_names_stay_different_stable_and_within_the_limit(db, work, stem):
    table = "warehouse_replenishment_forecast_adjustments"
    db.run(f"CREATE TABLE {table} ({stem}_low int, {stem}_high int)")
    rules = [{"fail_when": f"{stem}_{end} < 0"} for end in ("low", "high")]
    work.rules(*rules, table=table)
    names = [rule.constraint for rule in ruleroute.explain().rules]
    work.roll_out(db)
    assert sorted(db.constraints(table)) == sorted(set(names))
    assert [50 < len(name.encode()) <= 63 for name in names] == [True, True]
    assert ruleroute.compile(db=db.url).constraints == 0

    work.rules(*reversed(rules), table=table)
    assert [rule.constraint for rule in ruleroute.explain().rules] == names[::-1]
    work.rules(*rules, table=table * 2)
    on_sql_server = {rule.constraint for rule in ruleroute.explain(dialect="sqlserver").rules}
    assert [len(name) <= 128 for name in on_sql_server] == [True, True]


def test_percent_signs_and_colons_reach_the_database_unchanged(db, work):
    db.run("CREATE TABLE promo (id int, label text, slot text); CREATE TABLE s (LIKE promo)")
    db.run("INSERT INTO s VALUES (1, '100%', 'am'), (2, '100%%', 'pm'), (3, 'x', 'noon'), (4, 'x', 'am')")
    rules = ({"name": "label", "fail_when": "label = '100%'"}, {"name": "slot", "fail_when": "slot !~ '^(?:am|pm)$'"})
    work.rules(*rules, table="promo", source="s", key="id")
    work.roll_out(db)
    assert "'^(?:am|pm)$'" in db.constraints("promo")["ck_promo_slot"]
    assert [n for n in (1, 2, 3, 4) if db.refuses(f"INSERT INTO promo SELECT * FROM s WHERE id = {n}")] == [1, 3]
    assert [row[-1] for row in db.script("out/checks.sql")] == ["1", "1"]
    ruleroute.load(db=db.url)
    assert db.findings() == {"label": [1], "slot": [3]}
    assert db.column("SELECT id FROM promo ORDER BY 1") == [2, 4]


def test_a_predicate_that_is_null_is_no_finding(db, work):
    db.run("CREATE TABLE stay (id int, nights int, paid int); CREATE TABLE s (LIKE stay)")
    db.run("INSERT INTO s VALUES (1, 3, 2), (2, 3, 5), (3, 3, NULL)")
    work.rules({"name": "paid", "check": "paid <= nights"}, table="stay", source="s", key="id")
    work.roll_out(db)
    ruleroute.check(db=db.url)
    assert db.findings() == {"paid": [2]}
    assert [n for n in (1, 2, 3) if db.refuses(f"INSERT INTO stay SELECT * FROM s WHERE id = {n}")] == [2]


def test_null_and_the_empty_string_among_accepted_values(db, work):
    db.run("CREATE TABLE crate (id int, grade text); CREATE TABLE s (LIKE crate)")
    db.run("INSERT INTO s VALUES (1, 'A'), (2, ''), (3, NULL), (4, 'Z'), (5, 'None')")
    work.rules({"accepted_values": "grade", "values": ["A", "", None]}, table="crate", source="s", key="id")
    work.roll_out(db)
    ruleroute.check(db=db.url)
    assert db.findings() == {"grade_accepted_values": [4, 5]}
    assert [n for n in range(1, 6) if db.refuses(f"INSERT INTO crate SELECT * FROM s WHERE id = {n}")] == [4, 5]
