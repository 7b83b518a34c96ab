"""A workload's rules for Pandera and dataframely. Each contender gives the number of findings by rule."""

import warnings
from datetime import date, datetime, time, timedelta
from functools import reduce
from operator import and_

import dataframely as dy
import pandera.pandas as pa
import pandera.polars as pp
import polars as pl
from pandera.errors import SchemaErrors

warnings.filterwarnings("ignore", module="pandera")


def _bounds(r, example):
    """Of the type of the column's values."""
    bounds = {key: r[key] for key in ("min", "max") if key in r}
    for key in ("min", "max"):
        if f"{key}_days" in r:
            day = date.today() + timedelta(r[f"{key}_days"])
            bounds[key] = datetime.combine(day, time()) if isinstance(example, datetime) else day
    return bounds


def _on_polars(r, frame, parents):
    """An expression that is true for a good row."""
    column = pl.col(r["column"])
    match r["kind"]:
        case "not_null":
            return column.is_not_null()
        case "enum":
            test = column.is_in(r["values"])
        case "regex":
            test = column.str.contains(r["pattern"])
        case "compare":
            test = column >= pl.col(r["at_least"])
        case "unique":
            return column.is_unique() | column.is_null()
        case "reference":
            test = column.is_in(parents[r["table"]][r["key"]].implode())
        case _:
            bounds = _bounds(r, frame[r["column"]][0])
            test = reduce(and_, (column >= b if key == "min" else column <= b for key, b in bounds.items()))
    return test.fill_null(True)


def dataframely(workload, frame, parents):
    members = {name: dy.Any() for name in frame.columns}
    for r in workload.rules:
        members[r["name"]] = dy.rule()(lambda cls, r=r: _on_polars(r, frame, parents))
    schema = type("Orders", (dy.Schema,), members)

    def work():
        _, failure = schema.filter(frame)
        failure.details()
        return dict(failure.counts())

    return work


def pandera_on_polars(workload, frame, parents):
    def check(r):
        test = _on_polars(r, frame, parents)
        return pp.Check(lambda data: data.lazyframe.select(test), error=r["name"])

    columns = {
        name: pp.Column(checks=[check(r) for r in workload.rules if r["column"] == name], nullable=True)
        for name in frame.columns
    }
    for column in columns.values():
        for own in column.checks:
            own.ignore_na = False
    schema = pp.DataFrameSchema(columns)
    errors = [r["name"] for r in workload.rules if r["severity"] == "E"]

    def work():
        try:
            schema.validate(frame, lazy=True)
        except SchemaErrors as failed:
            cases = failed.failure_cases
        bad = cases.filter(pl.col("check").is_in(errors))["index"].unique()
        frame[bad], frame.filter(pl.repeat(True, frame.height, eager=True).scatter(bad, False))
        return dict(cases["check"].value_counts().iter_rows())

    return work


def _on_pandas(r, frame, parents):
    named = {"error": r["name"]}
    match r["kind"]:
        case "not_null":
            return pa.Check(lambda values: values.notna(), ignore_na=False, **named)
        case "enum":
            return pa.Check.isin(r["values"], **named)
        case "regex":
            return pa.Check.str_matches(r["pattern"], **named)
        case "compare":
            return pa.Check(lambda values: ~_is_less(values, frame[r["at_least"]]), ignore_na=False, **named)
        case "unique":
            return pa.Check(lambda values: ~values.duplicated(keep=False), **named)
        case "reference":
            return pa.Check.isin(parents[r["table"]][r["key"]].tolist(), **named)
    bounds = _bounds(r, frame[r["column"]].iloc[0])
    if len(bounds) == 2:
        return pa.Check.in_range(bounds["min"], bounds["max"], **named)
    return pa.Check.ge(bounds["min"], **named) if "min" in bounds else pa.Check.le(bounds["max"], **named)


def _is_less(one, other):
    return (one < other).fillna(False)


def pandera_on_pandas(workload, frame, parents):
    def checks(name):
        return [_on_pandas(r, frame, parents) for r in workload.rules if r["column"] == name]

    schema = pa.DataFrameSchema({name: pa.Column(checks=checks(name), nullable=True) for name in frame.columns})
    errors = [r["name"] for r in workload.rules if r["severity"] == "E"]

    def work():
        try:
            schema.validate(frame, lazy=True)
        except SchemaErrors as failed:
            cases = failed.failure_cases
        is_bad = frame.index.isin(cases["index"][cases["check"].isin(errors)])
        frame[is_bad], frame[~is_bad]
        return cases["check"].value_counts().to_dict()

    return work
