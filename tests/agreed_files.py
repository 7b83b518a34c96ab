"""Two properties of an engine that has only the DDL: it finds in a file what PostgreSQL finds."""

import shutil
from itertools import zip_longest

from hypothesis import Phase, event, given, note, settings

import ruleroute
from agreement import lines_found, on_server, write_csv
from drawn_files import VALUES

OWN_TYPES = "CREATE TYPE mood AS ENUM ('low', 'high'); CREATE DOMAIN posint AS integer CHECK (VALUE > 0);"


def create(db, work, ddl):
    db.run(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {ddl}")
    return work.write("schema.sql", ddl)


def assert_types_agree(db, work, engine, is_held, kinds=VALUES):
    """Each takes the same texts, and makes the same values equal."""
    types = {f"c{at}": pair for at, pair in enumerate((t, kind) for kind in kinds for t in VALUES[kind]["types"])}
    texts = {name: [*VALUES[kind]["fine"], *VALUES[kind]["odd"]] for name, (_, kind) in types.items()}
    texts = {name: [text for text in own if is_held(types[name][1], text)] for name, own in texts.items()}
    columns = ", ".join(f"{name} {written}" for name, (written, _) in types.items())
    ddl = create(db, work, f"{OWN_TYPES} CREATE TABLE t ({columns})")
    write_csv("t.csv", types, zip_longest(*texts.values()))
    rules = [{"not_null": list(types)}]
    rules += ({"unique": name} for name, (written, _) in types.items() if written != "jsonb")
    work.rules(*rules, file="t.csv")

    def as_texts(found):
        said = {}
        for (_, rule), lines in found.items():
            name, _, kind = rule.partition("_")
            said[types[name][0], kind] = [texts[name][line - 2] for line in lines if line - 2 < len(texts[name])]
        return said

    expected = as_texts(on_server("ruleroute.yml", db))
    found = as_texts(engine("ruleroute.yml", ddl))
    assert found == expected
    assert "1.5" in expected["integer", "type"]
    assert "abcd" in expected["varchar(3)", "type"]
    assert "99.995" in expected["numeric(4,2)", "type"]


def outcome(**venue):
    try:
        run = ruleroute.check(as_of="2020-02-01", **venue)
    except ruleroute.InputError as error:
        return str(error)
    tables = {table.table: (table.rows, table.blocked, table.rates) for table in run.tables}
    rules = {(table.table, rule.name): rule.findings for table in run.tables for rule in table.rules if rule.findings}
    return run.ok, tables, rules, lines_found(run, None, venue.get("db"))


def assert_drawn_projects_agree(db, work, projects, examples, url=None):
    @settings(max_examples=examples, phases=[Phase.generate] if url else list(Phase))  # on Spark, shrinking takes hours
    @given(projects)
    def agree(project):
        ddl = create(db, work, project.ddl)
        for name, (columns, rows) in project.files.items():
            write_csv(name, columns, rows)
        work.tables(project.tables)
        shutil.rmtree(".ruleroute", ignore_errors=True)
        found = outcome(ddl=ddl, db=url)
        if "has no faithful translation for" in found:
            event("refused", found.partition("error: ")[2].partition(" has no")[0])
            return
        expected = outcome(db=db.url)
        note(f"{expected}\n{found}")
        assert found == expected
        compared.append(not isinstance(found, str) and bool(found[3]))

    compared = []
    agree()
    assert sum(compared) >= examples // 2
