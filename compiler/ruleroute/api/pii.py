"""The functions that carry PII metadata through models, and validate it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from ruleroute.engine.ddl import Ddl
from ruleroute.model.privacy_results import PiiPropagation, PiiValidation
from ruleroute.privacy import results
from ruleroute.privacy.analysis import analyse
from ruleroute.rules.file.paths import as_rules, on_disk, optional_rules
from ruleroute.support.arguments import Database, Paths, Rules, SchemaMap, Vars, as_paths, as_url, checked


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Each model leaves thousands of objects that live to the end, and the collector would walk them over and over."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 1_000_000) if usual[0] else 0, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@checked
@_collecting_seldom()
def pii_propagate(
    rules: Rules | None = None,
    *,
    models: Paths | None = None,
    views: bool = False,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    write: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> PiiPropagation:
    """Classify the models' columns by what they are made from. The YAML changes only with `write`."""
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    paths = optional_rules(as_rules(rules, vars, schema_map))
    if write:
        on_disk(paths, "`write`")
        paths.overrides.refuse_to_write("--write")
    return results.propagation(analyse(paths, as_paths(models), as_url(db), source, dialect, views=views), write=write)


@checked
@_collecting_seldom()
def pii_validate(
    rules: Rules | None = None,
    *,
    models: Paths | None = None,
    views: bool = False,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> PiiValidation:
    """Find what is missing from the metadata, or at odds with the models."""
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    return results.validation(
        analyse(
            optional_rules(as_rules(rules, vars, schema_map)),
            as_paths(models),
            as_url(db),
            source,
            dialect,
            views=views,
        )
    )
