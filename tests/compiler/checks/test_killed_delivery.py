"""A folder loads whole or not at all, wherever its run is killed."""

from itertools import count

import pytest

import ruleroute
from dying import is_killed
from shop import SCHEMA, TABLES, customers, deliver, ids, outcomes

pytestmark = [pytest.mark.any_version, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

STAGES = {
    "logging the run": r"INSERT INTO \S+run_log",
    "reading a file": r"CREATE (TEMPORARY )?TABLE #?ruleroute_2_origin",
    "judging": r"(TABLE|INTO) #?ruleroute_3_found\b.*SELECT",
    "loading the parents": r"INSERT INTO \S+customers",
    "loading the children": r"INSERT INTO \S+lines",
    "deleting what is missing": r"^DELETE .*ruleroute_1_missing",
    "closing old rows": r"SET .*closed_by",
    "storing the rejected rows": r"INSERT INTO \S+quarantine",
    "publishing": r"^UPDATE published",
}


@pytest.fixture
def state(engine, work):
    engine.run(f"{SCHEMA}CREATE TABLE published (n int);\nINSERT INTO published VALUES (0)")
    publish = dict.fromkeys(("postgres", "sqlserver"), "UPDATE published SET n = n + 1")
    work.tables({**TABLES, "lines": {**TABLES["lines"], "publish": publish}})
    deliver(work, "1", customers=f"{customers(1, 2, 3, 4)} 5,bad,12345", orders="1,1,1", lines="1,1,1")
    ruleroute.load(db=engine.url, folder="1")
    deliver(work, "2", customers=customers(1, 2, 3, 5), orders="1,1,2 2,5,3 3,1,0", lines="1,1,2 2,1,3 3,1,0")
    tables = ("customers", "orders", "lines", "published", "ruleroute.quarantine", "ruleroute.finding")
    return lambda: [sorted(map(str, engine.rows(f"SELECT * FROM {table}"))) for table in tables]


def test_a_kill_at_any_stage_changes_nothing_and_the_next_run_completes(engine, state):
    before = state()
    for stage, pattern in STAGES.items():
        assert (stage, is_killed(engine, pattern, 1, folder="2"), state()) == (stage, True, before)
    assert outcomes(ruleroute.load(db=engine.url, folder="2")) == {
        "customers": {"inserted": 1, "unchanged": 3, "missing": 1},
        "orders": {"inserted": 1, "updated": 1, "rejected": 1},
        "lines": {"inserted": 1, "updated": 1, "rejected": 1},
    }
    assert ids(engine, "published", "n") == [2]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_nor_does_a_kill_after_any_statement_that_writes(engine, state):
    before = state()
    for number in count(1):
        if not is_killed(engine, r"\b(CREATE|INSERT|UPDATE|DELETE|DISCARD) ", number, folder="2"):
            break
        assert (number, state()) == (number, before)
    assert (number > len(STAGES), ids(engine, "orders"), ids(engine, "published", "n")) == (True, [1, 2], [2])
