"""What a careful user would write for Spark in place of `split`: a DataFrame job that writes the same two outputs."""

from pyspark.sql import functions as f
from workload import violation

SEVERITIES = {"sys_error": "E", "sys_warning": "W", "sys_info": "I"}


def _flagged(workload, rows, parents):
    """With a boolean for each rule. The repeated keys are found once, and joined as the parents are: by broadcast."""
    flagged = rows
    flags = {}
    for r in workload.rules:
        column, name = r["column"], r["name"]
        if r["kind"] == "unique":
            keys = rows.where(f"{column} IS NOT NULL").groupBy(column).count().where("count > 1").localCheckpoint()
            flagged = flagged.join(f.broadcast(keys.select(column, f.lit(True).alias(name))), column, "left")
            flags[name] = f.col(name).isNotNull()
        elif r["kind"] == "reference":
            keys = parents[r["table"]].select(f.col(r["key"]).alias(column), f.lit(True).alias(name))
            flagged = flagged.join(f.broadcast(keys), column, "left")
            flags[name] = f.col(column).isNotNull() & f.col(name).isNull()
        else:
            test = ~f.col(column).rlike(r["pattern"]) if r["kind"] == "regex" else f.expr(violation(r))
            flags[name] = f.coalesce(test, f.lit(False))
    return flagged.withColumns(flags)


def split(workload, rows, parents, folder, *, persists):
    """With `persists` the rules are evaluated once. Otherwise each output evaluates those that it needs."""

    def count(severity):
        return sum(f.col(r["name"]).cast("int") for r in workload.rules if r["severity"] == severity)

    names = f.array_compact(f.array(*(f.when(f.col(r["name"]), r["name"]) for r in workload.rules)))
    counters = [count(severity).alias(name) for name, severity in SEVERITIES.items()]
    judged = _flagged(workload, rows, parents).select(*rows.columns, *counters, names.alias("sys_rules"))
    if persists:
        judged = judged.persist()
    judged.where("sys_error > 0").write.parquet(f"{folder}/rejected")
    judged.where("sys_error = 0").select(*rows.columns).write.parquet(f"{folder}/passed")
    judged.unpersist()
