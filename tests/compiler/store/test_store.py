"""The store's queries, which are written once, on every engine."""

import pytest

import ruleroute


@pytest.fixture
def loaded(engine, work):
    """Row 1 breaks both rules, row 2 only the E rule, and row 3 only the W rule."""
    engine.run("CREATE TABLE t (id int, n int, note text)")
    work.rules({"name": "positive", "check": "n > 0"}, {"name": "noted", "not_null": "note", "severity": "W"})
    ruleroute.load(db=engine.url, tables="t", file=work.write("t.csv", "note,id,n\n,1,-1\nb,2,-2\n,3,3\n"))
    return engine


def test_rejected_rows_are_chosen_by_severity_and_rule_and_keep_their_columns_order(loaded):
    def ids(**chosen):
        found = ruleroute.findings(db=loaded.url, rows=True, **chosen)
        assert found.total == len(found.rows)
        return [row.data["id"] for row in found.rows]

    assert ids(severities="E") == ids(rule_names="positive") == ["1", "2"]
    assert ids(severities="W") == ids(rule_names="noted") == ["1"]
    assert ids(severities="I") == []
    first = ruleroute.findings(db=loaded.url, rows=True).rows[0]
    assert (list(first.data), len(first.messages)) == (["note", "id", "n"], 2)


def test_a_replay_finds_rows_that_have_moved_on_to_a_run_with_a_lower_id(loaded):
    """A run gets its id before it waits for another."""
    for _ in range(3):
        ruleroute.load(db=loaded.url, replay=1)
    for run_id, replayed_by in {1: 3, 3: 2, 2: 4}.items():
        loaded.run(f"UPDATE ruleroute.quarantine SET replayed_by = {replayed_by} WHERE run_id = {run_id}")
    assert ruleroute.load(db=loaded.url, replay=1).tables[0].rows.rejected == 2


def test_pruning_takes_a_runs_results_and_findings_with_it(loaded):
    assert ruleroute.prune(db=loaded.url, keep=0).kept == (1,)
    assert ruleroute.prune(db=loaded.url, keep=0, quarantine="t").runs == (1,)
    for table in ("run_log", "table_result", "rule_result", "finding", "quarantine"):
        assert loaded.rows(f"SELECT COUNT(*) FROM ruleroute.{table}") == [(0,)]
