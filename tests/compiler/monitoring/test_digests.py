"""Pruning changes no state, and no verdict of a volume rule."""

from contextlib import suppress
from dataclasses import replace

import pytest

import ruleroute
from days import day, states
from ruleroute.monitoring import digesting
from ruleroute_postgres.store.store import PostgresStore

pytestmark = pytest.mark.any_version

POSITIVE = {"name": "positive", "check": "n > 0"}


@pytest.mark.parametrize("engine", ["postgres", "sqlserver", "duckdb"], indirect=True)
def test_states_outlast_their_runs(engine, work):
    names = ["bad", "fine", "rare", "gone"]
    engine.run("".join(f"CREATE TABLE {name} (n int);\nINSERT INTO {name} VALUES (0);\n" for name in names))
    work.tables({name: {"owner": name, "rules": [POSITIVE], "calendar": {"every": "4w"}} for name in names})
    ruleroute.check(db=engine.url, as_of=day(0))
    engine.run("UPDATE fine SET n = 1;\nDROP TABLE gone")
    with suppress(ruleroute.InputError):
        ruleroute.check(db=engine.url, as_of=day(1), tables="gone")
    for number, keep in [(2, None), (3, 1), (4, 0)]:
        ruleroute.check(db=engine.url, as_of=day(number), tables=names[:2])
        if keep is not None:
            before = ruleroute.status(db=engine.url, as_of=day(number))
            assert ruleroute.prune(db=engine.url, keep=keep).runs
            assert replace(ruleroute.status(db=engine.url, as_of=day(number)), warnings=before.warnings) == before
    assert states(engine.url, 4) == {
        "gone": ("broken", 1, "positive"),
        "bad": ("failing", 0, "positive"),
        "rare": ("failing", 0, "positive"),
        "fine": ("ok", 2),
    }
    assert (engine.rows("SELECT * FROM ruleroute.run_log"), ruleroute.report(db=engine.url).tables) == ([], 4)
    engine.run("UPDATE rare SET n = 1")
    ruleroute.check(db=engine.url, as_of=day(5), tables="rare")
    assert states(engine.url, 5)["rare"] == ("ok", 5)


def test_a_wrong_volume_does_not_become_usual_by_pruning(db, work):
    db.run("CREATE TABLE t AS SELECT generate_series(1, 100) AS n")
    work.rules({"volume": {"same": "day"}})
    said = []
    for number in range(9):
        if number == 4:
            db.run("DELETE FROM t WHERE n > 40")
        said.append(ruleroute.check(db=db.url, as_of=day(number)).tables[0].rules[0].status)
        ruleroute.prune(db=db.url, keep=1)
    assert said == ["undecided"] * 3 + ["passed"] + ["failed"] * 5
    ruleroute.accept(db=db.url, table="t", rule="volume", reason="Fewer shops")
    ruleroute.prune(db=db.url, keep=0)
    assert ruleroute.check(db=db.url, as_of=day(9)).tables[0].rules[0].expected == 40


def test_no_age_outlasts_its_run(db, work):
    db.run("CREATE TABLE t AS SELECT timestamptz '2020-01-01 06:00Z' AS seen")
    work.rules({"freshness": "seen", "error_after": "1d"})
    ruleroute.check(db=db.url, as_of=day(0))
    ruleroute.prune(db=db.url, keep=0)
    (rule,) = ruleroute.status(db=db.url).tables[0].rules
    assert (rule.measure, "5 d" in rule.detail) == (None, False)


def test_a_role_of_a_format_1_store_keeps_working_once_that_is_extended(db, work, webhook, monkeypatch):
    db.run("CREATE TABLE t AS SELECT 0 AS n")
    work.rules(POSITIVE, {"volume": {"same": "day"}})
    with monkeypatch.context() as patch:
        patch.setattr(PostgresStore, "_extend", lambda store, is_needed: None)
        ruleroute.check(db=db.url, as_of=day(0))
    role = f'"{db.name} job"'
    db.run(f"""CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA ruleroute TO {role}; GRANT SELECT ON t TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA ruleroute TO {role}""")
    url = f"{db.url}&user={db.name}%20job"
    assert states(url, 0) == {"t": ("failing", 0, "positive")}
    ruleroute.check(db=db.url, as_of=day(1))
    runs = [ruleroute.check(db=url, as_of=day(2), webhooks={"*": webhook[0]}) for _ in range(2)]
    assert [(len(run.alerts), run.warnings) for run in runs] == [(1, ()), (0, ())]
    ruleroute.prune(db=url, keep=0)
    assert states(url, 2) == {"t": ("failing", 0, "positive")}


def test_the_digest_is_bounded_and_serves_a_volume_rule_that_is_written_later(db, work, monkeypatch):
    db.run("CREATE TABLE t AS SELECT generate_series(1, 100) AS n")
    work.rules(POSITIVE)
    monkeypatch.setattr(digesting, "RUNS", 2)
    for number in range(4):
        ruleroute.check(db=db.url, as_of=day(number))
        ruleroute.prune(db=db.url, keep=0)
    assert db.column("SELECT jsonb_array_length(content -> 'runs') FROM ruleroute.digest WHERE kind = 'state'") == [2]
    db.run("DELETE FROM t WHERE n > 40")
    work.rules({"volume": {"same": "day"}})
    assert not ruleroute.check(db=db.url, as_of=day(4)).ok
    ruleroute.prune(db=db.url, keep=0)
    with pytest.raises(ruleroute.InputError, match="run 5 has been pruned"):
        ruleroute.accept(db=db.url, table="t", rule="volume", reason="Fewer shops")
