"""Rules change at random, by each way to migrate. The schema always ends as a fresh build would."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import ruleroute
from migrations import AlembicProject, reset, state, write_rules

PLAIN = "CREATE TABLE t (id int, a int, b int, s text);"
PARTITIONED = """CREATE TABLE t (id int, a int, b int, s text) PARTITION BY RANGE (id);
    CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (2); CREATE TABLE t2 PARTITION OF t DEFAULT;"""
ROWS = """CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2);
    INSERT INTO t VALUES (1, 1, 2, 'x'), (2, 2, 1, 'y')"""

kinds = st.sampled_from(
    [
        *({"not_null": column} for column in ("id", "a", "s")),
        *({"check": test} for test in ("a > 0", "a > -5", "a + b < 9", "s IN ('x', 'y')")),
        {"not_null": "s", "where": "a > 1"},
        *({"unique": key} for key in (["id"], ["id", "a"], ["id", "lower(s)"])),
        {"unique": ["id", "b"], "where": "a > 0"},
        {"unique": ["id", "b"], "deferrable": "deferred"},
        *({"primary_key": key} for key in (["id"], ["id", "b"])),
        {"foreign_key": "a", "references": "p"},
        {"foreign_key": "a", "references": "p", "on_delete": "cascade"},
    ]
)
names = st.sampled_from(["w", "x", "y", "z"])
ways = st.sampled_from(["apply", "scripts", "scripts from rules", "revisions", "revisions from rules"])


@pytest.mark.slow
def test_any_history_of_rules(db, module_db, work):
    class History(RuleBasedStateMachine):
        @initialize(tables=st.sampled_from([PLAIN, PLAIN, PARTITIONED]), first=st.dictionaries(names, kinds))
        def start(self, tables, first):
            self.schema = tables + ROWS
            self.rules = {}
            reset(db, self.schema)
            self.migrate(first, "apply")

        @rule(name=names, kind=kinds, way=ways)
        def add_or_edit(self, name, kind, way):
            self.migrate(self.rules | {name: kind}, way)

        @precondition(lambda self: self.rules)
        @rule(data=st.data(), new=names, way=ways)
        def rename(self, data, new, way):
            swap = {(old := data.draw(st.sampled_from(sorted(self.rules)))): new, new: old}
            self.migrate({swap.get(name, name): kind for name, kind in self.rules.items()}, way)

        @precondition(lambda self: self.rules)
        @rule(data=st.data(), way=ways)
        def promote_or_demote(self, data, way):
            kind = self.rules[name := data.draw(st.sampled_from(sorted(self.rules)))]
            self.migrate(self.rules | {name: kind | {"severity": "E" if kind.get("severity") == "W" else "W"}}, way)

        @precondition(lambda self: self.rules)
        @rule(data=st.data(), way=ways)
        def remove(self, data, way):
            gone = data.draw(st.sampled_from(sorted(self.rules)))
            self.migrate({name: kind for name, kind in self.rules.items() if name != gone}, way)

        def migrate(self, rules, way):
            for surplus in [name for name, kind in rules.items() if "primary_key" in kind][:-1]:
                del rules[surplus]
            for file, listed in (("old.yml", self.rules), ("ruleroute.yml", rules)):
                write_rules(work, [{"name": name, **kind} for name, kind in listed.items()], file)
            wants_key = [kind for kind in rules.values() if "primary_key" in kind and kind.get("severity") != "W"]
            leaving = [n for n, kind in self.rules.items() if "primary_key" in kind and kind not in wants_key]
            options = {"allow_drop": [f"pk_t_{name}" for name in leaving]}
            if way.endswith("from rules"):
                options |= {"from_rules": "old.yml", "ddl": work.write("tables.sql", self.schema)}
            else:
                options["db"] = db.url
            before = state(db)
            self.rules = rules
            reset(module_db, self.schema)
            ruleroute.apply(db=module_db.url)
            forward, backward = prepare(db, way, options)
            for move, expected in ((forward, state(module_db)), (backward, before), (forward, state(module_db))):
                if move:
                    move()
                    assert state(db) == expected
            assert not ruleroute.plan(db=db.url).drift

    examples = settings().max_examples // 10
    run_state_machine_as_test(History, settings=settings(max_examples=examples, stateful_step_count=7))


def prepare(db, way, options):
    if way == "apply":
        return lambda: ruleroute.apply(**options), None
    if way.startswith("scripts"):
        ruleroute.compile(out="out", **options)
        return lambda: db.script("out/constraints.sql", "out/validate.sql"), lambda: db.script("out/rollback.sql")
    db.run("DROP TABLE IF EXISTS alembic_version")
    alembic = AlembicProject(db)
    ruleroute.revision(message="change", **options)
    return lambda: alembic.run("upgrade", "head"), lambda: alembic.run("downgrade", "base")
