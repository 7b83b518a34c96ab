"""Times `pii propagate` over ten times the models, in the shapes that projects have."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from random import Random

import ruleroute

SIZES, ROUNDS = (200, 2000), 3
RULES = """\
tables:
  raw.person:
    columns:
      id: {pii: false}
      land: {pii: false, row_access_domain: region}
      mail: {pii: true, pii_category: email}
"""


def query(number, read):
    """A third each: passed through, joined, and filtered by PII."""
    one, other = (f"m{read(number)}" if number else "raw.person" for _ in range(2))
    return (
        f"SELECT * FROM {one}",
        f"WITH w AS (SELECT * FROM {one}) SELECT w.id, o.land, md5(w.mail) AS mail FROM w JOIN {other} o USING (id)",
        f"SELECT id, upper(land) AS land, lower(mail) AS mail FROM {one} WHERE mail <> ''",
    )[number % 3]


def files(queries):
    for number, sql in enumerate(queries):
        Path(f"models/m{number}.sql").write_text(sql)


def script(queries):
    Path("models/all.sql").write_text("".join(f"CREATE VIEW m{n} AS {sql};\n" for n, sql in enumerate(queries)))


def dbt(queries):
    files(queries)
    entries = (f"  - name: m{number}\n    columns:\n      - name: mail\n" for number in range(len(queries)))
    Path("models/schema.yml").write_text("models:\n" + "".join(entries))


def timed(size, layout, read):
    """Of the first run, which writes, and of the next, which finds nothing to change."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("models").mkdir()
        Path("ruleroute.yml").write_text(RULES)
        Path("schema.sql").write_text("CREATE TABLE raw.person (id int, land text, mail text)")
        layout([query(number, read) for number in range(size)])
        seconds = []
        for write in (True, False):
            start = time.perf_counter()
            result = ruleroute.pii_propagate(models="models", ddl="schema.sql", write=write)
            seconds.append(time.perf_counter() - start)
            assert (len(result.models), result.stale) == (size, False)
        os.chdir("/")
    return seconds


def mean(size, layout, read):
    """Each size gets about the same time, so that a machine's changes of pace hit both alike."""
    runs = [timed(size, layout, read) for _ in range(max(SIZES) // size)]
    return [*map(statistics.mean, zip(*runs, strict=True))]


def main():
    shapes = {"a chain": lambda number: number - 1, "a tree": Random(0).randrange}
    timed(10, files, shapes["a chain"])
    for name, layout in (("a chain", files), ("a tree", script), ("a tree", dbt)):
        rounds = [[mean(size, layout, shapes[name]) for size in SIZES] for _ in range(ROUNDS)]
        for at, run in enumerate(("writing", "unchanged")):
            small, large = (statistics.median(each[n][at] for each in rounds) for n in range(2))
            print(
                f"{name}, {layout.__name__}, {run}: {small:.2f} s, {large:.2f} s, ratio {large / small:.1f}", flush=True
            )


if __name__ == "__main__":
    main()
