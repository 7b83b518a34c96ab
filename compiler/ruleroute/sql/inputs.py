"""Carries out a plan's Recognise, once the engine has digested the inputs."""

from collections.abc import Mapping
from dataclasses import replace

from ruleroute.model.inputs import Inputs
from ruleroute.model.row_steps import Recognise
from ruleroute.sql.table import RunTable
from ruleroute.store.format import DISMISSED, OPEN
from ruleroute.store.store import Store


def recognise(store: Store, table: RunTable, node: Recognise, digests: Mapping[str, str], *, append: bool) -> Inputs:
    """`digests` go by the input's name. A target that has been emptied takes every input again."""
    if node.target_is_visible and not store.execute(table.syntax.first_row("1", f"FROM {table.target} AS t")):
        return replace(Inputs.recognised(digests, {}, append=append), target_was_empty=True)
    return Inputs.recognised(digests, store.loaded_inputs(table.check.name), append=append)


def is_waiting(store: Store, table: RunTable, identity: str) -> str:
    """Whether a row with this identity is open or dismissed. It has not been loaded then, though its input has."""
    has_identity = f"{table.syntax.quote('identity')} = {identity}"
    open_rows = f"{store.of_table(table.check.name)} AND ({OPEN} OR closed_as = '{DISMISSED}')"
    return f"EXISTS (SELECT 1 FROM {store.schema}.quarantine WHERE {open_rows} AND {has_identity})"
