"""A rule may have another owner than its table."""

import json

import pytest

import ruleroute
from days import day

pytestmark = pytest.mark.any_version

RULES = [{"name": "adult", "check": "age >= 18", "owner": "legal"}, {"name": "named", "not_null": "name"}]


@pytest.fixture
def heard(db, webhook):
    url, bodies = webhook
    db.run("CREATE TABLE t AS SELECT 17 AS age, NULL::text AS name")

    def run(number, command=ruleroute.check, webhooks=("*",), **options):
        bodies.clear()
        command(db=db.url, as_of=day(number, 6), webhooks=dict.fromkeys(webhooks, url), **options)
        messages = map(json.loads, bodies)
        return sorted(f"{m['owner']} {a['change']} {a['rule'] or a['kind']}" for m in messages for a in m["alerts"])

    return run


def test_each_owner_hears_of_their_own_rules_once(db, work, heard):
    work.rules(*RULES, owner="crm")
    assert heard(0, store=False) == ["crm new named", "legal new adult"]
    assert heard(0, webhooks=["crm"]) == ["crm new named"]
    assert [heard(1), heard(2)] == [["legal new adult"], []]
    work.path.joinpath("ruleroute.yml").rename("away.yml")
    assert heard(2, ruleroute.status) == []
    db.run("UPDATE t SET age = 18")
    assert heard(3, rules="away.yml") == ["legal recovered adult"]


def test_the_table_s_owner_hears_that_another_s_rule_holds_the_batch(work, heard):
    work.rules({"name": "size", "row_count": {"min": 5}, "owner": "legal"}, owner="crm")
    assert heard(0) == heard(0, store=False) == ["crm new held", "legal new size"]


def test_status_shows_an_owner_only_their_rules(db, work, heard, wording):
    db.run("CREATE TABLE target (LIKE t)")
    work.rules(*RULES, table="target", source="t", owner="crm")
    wording(work.cli("load", "--db", db.url).stdout, about="^For ")
    assert {line.rule: line.owner for line in ruleroute.findings(db=db.url, open=True).open} == {
        "adult": "legal",
        "named": "crm",
    }

    def failing(owner):
        (table,) = ruleroute.status(db=db.url, owners=owner).tables
        return table.state, {rule.name: rule.owner for rule in table.rules}

    assert failing("crm") == ("failing", {"adult": "legal", "named": "crm"})
    assert failing("legal") == ("failing", {"adult": "legal"})
    db.run("UPDATE t SET age = 18")
    ruleroute.load(db=db.url)
    assert (failing("crm"), failing("legal")) == (("failing", {"named": "crm"}), ("ok", {}))


def test_a_renamed_rule_is_no_news_to_its_owner(work, heard):
    work.rules(RULES[0], owner="crm")
    assert heard(0) == ["legal new adult"]
    work.rules({**RULES[0], "name": "of_age"}, owner="crm")
    assert heard(1) == []
