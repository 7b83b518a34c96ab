"""The functions that carry PII metadata through models, and validate it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from ruleroute.engine.ddl import Ddl
from ruleroute.model.privacy_results import PiiPropagation, PiiValidation
from ruleroute.privacy import results
from ruleroute.privacy.analysis import analyse
from ruleroute.rules.file.paths import optional_rules
from ruleroute.support.arguments import Paths, as_paths, checked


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
    rules: Paths | None = None,
    *,
    models: Paths | None = None,
    views: bool = False,
    db: str | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    write: bool = False,
) -> PiiPropagation:
    """Classify the models' columns by what they are made from. The YAML changes only with `write`."""
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    return results.propagation(
        analyse(optional_rules(as_paths(rules)), as_paths(models), db, source, dialect, views=views), write=write
    )


@checked
@_collecting_seldom()
def pii_validate(
    rules: Paths | None = None,
    *,
    models: Paths | None = None,
    views: bool = False,
    db: str | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
) -> PiiValidation:
    """Find what is missing from the metadata, or at odds with the models."""
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    return results.validation(
        analyse(optional_rules(as_paths(rules)), as_paths(models), db, source, dialect, views=views)
    )
