"""The orders as files and as frames, with no server. PostgreSQL only makes the data, and says what is to be found."""

import json
import sys
from collections import Counter
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import by_hand_duckdb
import duckdb
from bench import RULEROUTE
from orders import ORDERS

import ruleroute

_PARENTS = {"customer": "id int", "product": "id int", "country": "code text"}
_COLUMNS = {"row_id": "bigint", **{name: kind for name, (kind, _) in ORDERS.columns.items()}}
_MOMENTS = [name for name, kind in _COLUMNS.items() if kind in ("date", "timestamp")]


def write_files(bench):
    """Gives their folder."""
    folder = bench.folder
    tables = {name: (f"ref.{name}", dict([column.split()])) for name, column in _PARENTS.items()}
    for name, (table, columns) in (tables | {"orders": (ORDERS.table, _COLUMNS)}).items():
        bench.psql(f"\\copy (SELECT {', '.join(columns)} FROM {table} ORDER BY 1) TO '{folder / name}.csv' CSV HEADER")
        duckdb.sql(f"COPY (FROM read_csv('{folder / name}.csv', columns = {columns})) TO '{folder / name}.parquet'")
    rules = json.loads(bench.in_place.read_text())
    for suffix in ("csv", "parquet"):
        files = {f"ref.{name}": {"file": f"{name}.{suffix}"} for name in _PARENTS}
        files[ORDERS.table] = rules["tables"][ORDERS.table] | {"file": f"orders.{suffix}"}
        (folder / f"{suffix}.json").write_text(json.dumps({"tables": files}))
    counts = {r["name"]: bench.sql(f"SELECT count(*) {ORDERS.bad_rows(r)}")[0][0] for r in ORDERS.rules}
    (folder / "expected.json").write_text(json.dumps({name: count for name, count in counts.items() if count}))
    return folder


def _frames(folder, suffix, library):
    """As each library's own reader gives them. For pandas, a Parquet file's decimals and dates become NumPy's."""
    import pandas as pd
    import polars as pl
    import pyarrow.csv
    import pyarrow.parquet

    def read(name):
        path = folder / f"{name}.{suffix}"
        if library == "Arrow":
            nulls = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
            return (
                pyarrow.csv.read_csv(path, None, None, nulls) if suffix == "csv" else pyarrow.parquet.read_table(path)
            )
        if library == "Polars":
            return pl.read_csv(path, try_parse_dates=True) if suffix == "csv" else pl.read_parquet(path)
        if suffix == "csv":
            return pd.read_csv(path, parse_dates=_MOMENTS if name == "orders" else False)
        table = pyarrow.parquet.read_table(path)
        types = [(f.name, pyarrow.float64() if pyarrow.types.is_decimal(f.type) else f.type) for f in table.schema]
        return table.cast(pyarrow.schema(types)).to_pandas(date_as_object=False)

    return read("orders"), {name: read(name) for name in _PARENTS}


def _counts(run):
    return {rule.name: rule.findings for table in run.tables for rule in table.rules if rule.findings}


def _split(folder, frame, parents):
    others = {f"ref.{name}": rows for name, rows in parents.items()}
    return ruleroute.split(folder / "in_place.json", frame, others=others)


def frames(timer, folder, label):
    expected = json.loads((folder / "expected.json").read_text())
    has_peers = find_spec("pandera") and find_spec("dataframely")
    if has_peers:
        import frame_peers
    for suffix in ("parquet", "csv"):
        for library in ("Arrow", "Polars", "pandas"):
            frame, parents = _frames(folder, suffix, library)
            others = {}
            if library == "Arrow":
                others["SQL by hand"] = partial(by_hand_duckdb.split, ORDERS, frame, parents)
            elif has_peers and library == "Polars":
                others["Pandera"] = frame_peers.pandera_on_polars(ORDERS, frame, parents)
                others["dataframely"] = frame_peers.dataframely(ORDERS, frame, parents)
            elif has_peers:
                others["Pandera"] = frame_peers.pandera_on_pandas(ORDERS, frame, parents)
            works = {"split": partial(_split, folder, frame, parents), **others}
            contenders = {f"{label} {suffix}, {library}: {name}": work for name, work in works.items()}
            timer.race(contenders, verify=partial(_verify, expected, {}))
            ours, *theirs = contenders
            yield from ((ours, other) for other in theirs)
            del frame, parents, others, works, contenders


def _verify(expected, seen, name, result):
    if isinstance(result, ruleroute.Split):
        seen["halves"] = (len(result.passed), len(result.rejected), len(result.findings))
        result = _counts(result.run)
    elif isinstance(result, tuple):
        assert tuple(map(len, result)) == seen["halves"], name
        result = Counter(result[2]["rule"].to_pylist())
    assert result == expected, (name, {rule for rule, _ in result.items() ^ expected.items()})


def files(timer, folder, label):
    total = sum(json.loads((folder / "expected.json").read_text()).values())

    def check(suffix, *options):
        command = [RULEROUTE, "check", "-r", folder / f"{suffix}.json", "--format", "json", *options]
        tables = json.loads(timer.process(*command, codes=(1,)))["tables"]
        return sum(rule["findings"] for table in tables for rule in table["rules"])

    def verify(name, found):
        assert int(found) == total, name

    quarter = (folder / "orders.csv").stat().st_size // 4_000_000
    contenders = {
        f"{label} csv: check": partial(check, "csv"),
        f"{label} csv: SQL by hand": partial(timer.process, sys.executable, Path(by_hand_duckdb.__file__), folder),
        f"{label} parquet: check": partial(check, "parquet"),
    }
    if quarter >= 200:
        contenders[f"{label} csv: check in {quarter} MB"] = partial(check, "csv", f"--memory-limit={quarter}MB")
    timer.race(contenders, verify=verify)
    ours, by_hand, _, *limited = contenders
    yield ours, by_hand
    yield from ((other, ours) for other in limited)


def embedded(run):
    labels = {f"{rows:,}": rows for rows in (run.rows, run.rows * 10)}
    for label, rows in labels.items():
        folder = write_files(run.bench(ORDERS, rows))
        yield from files(run.timer, folder, label)
        yield from frames(run.timer, folder, label)
    small, large = labels
    for name in ("csv: check", "parquet: check", "parquet, Arrow: split", "csv, Arrow: split"):
        yield f"{large} {name}", f"{small} {name}"
