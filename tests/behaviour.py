"""Reads the cases of fixtures/behaviour.yml, and carries out their steps."""

import yaml

import ruleroute
from support import FIXTURES

CASES = yaml.safe_load((FIXTURES / "behaviour.yml").read_text(encoding="utf-8"))


def carry_out(step, engine, work):
    """The command's result, or what a script prints."""
    options = step.get("options", {})
    if hasattr(engine, "with_constraints") and ("tables" in step or {"source", "file"} & options.keys()):
        work.tables(engine.with_constraints(step.get("tables"), options))
    elif "tables" in step:
        work.tables(step["tables"])
    for name, text in step.get("files", {}).items():
        work.write(name, text)
    if "sql" in step:
        engine.run(step["sql"])
    if step["run"] == "checks.sql":
        ruleroute.compile(db=engine.url, out="out")
    if step["run"].endswith(".sql"):
        return engine.script(f"out/{step['run']}")
    return getattr(ruleroute, step["run"])(db=engine.url, **options)


def found_ids(url, run):
    found = {}
    for finding in ruleroute.findings(db=url, run=run.run_id).findings:
        found.setdefault(finding.rule, []).append(int(finding.row_key["id"]) if finding.row_key.get("id") else None)
    return {rule: sorted(ids, key=lambda id: id or 0) for rule, ids in found.items()}
