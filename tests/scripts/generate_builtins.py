"""Writes the table of PostgreSQL's own types, functions, operators and casts that offline routing uses.

    python tests/scripts/generate_builtins.py BIN_FOLDER...

Give the bin folders of the oldest and of the newest supported PostgreSQL. Where they disagree on a
volatility, the weaker one is written, so that an offline verdict holds on both.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import psycopg

from ruleroute_postgres.schema.library_reader import read_library_rows, read_type_keys
from ruleroute_postgres.server import throwaway_server

TARGET = Path(__file__).parents[2] / "dialects/ruleroute_postgres/language/builtins.json"

# For each query: how many leading columns identify a row, and which columns are volatilities.
SHAPES = {"types": (1, (5, 6)), "functions": (3, (4,)), "operators": (3, (4,)), "casts": (2, (3,))}


def main(folders: list[str]) -> None:
    merged: dict[str, dict[str, list[Any]]] = {name: {} for name in SHAPES}
    versions = []
    for folder in folders:
        os.environ["RULEROUTE_PG_BIN"] = folder
        with throwaway_server() as server, psycopg.connect(server.url()) as connection:
            versions.append(connection.info.server_version // 10000)
            for name, found in read_library_rows(connection, read_type_keys(connection)).items():
                width, volatilities = SHAPES[name]
                for row in found:
                    kept = merged[name].setdefault(json.dumps(row[:width]), row)
                    for column in volatilities:
                        kept[column] = kept[column] and row[column] and max(kept[column], row[column])
    sections = [f'"versions": {json.dumps(sorted(versions))}']
    for name, rows in merged.items():
        lines = ",\n".join(json.dumps(rows[key], separators=(",", ":")) for key in sorted(rows))
        sections.append(f'"{name}": [\n{lines}\n]')
    TARGET.write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
