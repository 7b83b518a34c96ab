"""How much longer an audit of 2,000 tables takes than one of 200.

python tests/benchmarks/audit_scale.py
"""

import random
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psycopg

import ruleroute
from ruleroute_postgres.server import throwaway_server

NOUNS = """account address batch brand carrier claim contract course customer device invoice item job lot member note
order parcel payment plan policy price product project rate region route shift site task team ticket""".split()


def application(count):
    """Names from few words, so that many tables answer to each. With tenants, links, views, and half the keys."""
    lot = random.Random(1)
    names = dict.fromkeys(NOUNS)
    while len(names) < count:
        names["_".join(lot.sample(NOUNS, lot.choice((2, 3))))] = None
    listed = [*names]
    yield "CREATE TABLE tenant (id int PRIMARY KEY)"
    for number, name in enumerate(listed):
        parents = dict.fromkeys(lot.choices(listed[:number], k=3) if number else ())
        columns = [f"{parent}_id int {lot.choice(('', f'REFERENCES {parent}_t'))}" for parent in parents]
        columns += ["tenant_id int NOT NULL", "status text", "parent_id int", "created_by int", "type_id int"]
        yield f"CREATE TABLE {name}_t (id serial PRIMARY KEY, {', '.join(columns)}, UNIQUE (tenant_id, status))"
        for parent in [*parents][:1]:
            yield f"CREATE INDEX ON {name}_t ({parent}_id)"
            yield f"CREATE VIEW {name}_v AS SELECT 1 FROM {name}_t c JOIN {parent}_t p ON p.id = c.{parent}_id"


def schema_per_tenant(count):
    for number in range(count // 20):
        for noun, parent in pairwise(NOUNS[:21]):
            yield f"CREATE TABLE s{number}.{noun} (id int PRIMARY KEY, {parent}_id int, owner_id int, code text)"


def seconds(folder, statements):
    """The least of three runs, of this process alone."""
    path = Path(folder, "schema.sql")
    path.write_text("".join(f"{statement};\n" for statement in statements))
    times = []
    for _ in range(3):
        start = time.process_time()
        ruleroute.audit(ddl=path)
        times.append(time.process_time() - start)
    return min(times)


def seconds_with_rows(server, count):
    """Of the clock, since the server does much of it."""
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE rows_{count}")
    url = server.url(f"rows_{count}")
    with psycopg.connect(url, autocommit=True) as connection:
        for number in range(count):
            connection.execute(f"CREATE TABLE t{number} (id int PRIMARY KEY, a int, b int, c text, t0_id int)")
            connection.execute(f"INSERT INTO t{number} SELECT g, g, g % 7, g % 3, g FROM generate_series(1, 20) g")
    start = time.perf_counter()
    ruleroute.audit(db=url, data=True, time_limit=3600)
    return time.perf_counter() - start


def show(name, small, large):
    print(f"{name:18} 200: {small:5.2f} s  2,000: {large:6.2f} s  ratio {large / small:4.1f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for shape in (application, schema_per_tenant):
            show(shape.__name__, *(seconds(temporary, shape(count)) for count in (200, 2000)))
    with throwaway_server() as own:
        show("with rows", *(seconds_with_rows(own, count) for count in (200, 2000)))
