"""A dbt project of parents and children, each built in its own way, whose sources change from day to day."""

import json

import yaml

from peer_dbt import dbt

INCREMENTAL = {"materialized": "incremental", "unique_key": "id"}
BUILDS = {
    "table": {"materialized": "table"},
    "view": {"materialized": "view"},
    "matview": {"materialized": "materialized_view"},
    "append": {"materialized": "incremental"},
    "replace": INCREMENTAL,
    "merge": INCREMENTAL | {"incremental_strategy": "merge"},
    "snapshot": {},
    "seed": {},
    "source": {},
}


class Shop:
    """Every table has the columns id, ref, place and note. A child's `ref` is the id of a parent."""

    def __init__(self, work):
        self.work = work
        self.folder = work.path / "shop"
        self.seeds = []
        self.properties = {"models": [], "seeds": [], "snapshots": []}
        self.sources = [{"name": "feed"}]
        self.settings = {"name": "shop", "profile": "shop"}

    def add(self, name, build, parent=None, *, after=True, tests=(), **config):
        """With `after`, dbt knows to build the parent first."""
        key = [{"name": "id", "data_tests": ["unique", "not_null"]}]
        if parent:
            reference = {"relationships": {"arguments": {"to": parent, "field": "id"}}}
            key.append({"name": "ref", "data_tests": [reference]})
        described = {"name": name, "columns": key, "data_tests": list(tests)}
        if build == "source":
            self.sources.append(described | {"identifier": "feed"})
            return f"source('app', '{name}')"
        config = BUILDS[build] | config
        select = "select * from {{ source('app', 'feed') }}"
        if parent and after:
            select = f"-- depends_on: {{{{ {parent} }}}}\n{select}"
        if build == "append":
            select += "{% if is_incremental() %} where id not in (select id from {{ this }}){% endif %}"
        if build == "snapshot":
            config |= {"unique_key": "id", "strategy": "check", "check_cols": ["ref"]}
        arguments = ", ".join(f"{key}={value!r}" for key, value in config.items())
        code = f"{{{{ config({arguments}) }}}}\n{select}\n"
        if build == "seed":
            self.seeds.append(name)
        elif build == "snapshot":
            self.work.write(f"shop/snapshots/{name}.sql", f"{{% snapshot {name} %}}\n{code}{{% endsnapshot %}}")
        else:
            self.work.write(f"shop/models/{name}.sql", code)
        self.properties.get(f"{build}s", self.properties["models"]).append(described)
        return f"ref('{name}')"

    def write(self, day=1):
        sources = [{"name": "app", "schema": "app", "tables": self.sources}]
        self.work.write("shop/models/schema.yml", yaml.safe_dump(self.properties | {"sources": sources}))
        self.work.write("shop/dbt_project.yml", json.dumps(self.settings))
        for name in self.seeds:
            lines = ["id,ref,place,note", *(",".join(map(str, row)) for row in _rows(day))]
            self.work.write(f"shop/seeds/{name}.csv", "\n".join(lines) + "\n")
        return self.folder

    def run(self, db, day, *arguments):
        """Builds all from that day's rows. Gives the message of each node that fails."""
        db.run("CREATE SCHEMA IF NOT EXISTS app")
        db.run("CREATE TABLE IF NOT EXISTS app.feed (id int, ref int, place int, note varchar(20)); TRUNCATE app.feed")
        db.run(f"INSERT INTO app.feed VALUES {', '.join(map(str, _rows(day)))}")
        results = self.write(day) / "target/run_results.json"
        results.unlink(missing_ok=True)
        dbt(db, self.folder, "build", "--exclude-resource-type", "test", *arguments)
        failed = (result for result in json.loads(results.read_text())["results"] if result["status"] == "error")
        return {result["unique_id"].split(".")[2]: result["message"] for result in failed}


def _rows(day):
    """Each day brings a row that is its own parent, and the others swap places."""
    return [(number, number, day + 2 - number if day % 2 else number, f"day {day}") for number in range(1, day + 2)]
