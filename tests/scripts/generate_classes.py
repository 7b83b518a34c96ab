"""Writes the characters of each class in a regular expression, as PostgreSQL has them in the locale C.UTF-8.

python tests/scripts/generate_classes.py
"""

import json
from pathlib import Path

import psycopg

from ruleroute_postgres.server import throwaway_server

OUT = Path(__file__).parents[2] / "compiler/ruleroute/sql/expressions/classes.json"
RUNS = """
SELECT min(c), max(c) FROM (
    SELECT c, c - row_number() OVER (ORDER BY c) AS run FROM generate_series(1, 1114111) AS c
    WHERE CASE WHEN c NOT BETWEEN 55296 AND 57343 THEN chr(c) ~ %s END
) AS members GROUP BY run ORDER BY 1"""

with throwaway_server() as server:
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute("CREATE DATABASE unicode TEMPLATE template0 LOCALE 'C.UTF-8'")
    with psycopg.connect(server.url("unicode")) as connection:
        classes = {
            name: " ".join(f"{first:x}-{last:x}" for first, last in connection.execute(RUNS, [f"[[:{name}:]]"]))
            for name in "alpha upper lower digit xdigit space blank cntrl punct".split()
        }
OUT.write_text(json.dumps(classes, indent=0) + "\n")
